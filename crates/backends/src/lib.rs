//! The ports of the core for real. This crate owns every thread, runtime and retry.
