//! The keys that the tail deletes, as equality-delete files, for when the engine applies the deletes itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Fields};
use bytes::Bytes;

use super::segment::{Reader, Row, gather};
use super::{Tail, changed};
use crate::cache::Weigh;
use crate::call::Call;
use crate::deletes::group::Scope;
use crate::encode::parquet::{self, Described};
use crate::path::Inputs;
use crate::table::metadata::Metadata;
use crate::table::spec::Partition;
use crate::{Error, Result};

/// One file for each table partition.
#[derive(Default)]
pub struct EqualityDeletes {
    pub key_ids: Vec<i32>,
    pub files: Vec<(Partition, Bytes, Described)>,
}

impl Weigh for EqualityDeletes {
    fn bytes(&self) -> usize {
        self.files.iter().map(|(_, bytes, described)| 256 + bytes.len() + described.stats.bytes()).sum()
    }
}

impl EqualityDeletes {
    /// Needs no real data file, so a worker pays only for the tail.
    pub fn of(call: Call<'_>, metadata: &Metadata, inputs: &Inputs) -> Result<Arc<Self>> {
        let made = call.cache().get_or_make(inputs, || {
            Tail::of(call, metadata, inputs)?
                .map_or_else(|| Ok(Self::default()), |tail| Self::new(call, &tail))
        })?;
        call.cache().supersede::<Self>(&metadata.location, inputs);
        Ok(made)
    }

    fn new(call: Call<'_>, tail: &Tail) -> Result<Self> {
        let recipe = &*tail.recipe;
        if tail.outcome.deleted.iter().any(|(scope, _)| matches!(scope, Scope::Spec(_))) {
            return Err(Error::config(
                "its deletes are past IceStream's budget, and the engine cannot apply the tail's, because a key \
                 may move between partitions. Compact the table, or raise icestream.max-resolve-rows",
            ));
        }
        let reader = Reader { shared: call.shared, recipe, epoch: tail.inputs.epoch };
        let paths: Vec<&[String]> = recipe.key_paths.iter().map(|leaf| &leaf.path[..]).collect();
        let work =
            tail.segments.iter().zip(&tail.outcome.deleting).filter(|(_, deleting)| !deleting.is_empty());
        let gathered = call.map(&work.collect::<Vec<_>>(), |(summary, deleting)| {
            let segment = reader.read_one(&summary.span)?;
            let layout = segment.layout(&summary.span.offsets);
            if layout.part_of != summary.part_of {
                return Err(changed(&summary.span));
            }
            let mut rows: Vec<Vec<Row>> = vec![Vec::new(); layout.partitions.len()];
            let all = layout
                .rows
                .into_iter()
                .enumerate()
                .flat_map(|(piece, rows)| rows.map(move |row| (piece, row)));
            for (row, at) in all.zip(0..).filter(|(_, at)| deleting.contains(*at)) {
                rows[layout.part_of[at as usize] as usize].push(row);
            }
            let keys =
                segment.batches().into_iter().map(|batch| Ok(project(&batch.clone().into(), &paths)?.into()));
            let keys: Vec<RecordBatch> = keys.collect::<Result<_>>()?;
            let keys: Vec<&RecordBatch> = keys.iter().collect();
            let parts = layout.partitions.into_iter().zip(rows).filter(|(_, rows)| !rows.is_empty());
            parts.map(|(partition, rows)| Ok((partition, gather(&keys, &rows)?))).collect::<Result<Vec<_>>>()
        })?;
        let mut by_partition = BTreeMap::<Partition, Vec<RecordBatch>>::new();
        for (partition, batch) in gathered.into_iter().flatten() {
            by_partition.entry(partition).or_default().push(batch);
        }
        let files = call.map(&by_partition.into_iter().collect::<Vec<_>>(), |(partition, batches)| {
            let types = |id| recipe.primitive_type(id);
            let (bytes, described) =
                parquet::write(&batches[0].schema(), &types, &[], batches.iter().cloned().map(Ok))?;
            Ok((partition.clone(), bytes, described))
        })?;
        Ok(Self { key_ids: recipe.binding.key_ids.clone(), files })
    }
}

/// Only the leaves that `paths` lead to, within the structs around them.
fn project(rows: &StructArray, paths: &[&[String]]) -> Result<StructArray> {
    let (mut fields, mut columns) = (Vec::new(), Vec::<ArrayRef>::new());
    for (field, column) in rows.fields().iter().zip(rows.columns()) {
        let inner: Vec<&[String]> =
            paths.iter().filter(|path| path[0] == *field.name()).map(|path| &path[1..]).collect();
        if inner.is_empty() {
            continue;
        }
        let column = match column.data_type() {
            DataType::Struct(_) => Arc::new(project(column.as_struct(), &inner)?),
            _ => Arc::clone(column),
        };
        fields.push(field.as_ref().clone().with_data_type(column.data_type().clone()));
        columns.push(column);
    }
    Ok(StructArray::try_new(Fields::from(fields), columns, rows.nulls().cloned())?)
}
