//! The table properties that tie a table to a topic and say how its sink treats a record.

pub(crate) const NAMES: &[&str] = &["topic"];
