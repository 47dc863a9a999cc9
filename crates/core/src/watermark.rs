//! The watermark: for each Kafka partition, the first offset that the head does not cover.
//!
//! No stock sink records its source offsets, so this weighs what evidence the head's own ancestry has:
//! a stamp, then offset columns, then the user's start offsets. Where none is enough, it fails.

mod columns;
pub mod history;
mod stamp;

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::Arc;

use self::history::History;
use crate::binding::{Binding, StartOffsets, WriteMode};
use crate::cache::Weigh;
use crate::call::Call;
use crate::table::metadata::{Metadata, Snapshot};
use crate::{Error, ErrorKind, Offsets, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Stamp,
    OffsetColumns,
    StartOffsets,
    /// An outdated stamp or start offsets, from which an upsert table can replay without harm.
    LowerBound,
}

/// Rows that the sink committed may have left no offset behind, in these partitions.
#[derive(Debug)]
struct Doubt {
    partitions: RangeInclusive<i64>,
    /// No such row had a higher offset.
    highest: i64,
    /// The partitions that newer evidence covers.
    settled: Offsets,
    cause: String,
}

#[derive(Debug)]
pub struct Evidence {
    /// A partition that is not here starts at the log's start.
    pub offsets: Offsets,
    pub source: Source,
    doubts: Vec<Doubt>,
}

impl Weigh for Evidence {
    fn bytes(&self) -> usize {
        (1 + self.doubts.len()) * (256 + 32 * self.offsets.iter().count())
    }
}

impl Evidence {
    pub fn of(call: Call<'_>, metadata: &Metadata, binding: &Binding) -> Result<Arc<Self>> {
        call.cache().get_or_make(&metadata.file, || {
            let mut evidence = Self::weigh(call, metadata, binding)?;
            let is_bound = |(topic, ..): &(&str, i32, i64)| binding.topics.iter().any(|bound| bound == topic);
            evidence.offsets = evidence.offsets.iter().filter(is_bound).collect();
            Ok(evidence)
        })
    }

    /// Fails if a tail from `watermark` might bring back a row that the table once had.
    pub fn check_certain(
        &self,
        metadata: &Metadata,
        topic: &str,
        partition: i32,
        watermark: i64,
    ) -> Result<()> {
        let applies = |doubt: &&Doubt| {
            let settled = doubt.settled.get(topic, partition).is_some();
            doubt.partitions.contains(&partition.into()) && watermark <= doubt.highest && !settled
        };
        let Some(doubt) = self.doubts.iter().find(applies) else { return Ok(()) };
        let cause = format!(
            "{}, so topic {topic}, partition {partition} may be covered past offset {watermark}",
            doubt.cause
        );
        Err(unknown(metadata, &cause))
    }

