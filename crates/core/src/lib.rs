//! What a live view holds, and its bytes.
//!
//! The crate is synchronous and reaches files, Kafka and threads only through its [`ports`].

#![forbid(unsafe_code)]

pub mod binding;
pub mod config;
pub mod decode;
mod error;
mod offsets;
pub mod ports;
pub mod properties;

pub use config::Config;
pub use error::{Error, ErrorKind, Result};
pub use offsets::Offsets;
