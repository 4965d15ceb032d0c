//! Application clusters on real pods. Starting one is slow, so each test tells a long story.

pub mod cluster;
mod entry_points;
mod gitops;
mod high_availability;
mod plain;
pub mod standby;