    fn weigh(call: Call<'_>, metadata: &Metadata, binding: &Binding) -> Result<Self> {
        let history = History::since(metadata, binding.start_snapshot_id)?;
        let search = stamp::nearest(call, &history.snapshots)?;
        let since = &history.snapshots[..search.snapshots_after];
        let unstamped =
            since.iter().find(|snapshot| history::is_sink_commit(snapshot) && history::added_files(snapshot));
        let start = match &binding.start_offsets {
            Some(StartOffsets::At(offsets)) => offsets.clone(),
            Some(StartOffsets::Earliest) | None => Offsets::default(),
        };
        if let Some(stamp) = &search.stamp {
            check_topics(metadata, binding, stamp, &start, search.names_every_topic)?;
        }
        let stamped = search.stamp.iter().flat_map(Offsets::iter);
        let floor: Offsets = start.iter().chain(stamped).collect();
        let plain = |source| Ok(Self { offsets: floor.clone(), source, doubts: Vec::new() });
        if search.stamp.is_some() && unstamped.is_none() {
            return plain(Source::Stamp);
        }

        let has_rows = metadata.head().is_some_and(|head| head.count("total-data-files") != Some(0));
        let has_floor = search.stamp.is_some() || binding.start_offsets.is_some() || !has_rows;
        let floor_is_in_sight = search.stamp.is_some() || history.whole;
        if let Some(found) = columns::find(call, metadata, binding, &history, since, &floor)?
            && (!found.offsets.is_empty() || (has_floor && floor_is_in_sight))
        {
            let Self { mut offsets, source, doubts } = found;
            check_topics(metadata, binding, &offsets, &floor, false)?;
            offsets.raise_all(&floor);
            offsets.raise_all(&start);
            return Ok(Self { offsets, source, doubts });
        }

        let why_no_stamp =
            search.doubt.map(|doubt| format!(" (the writer role says: {doubt})")).unwrap_or_default();
        let cause = match unstamped {
            _ if !has_floor => {
                format!("the table has rows, but no stamp{why_no_stamp}, offset columns or start offsets")
            }
            _ if !floor_is_in_sight => {
                format!(
                    "no snapshot has a stamp{why_no_stamp}, and those since the start offsets have expired"
                )
            }
            None => return plain(Source::StartOffsets),
            Some(unstamped) => {
                let cause = format!(
                    "the sink committed snapshot {} with no stamp{why_no_stamp}",
                    unstamped.snapshot_id
                );
                match since.iter().find(|snapshot| history.is_foreign(snapshot)) {
                    _ if binding.write_mode != WriteMode::Upsert => cause,
                    None => return plain(Source::LowerBound),
                    Some(Snapshot { snapshot_id, .. }) => {
                        format!(
                            "{cause}, and replaying the topic could undo what snapshot {snapshot_id} changed"
                        )
                    }
                }
            }
        };
        Err(unknown(metadata, &cause))
    }
}

/// Refuses a binding to a topic that the sink does not read, all of which would pass for a tail.
fn check_topics(
    metadata: &Metadata,
    binding: &Binding,
    seen: &Offsets,
    given: &Offsets,
    is_complete: bool,
) -> Result<()> {
    let unseen = binding.topics.iter().filter(|topic| !seen.names(topic) && !given.names(topic)).count();
    if unseen == 0 || (!is_complete && (unseen < binding.topics.len() || seen.is_empty())) {
        return Ok(());
    }
    Err(Error::config(format!(
        "icestream.topic is {}, but its sink has read {seen}. Correct the topic. If the sink has changed topics, \
         bind the table anew in an ordinary catalog: {}",
        binding.topics.join(","),
        restart_statement(metadata, &"earliest")
    )))
}

fn unknown(metadata: &Metadata, cause: &str) -> Error {
    let message = format!(
        "its watermark is unknown: {cause}. Run the sink with icestream.role=writer so that it stamps its \
         commits, or have it fill offset columns. If you know the offsets that the table covers, run this in an \
         ordinary catalog: {}",
        restart_statement(metadata, &"<offsets>")
    );
    Error::new(ErrorKind::Tail, message)
}

/// The SQL that declares the head to cover everything before `offsets`.
pub fn restart_statement(metadata: &Metadata, offsets: &dyn Display) -> String {
    // A FileIO never learns a table's name, but most locations end in it.
    let mut folders = metadata.location.trim_end_matches('/').rsplit('/');
    let (table, namespace) = (folders.next().unwrap_or_default(), folders.next().unwrap_or_default());
    let namespace = namespace.strip_suffix(".db").unwrap_or(namespace);
    let is_plain = |name: &str| {
        !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    };
    let name = if is_plain(namespace) && is_plain(table) {
        format!("{namespace}.{table}")
    } else {
        "<table>".to_owned()
    };
    let snapshot =
        metadata.head().map(|head| format!(", 'icestream.start-snapshot-id'='{}'", head.snapshot_id));
    format!(
        "ALTER TABLE {name} SET TBLPROPERTIES ('icestream.start-offsets'='{offsets}'{})",
        snapshot.unwrap_or_default()
    )
}
