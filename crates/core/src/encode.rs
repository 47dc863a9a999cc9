//! The bytes of virtual files. The same input gives the same bytes, in every process.

pub mod avro;
pub mod manifest;
pub mod manifest_list;
pub mod metadata;
pub mod parquet;
pub mod positions;
