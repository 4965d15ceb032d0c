//! Runs the Java probe, which describes a version of a job.
