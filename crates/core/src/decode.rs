//! Kafka records into Arrow rows, coerced as the sink coerces them.
