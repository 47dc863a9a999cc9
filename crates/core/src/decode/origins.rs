//! The parts of a record that a row is filled from.

use super::fault::Fault;
use super::flink::Dialect;
use super::json::{Kind, Token, Value};
use crate::ports::Record;

/// The tokens of a scanned value, by slot.
#[derive(Clone, Copy, Default)]
pub(super) struct Found<'a> {
    pub text: &'a str,
    pub tokens: &'a [Token],
    pub dialect: Dialect,
}

impl<'a> Found<'a> {
    #[inline]
    pub fn get(&self, slot: usize) -> Value<'a> {
        self.tokens.get(slot).map_or_else(Value::default, |token| token.value(self.text))
    }

    /// The part that was grafted at `slot`.
    pub fn below(self, slot: usize) -> Self {
        Self { tokens: &self.tokens[slot..], ..self }
    }

    #[inline(always)]
    pub fn object(self) -> Result<Self, Fault> {
        match self.get(0) {
            Value { kind: Kind::Object, .. } => Ok(self),
            other => {
                Err(Fault::new(format!("a row must be a JSON object, and this one is {}", other.shown())))
            }
        }
    }
}

/// All that one row can be filled from.
#[derive(Clone, Copy, Default)]
pub(super) struct Origins<'a> {
    pub row: Found<'a>,
    pub key: Found<'a>,
    pub envelope: Found<'a>,
    pub topic: &'a str,
    pub partition: i32,
    pub offset: i64,
    pub timestamp_ms: i64,
}

impl<'a> Origins<'a> {
    pub fn new(topic: &'a str, partition: i32, record: &Record<'_>) -> Self {
        // Java's client gives -1 for a record with no timestamp, and Flink writes that.
        let timestamp_ms = record.timestamp_ms.unwrap_or(-1);
        Self { topic, partition, offset: record.offset, timestamp_ms, ..Self::default() }
    }
}
