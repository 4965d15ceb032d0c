//! Steps over serializer snapshots. Their bodies have no length, so each class needs a rule.

use std::borrow::Cow;

use super::cursor::{Cursor, Result, fail};
use super::java;

const COMPOSITE_MAGIC: [u8; 4] = [0x00, 0x0d, 0xe7, 0x04];
const NESTED_MAGIC_AND_VERSION: [u8; 8] = [0x00, 0x14, 0x57, 0xfd, 0, 0, 0, 1];
const OPTIONAL_MAP_MAGIC: [u8; 8] = [0x00, 0x00, 0x04, 0xf2, 0xc6, 0x9a, 0x3d, 0x70];

/// Flink's serializers that have nothing to store, besides those of primitive arrays.
const SIMPLE: &[&str] = &[
    "BigDec",
    "BigInt",
    "Boolean",
    "Byte",
    "Char",
    "Date",
    "Double",
    "Float",
    "Instant",
    "Int",
    "Java",
    "LocalDate",
    "LocalDateTime",
    "LocalTime",
    "Long",
    "Null",
    "Short",
    "SqlDate",
    "SqlTime",
    "SqlTimestamp",
    "String",
    "StringArray",
    "TimeWindow",
    "Void",
    "VoidNamespace",
];

pub(super) struct Serializers<'a> {
    pub input: Cursor<'a>,
    /// Set by the first body whose length is a guess. What is read after it holds only if the
    /// header then ends exactly where it should.
    pub guessed: bool,
}

