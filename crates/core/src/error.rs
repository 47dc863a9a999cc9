//! The one error type. Its message is written for the user: the table, the value and the way out.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a caller does about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A property is wrong, or the table uses something that IceStream does not support.
    Config,
    /// A Kafka record cannot become a row.
    BadRecord,
    /// The tail cannot be known: its watermark is in doubt, or Kafka no longer holds it.
    Tail,
    /// A server did not answer. Trying again may help.
    Unavailable,
    /// A real file could not be read.
    Storage,
    /// A file or a virtual path does not hold what it should.
    Corrupt,
    /// The caller gave up.
    Cancelled,
}

#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn config(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub fn corrupt(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Corrupt, message.to_string())
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Puts what was being done in front of the message.
    #[must_use]
    pub fn context(self, action: impl fmt::Display) -> Self {
        Self { kind: self.kind, message: format!("{action}: {}", self.message) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// The libraries below only ever see bytes in memory, so their errors mean that the bytes are wrong.
macro_rules! corrupt_from {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(source: $source) -> Self {
                Self::corrupt(source)
            }
        }
    )*};
}

corrupt_from!(
    apache_avro::Error,
    arrow::error::ArrowError,
    iceberg::Error,
    parquet::errors::ParquetError,
    postcard::Error,
    serde_json::Error,
    std::io::Error
);
