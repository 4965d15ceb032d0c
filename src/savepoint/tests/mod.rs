//! What real snapshots cannot show. `tests/cli/corpus.rs` compares those with Flink's loader.

mod connectors;
mod damage;
mod headers;
mod metadata;

use std::path::Path;

use super::Metadata;

/// Java's `DataOutput`.
#[derive(Clone, Default)]
struct Out(Vec<u8>);

impl Out {
    fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn then(self, other: &Out) -> Self {
        self.raw(&other.0)
    }

    fn u8(self, value: u8) -> Self {
        self.raw(&[value])
    }

    fn u16(self, value: usize) -> Self {
        self.raw(&u16::try_from(value).unwrap().to_be_bytes())
    }

    fn i32(self, value: i32) -> Self {
        self.raw(&value.to_be_bytes())
    }

    fn i64(self, value: i64) -> Self {
        self.raw(&value.to_be_bytes())
    }

    fn utf(self, text: &str) -> Self {
        self.u16(text.len()).raw(text.as_bytes())
    }

    fn blob(self, bytes: &[u8]) -> Self {
        self.i32(bytes.len().try_into().unwrap()).raw(bytes)
    }
}

fn out() -> Out {
    Out::default()
}

/// A version 3 file, up to the number of operators.
fn preamble() -> Out {
    out().i32(0x4960_672d).i32(3).i64(7).i32(0)
}

/// An operator of parallelism 1 without a coordinator, up to the number of subtasks.
fn operator() -> Out {
    out().raw(&[0xab; 16]).i32(1).i32(128).u8(0)
}

fn parse(file: &Out) -> Metadata {
    Metadata::parse(&file.0).unwrap()
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}