impl<'a> Serializers<'a> {
    /// The class of a top-level snapshot. Its body comes next.
    pub fn class(&mut self) -> Result<Cow<'a, str>> {
        self.input.expect(&[0, 0, 0, 2], "the version of a serializer snapshot")?;
        self.input.utf()
    }

    /// Steps over a body, and returns the type that it stands for, like `Map<String, Long>`.
    pub fn body(&mut self, class: &str, depth: usize) -> Result<String> {
        let depth = self.input.deeper(depth)?;
        let version = self.input.i32()?;
        let name = flink_name(class);
        let simple = SIMPLE.contains(&name) || name.ends_with("PrimitiveArray");
        let composite = self.input.eat(&COMPOSITE_MAGIC);
        let parts = match (name, version) {
            _ if composite => self.composite(name, depth)?,
            (_, 3) if simple => Vec::new(),
            ("Pojo", 2) => self.pojo(depth)?,
            ("Kryo", 2) => {
                let parts = vec![self.string()?];
                (0..3).try_for_each(|_| self.optional_map().map(drop))?;
                parts
            }
            ("Enum", 3) => {
                let mut parts = vec![self.string()?];
                for _ in 0..self.input.count("enum constants", 2)? {
                    parts.push(self.string()?);
                }
                parts
            }
            _ => {
                self.guessed = true;
                self.likely_body(name, simple, version, depth)?
            }
        };
        let label = label(class);
        Ok(if parts.is_empty() { label.into() } else { format!("{label}<{}>", parts.join(", ")) })
    }

    /// Layouts that vary by release, or that hold what users' classes wrote.
    fn likely_body(
        &mut self,
        name: &str,
        simple: bool,
        version: i32,
        depth: usize,
    ) -> Result<Vec<String>> {
        match (name, version) {
            (_, 2) if simple => self.input.utf().map(drop)?,
            ("Value" | "CopyableValue" | "Writable", _) => return Ok(vec![self.string()?]),
            ("Avro", 2) => {
                let (class, _schema) = (self.string()?, self.input.utf()?);
                return Ok(vec![class]);
            }
            ("Avro", 3) => {
                let (class, _schema) = (self.input.flink_string()?, self.input.flink_string()?);
                return Ok(vec![class]);
            }
            ("RowData", _) => {
                let columns = self.input.count("column types", 5)?;
                self.java_objects(columns)?;
                return self.nested(depth);
            }
            ("SortedMap", _) => {
                self.java_objects(1)?;
                return self.nested(depth);
            }
            ("TtlAware", _) => {
                let _enabled = self.input.bool()?;
                return Ok(vec![self.snapshot(depth)?]);
            }
            ("ArrayData", _) => self.java_objects(2)?,
            ("MapData", _) => self.java_objects(4)?,
            ("BinaryRowData" | "TimestampData", _) => return Ok(vec![self.number()?]),
            ("Decimal", _) => return Ok(vec![self.number()?, self.number()?]),
            // Most custom snapshots extend Flink's simple one, which is empty.
            _ => {}
        }
        Ok(Vec::new())
    }

    fn composite(&mut self, name: &str, depth: usize) -> Result<Vec<String>> {
        let _outer_version = self.input.i32()?;
        let rest = self.input.rest();
        if matches!(name, "Tuple" | "GenericArray") {
            let _class = self.input.utf()?;
        } else if !rest.starts_with(&NESTED_MAGIC_AND_VERSION) {
            self.guessed = true;
            let Some(outer) = rest.windows(8).position(|at| at == NESTED_MAGIC_AND_VERSION) else {
                return fail(self.input.offset(), "a composite serializer has no parts");
            };
            self.input.take(outer)?;
        }
        self.nested(depth)
    }

    fn pojo(&mut self, depth: usize) -> Result<Vec<String>> {
        let mut parts = vec![self.string()?];
        for (field, snapshot) in self.optional_map()? {
            // Each field is framed, so one that cannot be read hides nothing.
            let mut inner = Serializers { input: Cursor::new(snapshot), guessed: false };
            let described = inner.snapshot(depth).ok().filter(|_| inner.input.rest().is_empty());
            let class = Cursor::new(snapshot).utf().unwrap_or_default();
            parts.push(format!("{field}: {}", described.as_deref().unwrap_or(label(&class))));
        }
        let _subclasses = (self.optional_map()?, self.optional_map()?);
        Ok(parts)
    }

    fn nested(&mut self, depth: usize) -> Result<Vec<String>> {
        self.input.expect(&NESTED_MAGIC_AND_VERSION, "the magic number of nested serializers")?;
        (0..self.input.count("nested serializers", 6)?).map(|_| self.snapshot(depth)).collect()
    }

    fn snapshot(&mut self, depth: usize) -> Result<String> {
        let class = self.input.utf()?;
        self.body(&class, depth)
    }

    /// The name and the value of each entry.
    fn optional_map(&mut self) -> Result<Vec<(Cow<'a, str>, &'a [u8])>> {
        self.input.expect(&OPTIONAL_MAP_MAGIC, "the magic number of a serializer's map")?;
        let mut entries = Vec::new();
        for _ in 0..self.input.count("map entries", 4)? {
            let name = self.input.utf()?;
            let mut blob = || if self.input.bool()? { self.input.blob() } else { Ok(&[][..]) };
            let (_key, value) = (blob()?, blob()?);
            entries.push((name, value));
        }
        Ok(entries)
    }

    fn string(&mut self) -> Result<String> {
        self.input.utf().map(Cow::into_owned)
    }

    fn number(&mut self) -> Result<String> {
        self.input.i32().map(|number| number.to_string())
    }

    fn java_objects(&mut self, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| java::enum_constants(&mut self.input).map(drop))
    }
}

/// The short name of one of Flink's snapshot classes, and the full name of any other.
pub(super) fn label(class: &str) -> &str {
    Some(flink_name(class)).filter(|name| !name.is_empty()).unwrap_or(class)
}

/// `Long` for Flink's `LongSerializerSnapshot`, and nothing for a class that is not Flink's.
fn flink_name(class: &str) -> &str {
    class
        .strip_prefix("org.apache.flink.")
        .and_then(|class| class.rsplit(['.', '$']).next())
        .and_then(|name| name.strip_suffix("SerializerSnapshot"))
        .unwrap_or_default()
}
