//! The rows decoded so far, each with its change and its offset.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Fields, Schema as ArrowSchema, SchemaRef};
use iceberg::arrow::schema_to_arrow_schema;
use iceberg::spec::Schema;

use super::Change;
use super::column::{Column, nullable};
use super::fault::Fault;
use super::fill::{Excused, Filler, Work, fill_fields};
use super::origins::Origins;
use crate::Result;

pub(super) struct Rows {
    schema: SchemaRef,
    fillers: Vec<Filler>,
    /// A struct of all columns.
    table: Column,
    changes: Vec<Change>,
    offsets: Vec<i64>,
    work: Work,
}

impl Rows {
    pub fn new(schema: &Schema, fillers: Vec<Filler>) -> Result<Self> {
        let fields: Fields =
            schema_to_arrow_schema(schema)?.fields().iter().map(|field| nullable(field)).collect();
        Ok(Self {
            schema: Arc::new(ArrowSchema::new(fields.clone())),
            fillers,
            table: Column::new(&DataType::Struct(fields)),
            changes: Vec::new(),
            offsets: Vec::new(),
            work: Work::default(),
        })
    }

    /// Returns the number of rows to go back to, should the record be bad.
    pub fn begin_record(&mut self) -> usize {
        self.work.values = 0;
        self.changes.len()
    }

    /// Flink lets a delete lack required columns, as Postgres's do by default.
    pub fn append(&mut self, origins: &Origins<'_>, change: Change) -> Result<(), Fault> {
        let excused = if change == Change::Delete { Excused::AllButKey } else { Excused::None };
        self.append_excusing(origins, change, excused)
    }

    /// Reads a row that the sink drops, only to see whether it can be read.
    pub fn check(&mut self, origins: &Origins<'_>) -> Result<(), Fault> {
        self.append_excusing(origins, Change::Insert, Excused::All)?;
        self.truncate(self.changes.len() - 1);
        Ok(())
    }

    fn append_excusing(
        &mut self,
        origins: &Origins<'_>,
        change: Change,
        excused: Excused,
    ) -> Result<(), Fault> {
        self.work.excused = excused;
        self.work.spend(self.table.values_in_row)?;
        fill_fields(&mut self.fillers, &mut self.table, origins, &mut self.work)?;
        self.table.push_nested();
        self.changes.push(change);
        self.offsets.push(origins.offset);
        Ok(())
    }

    pub fn truncate(&mut self, rows: usize) {
        self.table.truncate(rows);
        self.changes.truncate(rows);
        self.offsets.truncate(rows);
    }

    pub fn finish(&mut self) -> Result<(RecordBatch, Vec<Change>, Vec<i64>)> {
        let columns = self.table.finish()?.as_struct().columns().to_vec();
        Ok((
            RecordBatch::try_new(self.schema.clone(), columns)?,
            take(&mut self.changes),
            take(&mut self.offsets),
        ))
    }
}
