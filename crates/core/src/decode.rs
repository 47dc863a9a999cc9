//! Kafka records into Arrow rows, coerced as the sink coerces them.
//!
//! One pass over a message notes where each wanted field lies (`json`). Each column then takes its value from
//! there (`fill`), by the sink's rules (`flink`), into a builder that can roll a bad record back (`column`).
//! The rows depend on the records alone, never on where [`Decoder::finish`] falls between them.

mod column;
mod envelope;
mod fault;
mod fill;
mod flink;
mod json;
mod origins;
mod plan;
mod rows;
#[cfg(test)]
mod tests;

use std::mem::take;

use arrow::array::RecordBatch;
use iceberg::spec::Schema;

use self::envelope::Envelope;
use self::fault::Fault;
use self::flink::Dialect;
use self::json::{Kind, Scanner, Shape, Token};
use self::origins::{Found, Origins};
use self::plan::Plan;
use self::rows::Rows;
use crate::binding::{Binding, Format, OnBadRecord, WriteMode};
use crate::ports::Record;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Insert,
    Delete,
}

/// A bad record that `icestream.on-bad-record=skip` left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    pub offset: i64,
    pub reason: String,
}

/// What reaches the sink's writer and takes effect, in order.
#[derive(Clone, Debug)]
pub struct Changes {
    /// In the table's Arrow schema with every field nullable, because a delete needs only its key.
    pub rows: RecordBatch,
    /// One for each row.
    pub changes: Vec<Change>,
    /// One for each row. A record can give several rows, or none.
    pub offsets: Vec<i64>,
    pub skipped: Vec<Skipped>,
}

/// The wanted fields of one kind of message, and where the last such message had them.
struct Reader {
    shape: Shape,
    tokens: Vec<Token>,
    dialect: Dialect,
}

impl Reader {
    fn new(shape: Shape, dialect: Dialect) -> Self {
        Self { shape, tokens: Vec::new(), dialect }
    }

    #[inline(always)]
    fn read<'a, 'm: 'a>(&'a mut self, scanner: &mut Scanner<'m>) -> Result<Found<'a>, Fault> {
        self.shape.scan(scanner, &mut self.tokens, self.dialect.repeats())?;
        Ok(Found { text: scanner.text(), tokens: &self.tokens, dialect: self.dialect })
    }
}

/// Decodes the records of one Kafka partition.
pub struct Decoder {
    topic: String,
    partition: i32,
    write_mode: WriteMode,
    on_bad_record: OnBadRecord,
    tombstones_delete: bool,
    /// A column that places an upsert table's rows in their partition, and that a tombstone lacks.
    unroutable: Option<String>,
    key: Option<Reader>,
    value: Reader,
    envelope: Option<Envelope>,
    rows: Rows,
    skipped: Vec<Skipped>,
}

impl Decoder {
    pub fn new(
        binding: &Binding,
        schema: &Schema,
        partition_source_ids: &[i32],
        topic: &str,
        partition: i32,
    ) -> Result<Self> {
        let plan = Plan::new(binding, schema);
        let (envelope, value) = match binding.format {
            Format::Json => (None, Reader::new(plan.row.shape, Dialect::streaming(plan.row.has_decimal))),
            Format::DebeziumJson => {
                let (envelope, shape) = Envelope::new(plan.envelope.shape, &plan.row.shape);
                (Some(envelope), Reader::new(shape, Dialect::tree(plan.row.has_decimal)))
            }
        };
        let key = Reader::new(plan.key.shape, Dialect::streaming(plan.key.has_decimal));
        let unroutable = (partition_source_ids.iter())
            .filter(|id| binding.write_mode == WriteMode::Upsert && !binding.key_ids.contains(id))
            .find_map(|id| schema.name_by_field_id(*id));
        Ok(Self {
            topic: topic.to_owned(),
            partition,
            write_mode: binding.write_mode,
            on_bad_record: binding.on_bad_record,
            tombstones_delete: binding.tombstones_delete(),
            unroutable: unroutable.map(str::to_owned),
            key: binding.key_format.map(|_| key),
            value,
            envelope,
            rows: Rows::new(schema, plan.fillers)?,
            skipped: Vec::new(),
        })
    }

    /// A record that fails leaves no row behind.
    pub fn push(&mut self, record: &Record<'_>) -> Result<()> {
        if let Some(column) = &self.unroutable
            && record.value.is_none()
            && self.tombstones_delete
        {
            return Err(Error::config(format!(
                "{} is a tombstone, and the table is partitioned by {column}, which is not in its key. \
                 An upserting sink has every such column in its key: add it to icestream.key-columns",
                self.describe(record)
            )));
        }
        let before = self.rows.begin_record();
        let Err(fault) = self.decode(record) else { return Ok(()) };
        self.rows.truncate(before);
        if self.on_bad_record == OnBadRecord::Skip {
            self.skipped.push(Skipped { offset: record.offset, reason: fault.to_string() });
            return Ok(());
        }
        let message = format!(
            "cannot decode {}: {fault}. If the sink reads it another way, correct the table's icestream.* \
             properties. To leave such records out, set icestream.on-bad-record=skip",
            self.describe(record)
        );
        Err(Error::new(ErrorKind::BadRecord, message))
    }

    /// Takes what was pushed. The decoder can go on.
    pub fn finish(&mut self) -> Result<Changes> {
        let (rows, changes, offsets) = self.rows.finish()?;
        Ok(Changes { rows, changes, offsets, skipped: take(&mut self.skipped) })
    }

    fn describe(&self, record: &Record<'_>) -> String {
        format!(
            "the record at offset {} of topic {}, partition {}",
            record.offset, self.topic, self.partition
        )
    }

    fn decode(&mut self, record: &Record<'_>) -> Result<(), Fault> {
        let mut origins = Origins::new(&self.topic, self.partition, record);
        if let Some(reader) = &mut self.key {
            // Flink pairs each value with each key, so a record with no key gives no row.
            let Some(key) = record.key.filter(|key| !key.is_empty()) else { return Ok(()) };
            let found = Scanner::open(key).and_then(|mut scanner| reader.read(&mut scanner)?.object());
            origins.key = found.map_err(|fault| fault.within("the key"))?;
        }
        let mut scanner = match record.value {
            None if self.tombstones_delete => return self.rows.append(&origins, Change::Delete),
            None | Some([]) => return Ok(()),
            Some(value) => Scanner::open(value).map_err(|fault| fault.within("the value"))?,
        };
        let mut messages = 0;
        scanner.each_message(|scanner| {
            messages += 1;
            let found = self.value.read(scanner)?;
            match &self.envelope {
                Some(_) if messages > 1 => {
                    Err(Fault::new("it holds several Debezium events, and Flink reads one"))
                }
                Some(envelope) => envelope.append(found.object()?, origins, self.write_mode, &mut self.rows),
                None if self.tombstones_delete && found.get(0).kind == Kind::Null => {
                    self.rows.append(&origins, Change::Delete)
                }
                None => self.rows.append(&Origins { row: found.object()?, ..origins }, Change::Insert),
            }
        })?;
        if messages == 0 && self.envelope.is_some() {
            return Err(Fault::new("it is an empty array, not a Debezium event"));
        }
        Ok(())
    }
}
