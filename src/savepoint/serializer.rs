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

    pub fn body(&mut self, class: &str, depth: usize) -> Result<()> {
        let depth = self.input.deeper(depth)?;
        let version = self.input.i32()?;
        let name = flink_name(class);
        if self.input.eat(&COMPOSITE_MAGIC) {
            return self.composite(name, depth);
        }
        let simple = SIMPLE.contains(&name) || name.ends_with("PrimitiveArray");
        match (name, version) {
            (_, 3) if simple => {}
            ("Pojo" | "Kryo", 2) => {
                let _type = self.input.utf()?;
                (0..3).try_for_each(|_| self.optional_map())?;
            }
            ("Enum", 3) => {
                let _type = self.input.utf()?;
                for _ in 0..self.input.count("enum constants", 2)? {
                    self.input.utf()?;
                }
            }
            _ => {
                self.guessed = true;
                self.likely_body(name, simple, version, depth)?;
            }
        }
        Ok(())
    }

    /// Layouts that vary by release, or that hold what users' classes wrote.
    fn likely_body(&mut self, name: &str, simple: bool, version: i32, depth: usize) -> Result<()> {
        match (name, version) {
            (_, 2) if simple => self.strings(1),
            ("Value" | "CopyableValue" | "Writable", _) | ("Avro", 1) => self.strings(1),
            ("Avro", 2) => self.strings(2),
            ("Avro", _) => {
                let _type = self.input.utf()?;
                let schema_length_plus_one = self.input.varint()?;
                (1..schema_length_plus_one).try_for_each(|_| self.input.varint().map(drop))
            }
            ("RowData", _) => {
                let columns = self.input.count("column types", 5)?;
                self.java_objects(columns)?;
                self.nested(depth)
            }
            ("SortedMap", _) => {
                self.java_objects(1)?;
                self.nested(depth)
            }
            ("ArrayData", _) => self.java_objects(2),
            ("MapData", _) => self.java_objects(4),
            ("BinaryRowData" | "TimestampData", _) => self.input.take(4).map(drop),
            ("Decimal" | "DecimalData", _) => self.input.take(8).map(drop),
            ("TtlAware", _) => {
                let _enabled = self.input.bool()?;
                self.snapshot(depth)
            }
            // Most custom snapshots extend Flink's simple one, which is empty.
            _ => Ok(()),
        }
    }

    fn composite(&mut self, name: &str, depth: usize) -> Result<()> {
        let _outer_version = self.input.i32()?;
        let rest = self.input.rest();
        if matches!(name, "Tuple" | "GenericArray") {
            self.strings(1)?;
        } else if !rest.starts_with(&NESTED_MAGIC_AND_VERSION) {
            self.guessed = true;
            let Some(outer) = rest.windows(8).position(|at| at == NESTED_MAGIC_AND_VERSION) else {
                return fail(self.input.offset(), "a composite serializer has no parts");
            };
            self.input.take(outer)?;
        }
        self.nested(depth)
    }

    fn nested(&mut self, depth: usize) -> Result<()> {
        self.input.expect(&NESTED_MAGIC_AND_VERSION, "the magic number of nested serializers")?;
        (0..self.input.count("nested serializers", 6)?).try_for_each(|_| self.snapshot(depth))
    }

    fn snapshot(&mut self, depth: usize) -> Result<()> {
        let class = self.input.utf()?;
        self.body(&class, depth)
    }

    fn optional_map(&mut self) -> Result<()> {
        self.input.expect(&OPTIONAL_MAP_MAGIC, "the magic number of a serializer's map")?;
        for _ in 0..self.input.count("map entries", 4)? {
            let _name = self.input.utf()?;
            for _key_then_value in 0..2 {
                if self.input.bool()? {
                    self.input.blob()?;
                }
            }
        }
        Ok(())
    }

    fn strings(&mut self, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| self.input.utf().map(drop))
    }

    fn java_objects(&mut self, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| java::enum_constants(&mut self.input).map(drop))
    }
}

/// `Long` for Flink's `LongSerializerSnapshot`, and nothing for a class that is not Flink's.
fn flink_name(class: &str) -> &str {
    class
        .strip_prefix("org.apache.flink.")
        .and_then(|class| class.rsplit(['.', '$']).next())
        .and_then(|name| name.strip_suffix("SerializerSnapshot"))
        .unwrap_or_default()
}
