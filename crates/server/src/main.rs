//! The `icestream` command.

fn main() {}
