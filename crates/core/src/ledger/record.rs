//! Writes the entries that the ledger lacks, oldest first, each from the one before.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::recall::Recall;
use super::{Book, Entry, Ledger, ranges};
use crate::binding::Binding;
use crate::call::Call;
use crate::table::metadata::Metadata;
use crate::tail::recipe::Bound;
use crate::watermark::history::History;
use crate::watermark::{Evidence, check_topic_id};
use crate::{ErrorKind, Result, sync};

/// Gives the number of new entries.
pub fn record(call: Call<'_>, ledger: &dyn Ledger, metadata: &Metadata) -> Result<usize> {
    let bound = Bound::of(call, metadata)?;
    let Some(Bound { binding, .. }) = &*bound else { return Ok(0) };
    let book = Book::of(metadata, binding).ok_or_else(sync::no_uuid)?;
    let history = History::since(metadata, binding.start_snapshot_id)?;
    if history.snapshots.is_empty() {
        return Ok(0);
    }
    let mut recall =
        ledger.nearest(&book, &history.ids())?.map(Arc::new).map_or(Recall::Nothing, Recall::Entry);
    let known_ids = recall.entry(&history).map(|entry| entry.topic_ids.clone()).unwrap_or_default();
    let topic_ids = topic_ids(call, metadata, binding, known_ids)?;
    let missing = match recall.placed(&history) {
        Some((head, 0)) if head.topic_ids != topic_ids => {
            return ledger.record(&book, &Entry { topic_ids, ..head.clone() }, &[]).map(|()| 0);
        }
        Some((_, newer)) => newer,
        None => history.snapshots.len(),
    };

    let mut recorded = 0;
    for at in (0..missing).rev() {
        let until = History { snapshots: history.snapshots[at..].to_vec(), whole: history.whole };
        let evidence = match Evidence::weigh(call, metadata, binding, &until, &recall) {
            // A later snapshot may have the evidence that this one lacks.
            Err(error) if at > 0 && matches!(error.kind(), ErrorKind::Tail | ErrorKind::Config) => continue,
            evidence => evidence?,
        };
        let snapshot = history.snapshots[at];
        let entry = Entry {
            snapshot_id: snapshot.snapshot_id,
            parent_id: snapshot.parent_snapshot_id,
            timestamp_ms: snapshot.timestamp_ms,
            source: evidence.source,
            offsets: evidence.shown,
            doubts: evidence.doubts,
            topic_ids: topic_ids.clone(),
        };
        let files = ranges::of_new_files(call, metadata, binding, &until, &entry, recall.placed(&until))?;
        ledger.record(&book, &entry, &files)?;
        recall = Recall::Entry(Arc::new(entry));
        recorded += 1;
    }
    Ok(recorded)
}

/// An id, once known, is handed down, so that a recreated topic can never pass for the old one.
fn topic_ids(
    call: Call<'_>,
    metadata: &Metadata,
    binding: &Binding,
    mut known: BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>> {
    for topic in &binding.topics {
        match call.shared.ports.topics.extent(topic, binding.isolation, 0) {
            Ok(extent) => {
                check_topic_id(metadata, &known, topic, &extent)?;
                known.extend(extent.id.map(|id| (topic.clone(), id)));
            }
            Err(_) if known.contains_key(topic) || call.shared.config.kafka.is_empty() => {}
            Err(error) => log::warn!("The ledger lacks a topic id of {}: {error}", metadata.location),
        }
    }
    Ok(known)
}
