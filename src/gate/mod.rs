//! Whether a version can take over a savepoint. One rule to a function, and no I/O.

mod description;

pub use description::*;
