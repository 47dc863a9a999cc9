//! The stretch of the head's ancestry that counts as evidence, and who made each snapshot in it.

use std::collections::BTreeSet;

use super::restart_statement;
use super::stamp::SUMMARY_KEY;
use crate::binding::{Binding, WriteMode};
use crate::call::Call;
use crate::table::manifest_list::ManifestList;
use crate::table::metadata::{Metadata, Snapshot};
use crate::{Error, Result};

const SINK_KEYS: [&str; 4] =
    [SUMMARY_KEY, "flink.job-id", "kafka.connect.commit-id", "spark.sql.streaming.queryId"];

pub fn is_sink_commit(snapshot: &Snapshot) -> bool {
    SINK_KEYS.iter().any(|key| snapshot.summary.contains_key(*key))
}

pub fn added_data(snapshot: &Snapshot) -> bool {
    snapshot.count("added-data-files").is_some_and(|files| files > 0)
}

pub fn added_files(snapshot: &Snapshot) -> bool {
    added_data(snapshot) || snapshot.count("added-delete-files").is_some_and(|files| files > 0)
}

/// True in doubt: only a summary with totals is sure to count removals.
pub fn may_have_removed_data(snapshot: &Snapshot) -> bool {
    let removed = snapshot.count("deleted-data-files").or(snapshot.count("total-data-files").map(|_| 0));
    snapshot.operation() != "append" && removed != Some(0)
}

pub struct History<'a> {
    /// The retained ancestors after `icestream.start-snapshot-id`, newest first.
    pub snapshots: Vec<&'a Snapshot>,
    /// Whether none has expired between them and the start.
    pub whole: bool,
}

impl<'a> History<'a> {
    pub fn since(metadata: &'a Metadata, start_id: Option<i64>) -> Result<Self> {
        let snapshots: Vec<&Snapshot> =
            metadata.ancestry().take_while(|snapshot| Some(snapshot.snapshot_id) != start_id).collect();
        let before = snapshots
            .last()
            .map_or(metadata.head().map(|head| head.snapshot_id), |oldest| oldest.parent_snapshot_id);
        let whole = before == start_id;
        if let Some(start_id) = start_id.filter(|_| !whole) {
            // It may be an ancestor still, behind expired ones.
            let start = metadata.snapshots.get(&start_id);
            let is_newer = start
                .zip(snapshots.last())
                .is_some_and(|(start, oldest)| start.timestamp_ms > oldest.timestamp_ms);
            if before.is_none() || is_newer {
                return Err(Error::config(format!(
                    "icestream.start-snapshot-id is {start_id}, which is not an ancestor of the current snapshot. \
                     After a rollback, say which offsets the table now covers, in an ordinary catalog: {}",
                    restart_statement(metadata, &"<offsets>")
                )));
            }
        }
        Ok(Self { snapshots, whole })
    }

    /// The snapshots whose watermark can be carried to the head. An expired parent is still known by its id.
    pub fn ids(&self) -> Vec<i64> {
        let expired =
            self.snapshots.last().and_then(|oldest| oldest.parent_snapshot_id).filter(|_| !self.whole);
        self.snapshots.iter().map(|snapshot| snapshot.snapshot_id).chain(expired).collect()
    }

    /// How many snapshots are newer than this one, if it is among [`Self::ids`].
    pub fn place(&self, id: i64) -> Option<usize> {
        self.ids().iter().position(|known| *known == id)
    }
}

/// What could go wrong if the records that these snapshots committed were played again. `None` if nothing.
pub fn harm_of_replay(
    call: Call<'_>,
    metadata: &Metadata,
    binding: &Binding,
    snapshots: &[&Snapshot],
) -> Result<Option<String>> {
    if binding.write_mode != WriteMode::Upsert {
        return Ok(Some("could double rows".to_owned()));
    }
    // The table's first snapshot is where its rows begin.
    let is_foreign = |snapshot: &&&Snapshot| {
        !is_sink_commit(snapshot)
            && snapshot.operation() != "replace"
            && snapshot.parent_snapshot_id.is_some()
    };
    if let Some(foreign) = snapshots.iter().find(is_foreign) {
        return Ok(Some(format!("could undo what snapshot {} changed", foreign.snapshot_id)));
    }
    let mut spec_ids = BTreeSet::new();
    for commit in snapshots.iter().filter(|snapshot| is_sink_commit(snapshot) && added_files(snapshot)) {
        if commit.schema_id.is_some_and(|id| id != metadata.schemas.current_id()) {
            return Ok(Some("could give other values, since the schema has changed".to_owned()));
        }
        if metadata.specs.len() > 1 {
            let list = ManifestList::of(call, Some(commit))?;
            let added = list.manifests.iter().filter(|manifest| manifest.has_files_added_by(commit));
            spec_ids.extend(added.map(|manifest| manifest.spec_id));
        }
    }
    Ok((spec_ids.len() > 1).then(|| "could double rows, since the partitioning has changed".to_owned()))
}
