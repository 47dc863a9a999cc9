//! One librdkafka client, and what its errors mean to a user.

use std::sync::Arc;
use std::time::Duration;

use icestream_core::ports::Isolation;
use icestream_core::{Error, Result};
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::counters::COUNTERS;
use super::librdkafka::{self, Answer};
use super::settings::Settings;

/// How often a wait looks at the client's events.
pub(super) const POLL: Duration = Duration::from_millis(100);

/// The pause before asking again after an error that may pass, such as a change of leader.
pub(super) const BACKOFF: Duration = Duration::from_millis(50);

const LONGEST_TOPIC_NAME: usize = 249;

#[derive(Default)]
pub(super) struct Events {
    last_error: Mutex<Option<(Code, String)>>,
}

impl ClientContext for Events {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        let level = match level {
            // It comes for every attempt to connect, many times a second. `error` logs the first.
            _ if facility == "FAIL" => log::Level::Debug,
            RDKafkaLogLevel::Debug => log::Level::Debug,
            RDKafkaLogLevel::Info | RDKafkaLogLevel::Notice => log::Level::Info,
            _ => log::Level::Warn,
        };
        log::log!(level, "librdkafka {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // That all brokers are down says less than the reason why the last one is.
        if let Some(code) = error.rdkafka_error_code().filter(|code| *code != Code::AllBrokersDown)
            && self.last_error.lock().replace((code, reason.to_owned())).is_none()
        {
            log::warn!("librdkafka: {reason}");
        }
    }
}

impl ConsumerContext for Events {}

pub(super) struct Client {
    pub consumer: BaseConsumer<Events>,
    pub settings: Arc<Settings>,
}

impl Client {
    pub fn new(settings: &Arc<Settings>, isolation: Isolation) -> Result<Self> {
        let consumer =
            settings.for_client(isolation)?.create_with_context(Events::default()).map_err(|error| {
                Error::config(format!("{error}. Check the catalog's icestream.kafka.* properties"))
            })?;
        COUNTERS.lock().clients += 1;
        Ok(Self { consumer, settings: settings.clone() })
    }

    /// Each partition's leader, or -1, asked of any broker that is up. The client then knows them too.
    pub fn leaders(&self, topic: &str, timeout: Duration) -> Answer<Vec<i32>> {
        // The rdkafka crate panics on a name that is far too long.
        if !(1..=LONGEST_TOPIC_NAME).contains(&topic.len()) {
            return Err(Code::InvalidTopic);
        }
        let metadata = self.consumer.fetch_metadata(Some(topic), timeout);
        let metadata = metadata.map_err(|error| error.rdkafka_error_code().unwrap_or(Code::InvalidTopic))?;
        let found = metadata.topics().first().ok_or(Code::UnknownTopic)?;
        found.error().map_or(Ok(()), |error| Err(Code::from(error)))?;
        Ok(found.partitions().iter().map(|partition| partition.leader()).collect())
    }

    /// Passes librdkafka's logs on, and notes its errors.
    pub fn serve_events(&self) {
        for _ in 0..librdkafka::waiting_events(self) {
            self.consumer.poll(Duration::ZERO);
        }
    }

    /// Forgets what went wrong while the client was idle.
    pub fn begin(&self) {
        self.serve_events();
        self.events().last_error.lock().take();
    }

    /// Fails if a broker has turned our credentials down, since waiting would not help.
    pub fn check_login(&self) -> Result<()> {
        self.serve_events();
        match &*self.events().last_error.lock() {
            Some((Code::Authentication, reason)) => Err(Error::config(format!(
                "Kafka at {} refused the login ({reason}). Check icestream.kafka.security.protocol and \
                 icestream.kafka.sasl.*",
                self.settings.address()
            ))),
            _ => Ok(()),
        }
    }

    /// Fails if asking again about the topic would give `code` again.
    pub fn check_topic(&self, topic: &str, code: Code) -> Result<()> {
        let address = self.settings.address();
        match code {
            Code::UnknownTopicOrPartition
            | Code::UnknownTopic
            | Code::InvalidTopic
            | Code::InvalidArgument => Err(Error::config(format!(
                "Kafka at {address} has no topic '{topic}'. Check the table's icestream.topic and the \
                     catalog's icestream.kafka.bootstrap.servers"
            ))),
            Code::TopicAuthorizationFailed => Err(Error::config(format!(
                "Kafka at {address} denies access to topic '{topic}'. Grant this catalog's user Read on it"
            ))),
            _ => Ok(()),
        }
    }

    /// The error for a wait that ran out, having last ended with `code`.
    pub fn timed_out(&self, code: Code) -> Error {
        self.check_login().err().unwrap_or_else(|| {
            let reason = self.events().last_error.lock().clone();
            self.settings.unavailable(&reason.map_or_else(|| code.to_string(), |(_, reason)| reason))
        })
    }

    fn events(&self) -> &Events {
        self.consumer.context()
    }
}

/// Closes clients on a thread of their own: closing waits for a name look-up that hangs.
pub(super) fn retire(clients: impl Send + 'static) {
    // If no thread can be had, the closure is dropped here, which closes them too.
    let _ = std::thread::Builder::new().name("icestream-close".into()).spawn(move || drop(clients));
}
