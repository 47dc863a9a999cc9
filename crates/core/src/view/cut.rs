//! Takes a cut, and checks that Kafka still holds everything from the watermark to it.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::binding::Binding;
use crate::call::Call;
use crate::ports::TopicExtent;
use crate::table::metadata::Metadata;
use crate::watermark::{Evidence, check_topic_id, restart_statement};
use crate::{Error, ErrorKind, Offsets, Result};

#[derive(Default)]
pub struct Cut {
    /// Both have every partition of the bound topics.
    pub watermark: Offsets,
    pub cut: Offsets,
    pub epoch: u64,
}

impl Cut {
    pub fn take(call: Call<'_>, metadata: &Metadata, binding: &Binding, evidence: &Evidence) -> Result<Self> {
        let (mut taken, mut trimmed) = (Self::default(), Vec::new());
        for topic in &binding.topics {
            let extent = extent_covering(call, metadata, binding, topic, &evidence.offsets)?;
            check_topic_id(metadata, &evidence.topic_ids, topic, &extent)?;
            taken.epoch = xxh3_64_with_seed(&extent.epoch.to_le_bytes(), taken.epoch);
            for log in &extent.partitions {
                let watermark = evidence.offsets.get(topic, log.partition).unwrap_or(log.start);
                if watermark < log.start {
                    trimmed.push(format!(
                        "offsets {watermark} to {} of topic {topic}, partition {}",
                        log.start - 1,
                        log.partition
                    ));
                } else if watermark < log.stable {
                    evidence.check_certain(metadata, topic, log.partition, watermark)?;
                }
                taken.watermark.set(topic, log.partition, watermark.max(log.start));
                taken.cut.set(topic, log.partition, watermark.max(log.stable));
            }
        }
        if trimmed.is_empty() {
            return Ok(taken);
        }
        let message = format!(
            "Kafka has deleted {}, which the table is not known to cover. If the sink committed them (they may \
             have been deletes, which leave no offset), or they are lost for good, run this in an ordinary catalog: {}",
            trimmed.join(" and "),
            restart_statement(metadata, &taken.watermark)
        );
        Err(Error::new(ErrorKind::Tail, message))
    }
}

fn extent_covering(
    call: Call<'_>,
    metadata: &Metadata,
    binding: &Binding,
    topic: &str,
    watermark: &Offsets,
) -> Result<TopicExtent> {
    let (topics, max_age_ms) = (&call.shared.ports.topics, call.shared.config.max_staleness_ms);
    let beyond = |extent: &TopicExtent| {
        watermark.iter().filter(|(name, ..)| *name == topic).find_map(|(_, partition, offset)| {
            match extent.partitions.iter().find(|log| log.partition == partition) {
                Some(log) if offset > log.end => {
                    Some((partition, offset, format!("that log ends at {}", log.end)))
                }
                None if offset > 0 => Some((partition, offset, "there is no such partition".to_owned())),
                _ => None,
            }
        })
    };
    let mut extent = topics.extent(topic, binding.isolation, max_age_ms)?;
    // The sink may have committed past a reused cut.
    if max_age_ms > 0 && beyond(&extent).is_some() {
        extent = topics.extent(topic, binding.isolation, 0)?;
    }
    let Some((partition, offset, but)) = beyond(&extent) else { return Ok(extent) };
    let message = format!(
        "its watermark is at offset {offset} of topic {topic}, partition {partition}, but {but}. Check \
         icestream.topic and icestream.kafka.bootstrap.servers. If the topic was recreated, bind the table anew \
         in an ordinary catalog: {}",
        restart_statement(metadata, &"earliest")
    );
    Err(Error::new(ErrorKind::Tail, message))
}
