//! Savegate upgrades a running Apache Flink job without letting it forget anything.
//!
//! The product is the `savegate` binary and its resources, so the library offers only [`run`].
//! Modules depend on those listed below them, and the last four do no I/O:
//!
//! | Module | Its job |
//! |---|---|
//! | `cli` | Arguments, and what people read |
//! | `controller` | Observe, ask `upgrade`, store the status, perform the one effect |
//! | `target` | Stop, start and observe, for each way of running Flink |
//! | `probe`, `flink`, `storage` | Clients: the Java probe, Flink's REST API, object stores |
//! | `upgrade` | The protocol of one attempt |
//! | `gate` | Whether a version can take over a savepoint |
//! | `savepoint` | Bytes to types |
//! | `api` | The resource types |

mod api;
mod cli;
mod controller;
mod flink;
mod gate;
mod probe;
mod savepoint;
mod storage;
mod target;
mod upgrade;

pub use cli::run;
