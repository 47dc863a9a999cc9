//! The keys that the tail deletes, read again from its rows. The replay keeps only their hashes.

use arrow::array::RecordBatch;

use super::segment::{Reader, Row};
use super::{Tail, changed};
use crate::call::Call;
use crate::deletes::group::Scope;
use crate::table::cells::Cells;
use crate::table::spec::Partition;
use crate::{Result, index};

/// A segment's rows that delete committed ones, for each table partition that has any.
type Deleting = Vec<(Partition, Vec<Row>)>;

impl Tail {
    /// As the key index stores them.
    pub fn deleted_keys(&self, call: Call<'_>) -> Result<Vec<(Scope, Vec<Vec<u8>>)>> {
        let recipe = &*self.recipe;
        self.map_deleting(call, |batches, deleting| {
            let cells =
                |batch: &&RecordBatch| recipe.key_paths.iter().map(|leaf| leaf.cells(batch)).collect();
            let cells: Vec<Vec<Cells>> = batches.iter().map(cells).collect::<Result<_>>()?;
            let key = |(batch, row): Row| index::encode_key(&cells[batch], row);
            let keys =
                |(part, rows): (_, Vec<Row>)| (recipe.scope(&part), rows.into_iter().map(key).collect());
            Ok(deleting.into_iter().map(keys).collect())
        })
    }

    /// Joins what `each` makes of each segment's batches and deleting rows.
    pub(super) fn map_deleting<T: Send>(
        &self,
        call: Call<'_>,
        each: impl Fn(&[&RecordBatch], Deleting) -> Result<Vec<T>> + Sync,
    ) -> Result<Vec<T>> {
        let reader = Reader { shared: call.shared, recipe: &self.recipe, epoch: self.inputs.epoch };
        let work =
            self.segments.iter().zip(&self.outcome.deleting).filter(|(_, deleting)| !deleting.is_empty());
        let of_segments = call.map(&work.collect::<Vec<_>>(), |(summary, deleting)| {
            let segment = reader.read_one(&summary.span)?;
            let layout = segment.layout(&summary.span.offsets);
            if layout.part_of != summary.part_of {
                return Err(changed(&summary.span));
            }
            let mut parts: Deleting = layout.partitions.into_iter().map(|part| (part, Vec::new())).collect();
            let all = (0..).zip(layout.rows).flat_map(|(batch, rows)| rows.map(move |row| (batch, row)));
            for (row, at) in all.zip(0..).filter(|(_, at)| deleting.contains(*at)) {
                parts[layout.part_of[at as usize] as usize].1.push(row);
            }
            parts.retain(|(_, rows)| !rows.is_empty());
            each(&segment.batches(), parts)
        })?;
        Ok(of_segments.into_iter().flatten().collect())
    }
}
