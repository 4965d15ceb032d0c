//! Java's `DataInput`, over a slice that cannot be trusted.

use std::borrow::Cow;

/// Where the bytes stopped making sense, and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at offset {offset}: {cause}")]
pub struct FormatError {
    pub offset: usize,
    pub cause: String,
}

pub(super) type Result<T> = std::result::Result<T, FormatError>;

/// How deeply handles, serializers or Java objects may nest. It keeps the stack small.
pub(super) const MAX_NESTING: usize = 128;

#[cold]
pub(super) fn fail<T>(offset: usize, cause: impl Into<String>) -> Result<T> {
    Err(FormatError { offset, cause: cause.into() })
}

pub struct Cursor<'a> {
    rest: &'a [u8],
    end: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, end: bytes.len() }
    }

    pub fn offset(&self) -> usize {
        self.end - self.rest.len()
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// The depth one level further in.
    pub fn deeper(&self, depth: usize) -> Result<usize> {
        if depth >= MAX_NESTING {
            return fail(self.offset(), format!("nesting exceeds the limit of {MAX_NESTING}"));
        }
        Ok(depth + 1)
    }

    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        let Some((taken, rest)) = self.rest.split_at_checked(length) else {
            return self.cut_off(length);
        };
        self.rest = rest;
        Ok(taken)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let Some((taken, rest)) = self.rest.split_first_chunk() else { return self.cut_off(N) };
        self.rest = rest;
        Ok(*taken)
    }

    fn cut_off<T>(&self, needed: usize) -> Result<T> {
        let left = self.rest.len();
        fail(self.offset(), format!("cut off: a field needs {needed} bytes, and {left} remain"))
    }

    /// Steps over `expected` if that comes next.
    pub fn eat(&mut self, expected: &[u8]) -> bool {
        self.rest.strip_prefix(expected).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, magic: &[u8], what: &str) -> Result<()> {
        let at = self.offset();
        let found = self.take(magic.len())?;
        if found != magic {
            let (magic, found) = (hex::encode(magic), hex::encode(found));
            return fail(at, format!("expected {what} ({magic}), found {found}"));
        }
        Ok(())
    }

    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn bool(&mut self) -> Result<bool> {
        Ok(self.u8()? != 0)
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64> {
        self.array().map(i64::from_be_bytes)
    }

    /// An `i64` that may not be negative.
    pub fn size(&mut self, what: &str) -> Result<u64> {
        let at = self.offset();
        let size = self.i64()?;
        u64::try_from(size).or_else(|_| fail(at, format!("{what} is negative ({size})")))
    }

    /// The length of a list whose items take at least `item_bytes` each.
    pub fn count(&mut self, what: &str, item_bytes: usize) -> Result<usize> {
        let at = self.offset();
        let count = self.i32()?;
        let left = self.rest.len();
        match usize::try_from(count) {
            Err(_) => fail(at, format!("the number of {what} is negative ({count})")),
            Ok(count) if count.saturating_mul(item_bytes) > left => fail(
                at,
                format!("cut off: {count} {what} cannot fit in the remaining {left} bytes"),
            ),
            Ok(count) => Ok(count),
        }
    }

    pub fn blob(&mut self) -> Result<&'a [u8]> {
        let length = self.count("bytes of data", 1)?;
        self.take(length)
    }

    /// A blob, to be read with the offsets of the whole.
    pub fn block(&mut self) -> Result<Cursor<'a>> {
        let rest = self.blob()?;
        Ok(Cursor { rest, end: self.offset() })
    }

    pub fn utf(&mut self) -> Result<Cow<'a, str>> {
        let at = self.offset();
        let length = self.u16()?;
        let bytes = self.take(length.into())?;
        if let Ok(text) = str::from_utf8(bytes) {
            return Ok(Cow::Borrowed(text));
        }
        match modified_utf8(bytes) {
            Some(text) => Ok(Cow::Owned(text)),
            None => fail(at, "a string is not valid modified UTF-8"),
        }
    }

    /// Flink's own encoding: the length plus one, then each UTF-16 unit, all as varints.
    pub fn flink_string(&mut self) -> Result<String> {
        let units = (1..self.varint()?).map(|_| self.varint().map(|unit| unit as u16));
        Ok(String::from_utf16_lossy(&units.collect::<Result<Vec<_>>>()?))
    }

    pub fn varint(&mut self) -> Result<u64> {
        let at = self.offset();
        let mut value = 0;
        for shift in (0..35).step_by(7) {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        fail(at, "a variable-length number is too long")
    }
}

/// Java encodes each UTF-16 unit by itself, and NUL in two bytes.
fn modified_utf8(bytes: &[u8]) -> Option<String> {
    let mut units = Vec::with_capacity(bytes.len());
    let mut bytes = bytes.iter().copied();
    while let Some(first) = bytes.next() {
        let (bits, following) = match first {
            0x00..=0x7f => (first, 0),
            0xc0..=0xdf => (first & 0x1f, 1),
            0xe0..=0xef => (first & 0x0f, 2),
            _ => return None,
        };
        let mut unit = u16::from(bits);
        for _ in 0..following {
            let next = bytes.next().filter(|byte| byte & 0xc0 == 0x80)?;
            unit = unit << 6 | u16::from(next & 0x3f);
        }
        units.push(unit);
    }
    Some(String::from_utf16_lossy(&units))
}
