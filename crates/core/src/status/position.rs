//! Where a table stands in its topics.

use std::sync::Arc;

use serde::Serialize;

use crate::binding::Binding;
use crate::call::Call;
use crate::live::in_table;
use crate::ports::Storage;
use crate::table::metadata::Metadata;
use crate::tail::recipe::Bound;
use crate::view::cut::Cut;
use crate::watermark::{Evidence, Source};
use crate::{Error, IceStream, Offsets, Result};

#[derive(Debug, Serialize)]
pub struct Watermark {
    pub offsets: Offsets,
    pub source: &'static str,
    /// If not, the table may already hold records past these offsets.
    pub exact: bool,
}

impl Watermark {
    pub(super) fn new(offsets: Offsets, evidence: &Evidence) -> Self {
        let source = match evidence.source {
            Source::Stamp => "stamp",
            Source::OffsetColumns => "offset-columns",
            Source::StartOffsets => "start-offsets",
            Source::LowerBound => "lower-bound",
        };
        Self { offsets, source, exact: evidence.source != Source::LowerBound }
    }
}

/// A real snapshot, and the offsets from which Kafka goes on where it ends.
#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Position {
    pub snapshot_id: Option<i64>,
    /// It has every partition of the bound topics.
    #[serde(flatten)]
    pub watermark: Watermark,
}

/// A bound table's watermark and cut, however long its tail is.
pub struct Standing {
    pub binding: Binding,
    pub evidence: Arc<Evidence>,
    pub cut: Cut,
}

impl Standing {
    pub fn of(call: Call<'_>, metadata: &Metadata) -> Result<Self> {
        let bound = Bound::of(call, metadata)?;
        let Some(Bound { binding, .. }) = &*bound else {
            return Err(Error::config("it has no icestream.topic. Bind it to its sink's topic first"));
        };
        let evidence = Evidence::of(call, metadata, binding)?;
        Ok(Self { cut: Cut::take(call, metadata, binding, &evidence)?, binding: binding.clone(), evidence })
    }
}

impl IceStream {
    /// Fails if Kafka no longer holds all that follows the table's head.
    pub fn position(&self, storage: &dyn Storage, location: &str, metadata: &[u8]) -> Result<Position> {
        let call = self.call(storage);
        let metadata = super::table(call, location, metadata)?;
        let standing = Standing::of(call, &metadata).map_err(|error| in_table(error, &metadata.location))?;
        Ok(Position {
            snapshot_id: metadata.head().map(|head| head.snapshot_id),
            watermark: Watermark::new(standing.cut.watermark, &standing.evidence),
        })
    }
}
