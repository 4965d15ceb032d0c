//! The commands that need no cluster, run as a user runs them. One binary, as linking is slow.

mod corpus;
mod diff;
mod inspect;
mod manual;
mod plugin;
mod records;
mod support;
