//! The ledger: each snapshot's watermark and each data file's Kafka offsets, kept outside the table.
//!
//! An entry is a fact about one snapshot under one binding, so it is never revised. A reader takes the entry of
//! its nearest ancestor and weighs only the snapshots after it. That also follows a rollback.

#[cfg(test)]
pub(crate) mod memory;
mod ranges;
pub(crate) mod recall;
pub(crate) mod record;

use std::collections::BTreeMap;

use crate::binding::Binding;
use crate::table::metadata::Metadata;
pub use crate::watermark::{Doubt, Source};
use crate::{Offsets, Result};

/// The entries of one table under one binding.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Book {
    pub table_uuid: String,
    /// The parts of the binding that decide what counts as evidence. Changing one opens a new book.
    pub binding: String,
}

impl Book {
    /// `None` for a table with no UUID, which only format v1 allows.
    fn of(metadata: &Metadata, binding: &Binding) -> Option<Self> {
        let mut parts = vec![format!("topic={}", binding.topics.join(","))];
        parts.extend(binding.start_snapshot_id.map(|id| format!("start-snapshot-id={id}")));
        if let Some(columns) = &binding.offset_columns {
            parts.extend(columns.topic.map(|id| format!("topic-field={id}")));
            parts.push(format!("partition-field={} offset-field={}", columns.partition, columns.offset));
        }
        Some(Self { table_uuid: metadata.uuid.clone()?, binding: parts.join(" ") })
    }
}

/// What is known of one snapshot's watermark.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    pub snapshot_id: i64,
    pub parent_id: Option<i64>,
    pub timestamp_ms: i64,
    pub source: Source,
    /// Without the start offsets, which the user may still correct.
    pub offsets: Offsets,
    pub doubts: Vec<Doubt>,
    /// Kafka's id of each topic when the book first saw it.
    pub topic_ids: BTreeMap<String, String>,
}

/// The offsets that a data file's rows came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileRange {
    pub path: String,
    /// A partition that only `next` has may begin anywhere.
    pub first: Offsets,
    pub next: Offsets,
    /// Whether these are its own rows' offsets, and not those of its whole commit.
    pub exact: bool,
}

/// Postgres. Reading needs no right to write, and a ledger that was never written is empty.
pub trait Ledger: Send + Sync {
    /// The entry of the first of `snapshot_ids` that has one. If none has, the book's latest.
    fn nearest(&self, book: &Book, snapshot_ids: &[i64]) -> Result<Option<Entry>>;

    /// Stores all or nothing. What is already there stays, except that an entry gains topic ids that it lacks.
    fn record(&self, book: &Book, entry: &Entry, files: &[FileRange]) -> Result<()>;

    /// The files that were recorded with a snapshot, by path.
    fn files(&self, book: &Book, snapshot_id: i64) -> Result<Vec<FileRange>>;
}
