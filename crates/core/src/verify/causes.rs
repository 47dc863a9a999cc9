//! What most likely made the table differ from the replay, and how to mend it.

use super::Check;
use super::compare::Comparison;
use super::examples::Examples;
use super::replay::Replay;
use crate::binding::{WriteMode, Writer};
use crate::table::metadata::Snapshot;
use crate::watermark::history;

/// The likeliest comes first. There is none if nothing differs.
pub fn likely(
    check: &Check<'_>,
    replay: &Replay,
    comparison: &Comparison,
    examples: &Examples,
) -> Vec<String> {
    let (missing, mut causes) = (replay.missing().count() as u64, Vec::new());
    if replay.undecodable + missing + comparison.extra() > 0 {
        causes.extend(other_writer(check).map(|writer| {
            format!(
                "A wrong writer. The sink's newest commit is from {writer}: set icestream.writer={writer}"
            )
        }));
    }
    if replay.undecodable > 0 {
        causes.push(
            "A record that the sink got past cannot be decoded. If its field has another name, set \
             icestream.column.<name>. Else check icestream.format, or if the job ignores parse errors, set \
             icestream.on-bad-record=skip"
                .to_owned(),
        );
    }
    if missing + comparison.extra() == 0 {
        return causes;
    }

    let bound = check.recipe.binding.write_mode;
    let is_foreign = |snapshot: &&Snapshot| {
        !history::is_sink_commit(snapshot) && !["append", "replace"].contains(&snapshot.operation())
    };
    let foreign = check.metadata.ancestry().find(is_foreign);
    let deleted = replay.missing().any(|(_, row)| row.deleted);
    // A filter also leaves a key's earlier row, but then the later one is missing.
    let keys_differ = (deleted && foreign.is_none()) || comparison.outlived() > missing;
    let other_mode =
        sink_mode(check).filter(|mode| *mode != bound && !check.recipe.binding.retracts_from_state());
    let rows_are_lost_or_kept = deleted || examples.some_are_absent || comparison.outlived() > 0;
    match other_mode.filter(|_| rows_are_lost_or_kept) {
        Some(mode) => causes.push(format!(
            "A wrong write mode. icestream.write-mode is {}, and the sink's commits look like those of {}. Set it to that",
            name(bound),
            name(mode)
        )),
        None if keys_differ => causes.push(
            "A wrong write mode or key: the sink replaces other rows than the binding does. Check \
             icestream.write-mode, icestream.key-columns and icestream.key-format against the job"
                .to_owned(),
        ),
        None => {}
    }
    causes.extend(examples.columns.iter().map(|(column, unfilled)| match unfilled {
        true => format!(
            "A renamed field. The records have none that fills column {column}, and the sink found one. Set \
             icestream.column.{column} to the field that the job reads"
        ),
        false => format!(
            "The job converts or computes column {column}. If it reads another field, set icestream.column.{column}, \
             and if it casts an epoch number, icestream.column-encoding.{column}"
        ),
    }));
    causes.extend(foreign.map(|snapshot| {
        format!(
            "Snapshot {} changed rows outside the sink. Live reads are not harmed by that. To compare only newer \
             records, lower --max-records",
            snapshot.snapshot_id
        )
    }));
    if examples.some_are_absent && other_mode.is_none() {
        causes.push(
            "A filter in the job, which a binding cannot say: live reads show rows that the sink then drops. Filter \
             into a topic of its own, and bind that. If the job only began later in the topic, set icestream.start-offsets"
                .to_owned(),
        );
    }
    if replay.keys_spread {
        causes.push(
            "A key has records in several Kafka partitions, so the sink applied them in no fixed order. Produce each \
             key to one partition"
                .to_owned(),
        );
    }
    if comparison.extra() > missing && !keys_differ {
        causes.push(
            match replay.has_gaps {
                true => {
                    "The sink read records that the replay does not get. Aborted ones need \
                     icestream.isolation-level=read_uncommitted, and log compaction removes others for good"
                }
                false => "The job reads another source too, or wrote some records twice after a restart",
            }
            .to_owned(),
        );
    }
    causes
}

/// The writer that made the sink's newest commit, if the binding names the other.
fn other_writer(check: &Check<'_>) -> Option<&'static str> {
    let newest = check.metadata.ancestry().find(|snapshot| history::is_sink_commit(snapshot))?;
    let (other, mark) = match check.recipe.binding.writer {
        Writer::Flink => ("kafka-connect", "kafka.connect.commit-id"),
        Writer::Connect(_) => ("flink", "flink.job-id"),
    };
    newest.summary.contains_key(mark).then_some(other)
}

/// The mode that the files of the sink's retained commits suggest.
fn sink_mode(check: &Check<'_>) -> Option<WriteMode> {
    if check.recipe.binding.writer != Writer::Flink {
        return None;
    }
    let commits =
        || check.metadata.ancestry().filter(|one| history::is_sink_commit(one) && history::added_files(one));
    let count = |commit: &Snapshot, key| commit.count(key).unwrap_or(0);
    let has_key = check.recipe.schema.identifier_field_ids().next().is_some();
    // An upserting sink deletes the key of every row that it writes, by value or else by position.
    let upserts = |commit: &Snapshot| {
        let deletes = count(commit, "added-equality-deletes") + count(commit, "added-position-deletes");
        count(commit, "added-equality-deletes") > 0 && deletes >= count(commit, "added-records")
    };
    commits().next().map(|_| match commits().any(|commit| count(commit, "added-delete-files") > 0) {
        true if commits().all(upserts) => WriteMode::Upsert,
        deletes if deletes || has_key => WriteMode::Changelog,
        _ => WriteMode::Append,
    })
}

fn name(mode: WriteMode) -> String {
    format!("{mode:?}").to_lowercase()
}
