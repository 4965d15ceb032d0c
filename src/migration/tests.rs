//! Statuses as version 1 stored them.
