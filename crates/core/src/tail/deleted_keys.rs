//! The keys that the tail deletes, as the key index stores them. The replay keeps only their hashes.

use super::segment::Reader;
use super::{Tail, changed};
use crate::call::Call;
use crate::deletes::group::Scope;
use crate::table::cells::Cells;
use crate::{Result, index};

impl Tail {
    pub fn deleted_keys(&self, call: Call<'_>) -> Result<Vec<(Scope, Vec<Vec<u8>>)>> {
        let recipe = &*self.recipe;
        let reader = Reader { shared: call.shared, recipe, epoch: self.inputs.epoch };
        let work =
            self.segments.iter().zip(&self.outcome.deleting).filter(|(_, deleting)| !deleting.is_empty());
        let of_segments = call.map(&work.collect::<Vec<_>>(), |(summary, deleting)| {
            let segment = reader.read_one(&summary.span)?;
            let layout = segment.layout(&summary.span.offsets);
            if layout.part_of != summary.part_of {
                return Err(changed(&summary.span));
            }
            let mut parts: Vec<_> =
                layout.partitions.iter().map(|part| (recipe.scope(part), Vec::new())).collect();
            let mut changes = 0..;
            for (batch, rows) in segment.batches().into_iter().zip(layout.rows) {
                let cells: Vec<Cells> =
                    recipe.key_paths.iter().map(|leaf| leaf.cells(batch)).collect::<Result<_>>()?;
                for (row, at) in rows.zip(&mut changes).filter(|(_, at)| deleting.contains(*at)) {
                    parts[layout.part_of[at as usize] as usize].1.push(index::encode_key(&cells, row));
                }
            }
            Ok(parts)
        })?;
        Ok(of_segments.concat())
    }
}
