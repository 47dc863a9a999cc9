//! What a live view holds, and its bytes.
//!
//! The crate is synchronous and reaches files, Kafka and threads only through its [`ports`].
//! Start at [`IceStream`].

#![forbid(unsafe_code)]

pub mod binding;
mod cache;
mod call;
pub mod config;
pub mod decode;
mod deletes;
mod encode;
mod error;
mod live;
mod offsets;
pub mod path;
pub mod ports;
pub mod properties;
#[cfg(test)]
mod simulation;
pub mod status;
mod table;
mod tail;
pub mod verify;
mod view;
mod watermark;

pub use config::Config;
pub use error::{Error, ErrorKind, Result};
pub use live::{IceStream, LiveView};
pub use offsets::Offsets;
pub use ports::Ports;
