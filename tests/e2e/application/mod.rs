//! Application clusters on real pods. Starting one is slow, so each test tells a long story.

mod cluster;
mod entry_points;
mod gitops;
mod high_availability;
mod plain;
