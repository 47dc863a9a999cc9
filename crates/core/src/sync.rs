//! Brings the stores up to a table's metadata. Any number of syncs may run at once, and stop at any step.

use std::sync::Arc;

use crate::call::Call;
use crate::ports::Storage;
use crate::table::metadata::Metadata;
use crate::{Error, IceStream, Result, ledger};

/// What a sync did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Synced {
    /// The table's head.
    pub snapshot_id: Option<i64>,
    /// How many snapshots the ledger gained.
    pub recorded: usize,
}

impl IceStream {
    /// `metadata` is the bytes of the real file at `location`, which must have been committed.
    pub fn sync(&self, storage: &dyn Storage, location: &str, metadata: &[u8]) -> Result<Synced> {
        let call = self.call(storage);
        let metadata = table(call, location, metadata)?;
        let recorded = record(call, &metadata)?;
        Ok(Synced { snapshot_id: metadata.head().map(|head| head.snapshot_id), recorded })
    }

    /// The ledger's part of [`Self::sync`], which is light enough for a sink's own process.
    pub fn record(&self, storage: &dyn Storage, location: &str, metadata: &[u8]) -> Result<usize> {
        let call = self.call(storage);
        record(call, &*table(call, location, metadata)?)
    }
}

fn table(call: Call<'_>, location: &str, metadata: &[u8]) -> Result<Arc<Metadata>> {
    let view = || Error::config(format!("Cannot sync {location}: it describes a view. Name a table"));
    Metadata::of(call, location, metadata)?.ok_or_else(view)
}

fn record(call: Call<'_>, metadata: &Metadata) -> Result<usize> {
    let Some(ledger) = &call.shared.ports.ledger else { return Ok(0) };
    ledger::record::record(call, &**ledger, metadata).map_err(|error| {
        error.context(format_args!("Cannot record the table at {} in the ledger", metadata.location))
    })
}

pub(crate) fn no_uuid() -> Error {
    Error::config("it has no UUID. Commit to it once with a current release of Iceberg, which gives it one")
}
