//! Plays committed records as the sink did, and keeps of each row only its hash, its offset and its fate.

use std::collections::HashMap;

use super::index::{Fate, Hashes, Index, Row};
use super::values::Values;
use super::{Check, Progress};
use crate::binding::{Binding, OnBadRecord};
use crate::decode::{Change, Changes};
use crate::deletes::group::Scope;
use crate::ports::{Record, Span};
use crate::table::cells::Cells;
use crate::table::spec::Partition;
use crate::watermark::Source;
use crate::{Error, Result};

/// What the replay did to one key.
#[derive(Default)]
pub struct Key {
    /// The row that its last change inserted.
    last: Option<u32>,
    span: u32,
    /// Whether no row of the key from before the replay can be left.
    pub clears_older: bool,
    /// Whether the fate of any of its rows is [`Fate::Either`].
    pub in_doubt: bool,
    pub was_deleted: bool,
    /// Whether all its records are uncommitted. Log compaction may then have removed the committed ones.
    pub only_in_tail: bool,
}

#[derive(Default)]
pub struct Replay {
    pub index: Index,
    /// Empty in append mode.
    pub keys: HashMap<u128, Key>,
    pub records: u64,
    pub undecodable: u64,
    /// Its span, its offset and the reason.
    pub first_undecodable: Option<(u32, i64, String)>,
    /// Whether some offsets hold no record.
    pub has_gaps: bool,
    /// Whether a key's records lie in several Kafka partitions.
    pub keys_spread: bool,
}

impl Replay {
    pub fn of(check: &Check<'_>) -> Result<Self> {
        let length = |span: &Span| span.offsets.end.abs_diff(span.offsets.start);
        let (mut replay, mut done, total) = (Self::default(), 0, check.spans.iter().map(length).sum());
        for (span, number) in check.spans.iter().zip(0..) {
            let watermark = check.standing.cut.watermark.get(&span.topic, span.partition).unwrap_or(0);
            let records = check.decode(span, &mut |changes, end| {
                let done = done + end.abs_diff(span.offsets.start);
                (check.progress)(Progress { step: "Replaying records", done, total });
                replay.note_skipped(&check.recipe.binding, number, changes);
                replay.play(check, number, changes, |offset| Some(offset < watermark))
            })?;
            (done, replay.records) = (done + length(span), replay.records + records);
            replay.has_gaps |= records < length(span);
            replay.look_ahead(check, number, records < length(span))?;
        }
        replay.index.sort();
        Ok(replay)
    }

    /// The rows that the table should have and does not, with their numbers.
    pub fn missing(&self) -> impl Iterator<Item = (usize, &Row)> {
        self.index.rows.iter().enumerate().filter(|(_, row)| row.fate == Fate::Stays && !row.found)
    }

    fn note_skipped(&mut self, binding: &Binding, span: u32, changes: &Changes) {
        for record in changes.skipped.iter().filter(|_| binding.on_bad_record == OnBadRecord::Fail) {
            self.undecodable += 1;
            self.first_undecodable.get_or_insert_with(|| (span, record.offset, record.reason.clone()));
        }
    }

    /// Reads the tail of a keyed table where it bears on committed rows. Deletes leave no offset in a column, so
    /// those at its start may be committed. And a record in it lets log compaction remove its key's older ones.
    fn look_ahead(&mut self, check: &Check<'_>, number: u32, has_gaps: bool) -> Result<()> {
        let span = &check.spans[number as usize];
        let mut may_be_committed = check.standing.evidence.source == Source::OffsetColumns;
        if check.recipe.key_paths.is_empty() || !(may_be_committed || has_gaps) {
            return Ok(());
        }
        let cut = check.standing.cut.cut.get(&span.topic, span.partition).unwrap_or(0);
        let limit = span.offsets.end.saturating_add_unsigned(check.call.shared.config.max_tail_records);
        let tail = Span { offsets: span.offsets.end..cut.min(limit), ..span.clone() };
        check.decode(&tail, &mut |changes, _| {
            // An update's retraction shares its record with an insert, which would have left that offset.
            let first_insert = changes.changes.iter().position(|change| *change == Change::Insert);
            let until = first_insert.map_or(i64::MAX, |at| changes.offsets[at]);
            self.play(check, number, changes, |offset| {
                (may_be_committed && offset < until).then_some(false)
            })?;
            may_be_committed &= first_insert.is_none();
            Ok(())
        })?;
        Ok(())
    }

