//! The user's `icestream.kafka.*` settings, checked and joined with ours. No message shows a value but the address.

use std::time::Duration;

use icestream_core::ports::Isolation;
use icestream_core::{Config, Error, ErrorKind, Result};
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

const PREFIX: &str = "icestream.kafka.";
const ADDRESS: &str = "bootstrap.servers";

/// What users may change.
const DEFAULTS: &[(&str, &str)] = &[
    ("check.crcs", "true"),
    ("client.id", "icestream"),
    // Closing a quiet connection ourselves is better than finding that a load balancer has dropped it.
    ("connections.max.idle.ms", "180000"),
    ("fetch.error.backoff.ms", "50"),
    ("fetch.max.bytes", "8388608"),
    ("log.connection.close", "false"),
    ("reconnect.backoff.max.ms", "1000"),
    ("socket.keepalive.enable", "true"),
    ("socket.nagle.disable", "true"),
];

/// What correctness and the bound on memory rest on.
const FIXED: &[(&str, &str)] = &[
    ("allow.auto.create.topics", "false"),
    ("auto.offset.reset", "error"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.metrics.push", "false"),
    ("enable.partition.eof", "true"),
    // A span's records are already there. A long poll would only hold up the next span.
    ("fetch.min.bytes", "1"),
    ("fetch.wait.max.ms", "1"),
    // The next response is asked for as soon as the last has been taken, and no earlier.
    ("fetch.queue.backoff.ms", "1"),
    ("queued.min.messages", "1"),
    ("topic.metadata.propagation.max.ms", "0"),
];

pub(super) struct Settings {
    client: ClientConfig,
    pub timeout: Duration,
}

impl Settings {
    pub fn new(config: &Config) -> Result<Self> {
        let mut client = ClientConfig::new();
        for (name, value) in DEFAULTS.iter().chain(FIXED) {
            client.set(*name, *value);
        }
        for (name, value) in config.kafka.iter().filter(|(_, value)| !value.is_empty()) {
            check(name, value).map_err(|why| Error::config(format!("{PREFIX}{name} {why}")))?;
            client.set(name, value);
        }
        // Longer than this overflows the clock, and librdkafka's own limit is an hour.
        Ok(Self { client, timeout: config.timeout.min(Duration::from_secs(3600)) })
    }

    pub fn for_client(&self, isolation: Isolation) -> Result<ClientConfig> {
        if self.client.get(ADDRESS).is_none() {
            return Err(Error::config(format!(
                "this catalog has no Kafka address. Set the catalog property {PREFIX}{ADDRESS}"
            )));
        }
        let mut client = self.client.clone();
        let level = match isolation {
            Isolation::ReadCommitted => "read_committed",
            Isolation::ReadUncommitted => "read_uncommitted",
        };
        client.set("isolation.level", level);
        Ok(client)
    }

    pub fn address(&self) -> &str {
        self.client.get(ADDRESS).unwrap_or_default()
    }

    pub fn unavailable(&self, why: &str) -> Error {
        let (address, timeout_ms) = (self.address(), self.timeout.as_millis());
        Error::new(
            ErrorKind::Unavailable,
            format!(
                "Kafka at {address} made no progress in {timeout_ms} ms ({why}). Check the brokers and \
                 {PREFIX}{ADDRESS}, raise icestream.timeout-ms, or set icestream.on-unavailable=committed \
                 to read without the tail"
            ),
        )
    }
}

fn check(name: &str, value: &str) -> Result<(), &'static str> {
    // librdkafka takes a topic's settings with this prefix too.
    let short = name.strip_prefix("topic.").unwrap_or(name);
    if short == "isolation.level" {
        return Err("cannot be set. Use the table property icestream.isolation-level");
    }
    if short.starts_with("group.") {
        return Err("cannot be set: IceStream joins no consumer group. Remove it");
    }
    if FIXED.iter().any(|(fixed, _)| *fixed == short || *fixed == name) {
        return Err("cannot be set: IceStream depends on its own value. Remove it");
    }
    match ClientConfig::new().set(name, value).create_native_config() {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientConfig(result, ..))
            if result == RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN || is_of_java_client(name) =>
        {
            Err("is not a known setting. The names are librdkafka's, not the Java client's: \
                 sasl.username and sasl.password for sasl.jaas.config, ssl.ca.location for a trust store")
        }
        Err(_) => {
            Err("has a value that librdkafka does not accept. Its CONFIGURATION.md lists those it does")
        }
    }
}

/// librdkafka knows these only to refuse them.
fn is_of_java_client(name: &str) -> bool {
    ["sasl.jaas.config", "ssl.truststore.location"].contains(&name)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn settings(name: &str, value: &str) -> Result<Settings> {
        Settings::new(&Config::parse(&BTreeMap::from([(format!("{PREFIX}{name}"), value.to_owned())]))?)
    }

    #[test]
    fn a_refused_setting_is_named_and_its_value_is_not() {
        for (name, why) in [
            ("sasl.pasword", "not a known setting"),
            ("sasl.jaas.config", "sasl.username"),
            ("security.protocol", "does not accept"),
            ("group.id", "no consumer group"),
            ("isolation.level", "icestream.isolation-level"),
            ("auto.offset.reset", "its own value"),
            ("topic.auto.offset.reset", "its own value"),
        ] {
            let error = settings(name, "hunter2").err().unwrap();
            let message = error.to_string();
            assert_eq!(error.kind(), ErrorKind::Config);
            assert!(message.starts_with(&format!("{PREFIX}{name} ")) && message.contains(why), "{message}");
            assert!(!message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn a_missing_address_matters_only_once_a_client_is_needed() {
        let error = settings("client.id", "mine").unwrap().for_client(Isolation::ReadCommitted).unwrap_err();
        assert!(error.to_string().contains("icestream.kafka.bootstrap.servers"), "{error}");
    }
}
