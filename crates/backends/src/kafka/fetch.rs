//! Delivers every record of a span, or says why Kafka cannot.
//!
//! Transactions and compaction leave gaps, so the last offset may never arrive. A span is whole once a record at
//! or past its last offset has come, or the broker says that the log has no more and ends at or past the span.

use std::time::{Duration, Instant};

use icestream_core::ports::{Isolation, Record, Span, TopicExtent};
use icestream_core::{Error, ErrorKind, Result};
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::client::{BACKOFF, retire};
use super::counters::COUNTERS;
use super::extent::Extents;
use super::librdkafka::{Answer, Message, Reader};
use super::pool::{Fetcher, Pool};

pub(super) fn fetch(
    pool: &Pool,
    extents: &Extents,
    span: &Span,
    isolation: Isolation,
    each: &mut dyn FnMut(&Record<'_>) -> Result<()>,
) -> Result<()> {
    // librdkafka takes negative offsets to mean the start, the end or a stored one.
    if span.partition < 0 || span.offsets.start < 0 {
        return Err(Error::corrupt(format_args!("{span} cannot exist")));
    }
    if span.offsets.is_empty() {
        return Ok(());
    }
    let in_span = |error: Error| error.context(format_args!("cannot read {span}"));
    let (seat, mut fetcher) = pool.take(isolation).map_err(in_span)?;
    COUNTERS.lock().spans += 1;
    fetcher.client.begin();
    let timeout = fetcher.client.settings.timeout;
    let mut progress = Progress { span, next: span.offsets.start, timeout, since: Instant::now(), each };
    loop {
        let code = match progress.read(&mut fetcher) {
            Ok(Err(code)) => code,
            done => {
                seat.keep(fetcher);
                return done.map(drop);
            }
        };
        if let Err(error) = progress.explain(&fetcher, code, || extents.get(&span.topic, isolation, 0)) {
            retire(fetcher);
            return Err(in_span(error));
        }
        fetcher.partitions.remove(&span.topic);
        std::thread::sleep(BACKOFF);
    }
}

struct Progress<'a> {
    span: &'a Span,
    /// All records before this offset have been delivered.
    next: i64,
    timeout: Duration,
    since: Instant,
    each: &'a mut dyn FnMut(&Record<'_>) -> Result<()>,
}

impl Progress<'_> {
    /// Reads on to the span's end. The outer error is the receiver's, the inner one Kafka's.
    fn read(&mut self, fetcher: &mut Fetcher) -> Result<Answer<()>> {
        let Span { topic, partition, offsets } = self.span;
        let started = self
            .find_partition(fetcher)
            .and_then(|()| Reader::start(&mut fetcher.client, topic, *partition, self.next));
        let mut reader = match started {
            Ok(reader) => Some(reader),
            Err(code) => return Ok(Err(code)),
        };
        while let Some(messages) = reader.as_ref().map(|reader| reader.take(self.time_left())) {
            count(&messages);
            let completes = |message: &Message<'_>| message.covered() >= Some(offsets.end);
            // Stopping before the records are decoded keeps the client from fetching further meanwhile.
            if messages.last().is_some_and(completes) {
                reader = None;
            }
            for message in &messages {
                match message.record() {
                    Ok(record) if (self.next..offsets.end).contains(&record.offset) => {
                        (self.each)(&record)?;
                        self.next = record.offset + 1;
                    }
                    Err(code) if !completes(message) => return Ok(Err(code)),
                    _ => {}
                }
                if completes(message) {
                    return Ok(Ok(()));
                }
            }
            if !messages.is_empty() {
                self.since = Instant::now();
            } else if self.time_left().is_zero() {
                break;
            }
        }
        Ok(Err(Code::OperationTimedOut))
    }

    fn find_partition(&self, fetcher: &mut Fetcher) -> Answer<()> {
        let Span { topic, partition, .. } = self.span;
        let is_among = |count: usize| usize::try_from(*partition).is_ok_and(|partition| partition < count);
        if fetcher.partitions.get(topic).copied().is_some_and(is_among) {
            return Ok(());
        }
        let metadata = fetcher.client.consumer.fetch_metadata(Some(topic), self.time_left());
        let metadata = metadata.map_err(|error| error.rdkafka_error_code().unwrap_or(Code::InvalidTopic))?;
        let found = metadata.topics().first().ok_or(Code::UnknownTopic)?;
        found.error().map_or(Ok(()), |error| Err(Code::from(error)))?;
        fetcher.partitions.insert(topic.clone(), found.partitions().len());
        if is_among(found.partitions().len()) { Ok(()) } else { Err(Code::UnknownPartition) }
    }

    /// Fails with the reason behind `code`, unless reading on may work: a replica may have been behind.
    fn explain(
        &self,
        fetcher: &Fetcher,
        code: Code,
        extent: impl FnOnce() -> Result<TopicExtent>,
    ) -> Result<()> {
        let lost = |why: String| Err(Error::new(ErrorKind::Tail, why));
        match code {
            Code::BadCompression | Code::BadMessage | Code::InvalidMessage | Code::NotImplemented => {
                let next = self.next;
                return Err(Error::corrupt(format_args!(
                    "the record batch at offset {next} is unreadable: {code}"
                )));
            }
            Code::TopicAuthorizationFailed => fetcher.client.check_topic(&self.span.topic, code)?,
            _ => {}
        }
        if self.time_left().is_zero() {
            return Err(fetcher.client.timed_out(code));
        }
        match extent()?.partitions.iter().find(|log| log.partition == self.span.partition) {
            None => lost("the topic has no such partition, so it was recreated. Run the query again".into()),
            Some(log) if log.start > self.next => lost(format!(
                "Kafka has deleted the offsets before {}. Run the query again once the sink has committed \
                 them, and give the topic a retention longer than the sink's lag",
                log.start
            )),
            Some(log) if log.end < self.span.offsets.end => lost(format!(
                "the log ends at offset {}, so the topic was recreated or truncated. Run the query again",
                log.end
            )),
            Some(_) => Ok(()),
        }
    }

    fn time_left(&self) -> Duration {
        self.timeout.saturating_sub(self.since.elapsed())
    }
}

fn count(messages: &[Message<'_>]) {
    let size = |record: Record<'_>| record.key.map_or(0, <[u8]>::len) + record.value.map_or(0, <[u8]>::len);
    let sizes = messages.iter().flat_map(Message::record).map(size);
    let (records, bytes) = sizes.fold((0, 0), |(records, bytes), size| (records + 1, bytes + size as u64));
    let mut counters = COUNTERS.lock();
    counters.records += records;
    counters.bytes += bytes;
}
