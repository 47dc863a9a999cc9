//! Brings the stores up to a table's metadata. Any number of syncs may run at once, and stop at any step.

use crate::call::Call;
use crate::index::{self, Index};
use crate::ports::Storage;
use crate::status::table;
use crate::table::metadata::Metadata;
use crate::{Error, IceStream, Result, ledger};

/// What a sync did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Synced {
    /// The table's head.
    pub snapshot_id: Option<i64>,
    /// How many snapshots the ledger gained.
    pub recorded: usize,
    /// How many commits the index gained.
    pub indexed: usize,
}

impl IceStream {
    /// `metadata` is the bytes of the real file at `location`, which must have been committed.
    pub fn sync(&self, storage: &dyn Storage, location: &str, metadata: &[u8]) -> Result<Synced> {
        let call = self.call(storage);
        let metadata = table(call, location, metadata)?;
        // Neither store's failure holds up the other.
        let (recorded, indexed) = (record(call, &metadata), in_index(call, &metadata, index::write::write));
        let snapshot_id = metadata.head().map(|head| head.snapshot_id);
        match (recorded, indexed) {
            (Err(first), Err(second)) => Err(Error::new(first.kind(), format!("{first}\n{second}"))),
            (recorded, indexed) => Ok(Synced { snapshot_id, recorded: recorded?, indexed: indexed? }),
        }
    }

    /// Lets go of the index's history that no retained ancestor needs. Gives the number of databases dropped.
    pub fn reclaim(&self, storage: &dyn Storage, location: &str, metadata: &[u8]) -> Result<usize> {
        let call = self.call(storage);
        in_index(call, &*table(call, location, metadata)?, index::write::reclaim)
    }

    /// The ledger's part of [`Self::sync`], which is light enough for a sink's own process.
    pub fn record(&self, storage: &dyn Storage, location: &str, metadata: &[u8]) -> Result<usize> {
        let call = self.call(storage);
        record(call, &*table(call, location, metadata)?)
    }
}

fn record(call: Call<'_>, metadata: &Metadata) -> Result<usize> {
    let Some(ledger) = &call.shared.ports.ledger else { return Ok(0) };
    ledger::record::record(call, &**ledger, metadata).map_err(|error| {
        error.context(format_args!("Cannot record the table at {} in the ledger", metadata.location))
    })
}

fn in_index(
    call: Call<'_>,
    metadata: &Metadata,
    work: fn(Call<'_>, &dyn Index, &Metadata) -> Result<usize>,
) -> Result<usize> {
    let Some(index) = &call.shared.ports.index else { return Ok(0) };
    work(call, &**index, metadata)
        .map_err(|error| error.context(format_args!("Cannot index the table at {}", metadata.location)))
}

pub(crate) fn no_uuid() -> Error {
    Error::config("it has no UUID. Commit to it once with a current release of Iceberg, which gives it one")
}
