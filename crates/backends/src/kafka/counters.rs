//! What this process has asked of Kafka, for metrics and benchmarks.

use parking_lot::Mutex;

/// Totals since the process started.
#[derive(Clone, Copy, Debug)]
pub struct KafkaCounters {
    /// Records taken from a client, those beyond a span's end included.
    pub records: u64,
    /// Their keys and values, uncompressed.
    pub bytes: u64,
    pub spans: u64,
    /// Extents that brokers were asked for.
    pub extents: u64,
    /// Clients made. Each has one connection to each broker that it uses.
    pub clients: u64,
}

pub(super) static COUNTERS: Mutex<KafkaCounters> =
    Mutex::new(KafkaCounters { records: 0, bytes: 0, spans: 0, extents: 0, clients: 0 });

pub fn kafka_counters() -> KafkaCounters {
    *COUNTERS.lock()
}