    /// `committed` says of an offset whether it surely is, or only may be. `None` is surely not.
    fn play(
        &mut self,
        check: &Check<'_>,
        span: u32,
        changes: &Changes,
        committed: impl Fn(i64) -> Option<bool>,
    ) -> Result<()> {
        let (recipe, mut hashes) = (&check.recipe, Hashes::new(&check.call.shared.ports.key_secret));
        let columns = Values::columns(&recipe.schema, &check.evolution, &changes.rows)?;
        let key_cells = check.key_cells(&columns);
        let (partitions, partition_of) = recipe.partitioner.split(&changes.rows)?;
        let scopes: Vec<u64> =
            partitions.iter().map(|partition| hashes.scope(&check.scope(partition))).collect();
        // Under a changed spec, it is not known how far each delete reached.
        let reach_is_known = !(check.spec_changed() && check.keys_can_move());
        if self.index.rows.len() + changes.changes.len() > u32::MAX as usize {
            return Err(Error::config("its records give more than 2^32 rows. Lower --max-records"));
        }
        for (at, (&change, &offset)) in changes.changes.iter().zip(&changes.offsets).enumerate() {
            let committed = committed(offset);
            let inserted = committed.filter(|_| change == Change::Insert).map(|surely| {
                let fate = if surely { Fate::Stays } else { Fate::Either };
                let versions =
                    check.evolution.last_ids.iter().map(|last_id| hashes.row(&columns, at, *last_id));
                self.index.add(Row { offset, span, fate, found: false, deleted: false }, versions)
            });
            if key_cells.is_empty() {
                continue;
            }
            let removes =
                reach_is_known && committed == Some(true) && (recipe.upserts() || change == Change::Delete);
            let key = self.keys.entry(hashes.key(&key_cells, at, scopes[partition_of[at] as usize]));
            let key =
                key.or_insert(Key { span, clears_older: removes, only_in_tail: true, ..Key::default() });
            if committed.is_some() {
                self.keys_spread |= key.span != span;
                (key.only_in_tail, key.was_deleted) = (false, key.was_deleted || change == Change::Delete);
                // In a changelog, an insert replaces the key's last row only within one commit.
                if let Some(replaced) = std::mem::replace(&mut key.last, inserted) {
                    self.index.rows[replaced as usize].fate = if removes { Fate::Gone } else { Fate::Either };
                    key.in_doubt |= !removes;
                }
            }
        }
        Ok(())
    }
}

impl Check<'_> {
    /// Passes on the changes of a span in batches, each with the offset that it ends at, and counts the records.
    /// A bad record is always skipped.
    pub(super) fn decode(
        &self,
        span: &Span,
        each: &mut dyn FnMut(&Changes, i64) -> Result<()>,
    ) -> Result<u64> {
        let (recipe, mut records) = (&self.recipe, 0);
        if span.offsets.is_empty() {
            return Ok(records);
        }
        let ports = &self.call.shared.ports;
        let mut decoder = recipe.decoder(ports, span, OnBadRecord::Skip)?;
        ports.topics.fetch(span, recipe.binding.isolation, &mut |record: &Record<'_>| {
            decoder.push(record)?;
            records += 1;
            if decoder.is_full() {
                each(&decoder.finish()?, record.offset + 1)?;
            }
            Ok(())
        })?;
        each(&decoder.finish()?, span.offsets.end)?;
        Ok(records)
    }

    /// Where a change in this table partition replaces its key's row.
    pub(super) fn scope(&self, partition: &Partition) -> Scope {
        match self.keys_can_move() && !self.spec_changed() {
            true => self.recipe.scope(partition),
            false => Scope::Table,
        }
    }

    pub(super) fn key_cells<'v>(&self, columns: &'v [Values<'_>]) -> Vec<&'v Cells> {
        self.recipe.binding.key_ids.iter().filter_map(|id| Values::cells(columns, *id)).collect()
    }
}
