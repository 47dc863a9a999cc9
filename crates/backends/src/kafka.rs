//! The topics port on librdkafka. It never joins a group, commits an offset or creates a topic.
//!
//! Extents have a client of their own, because a broker answers a connection's requests in order and a
//! table load must not wait behind a fetch.

mod client;
mod counters;
mod extent;
mod fetch;
mod librdkafka;
mod pool;
mod settings;

use std::sync::Arc;

use icestream_core::ports::{Isolation, Record, Span, TopicExtent, Topics};
use icestream_core::{Config, Result};

pub use counters::{KafkaCounters, kafka_counters};
use extent::Extents;
use pool::Pool;
use settings::Settings;

pub struct Kafka {
    extents: Extents,
    pool: Pool,
}

impl Kafka {
    pub fn new(config: &Config) -> Result<Self> {
        let settings = Arc::new(Settings::new(config)?);
        Ok(Self { extents: Extents::new(settings.clone()), pool: Pool::new(settings) })
    }
}

impl Topics for Kafka {
    fn extent(&self, topic: &str, isolation: Isolation, max_age_ms: u64) -> Result<TopicExtent> {
        self.extents
            .get(topic, isolation, max_age_ms)
            .map_err(|error| error.context(format_args!("cannot find the end of topic {topic}")))
    }

    fn fetch(
        &self,
        span: &Span,
        isolation: Isolation,
        each: &mut dyn FnMut(&Record<'_>) -> Result<()>,
    ) -> Result<()> {
        fetch::fetch(&self.pool, &self.extents, span, isolation, each)
    }
}
