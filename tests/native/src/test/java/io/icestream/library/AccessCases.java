package io.icestream.library;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.icestream.harness.Certificates;
import org.assertj.core.api.AbstractThrowableAssert;

/** A group of tests that {@link KafkaAccessTest} runs against its broker. */
abstract class AccessCases {
  final GuardedKafka broker = KafkaAccessTest.broker;
  final Certificates certificates = broker.certificates;

  void assertReads(String[] properties) {
    assertThat(broker.readable.ids(properties)).containsExactly(1L);
  }

  /** Every password of these tests has "sesame" or "hunter2" in it. */
  AbstractThrowableAssert<?, ?> assertRefused(String[] properties, String... texts) {
    return assertThatThrownBy(() -> broker.readable.ids(properties))
        .hasMessageContainingAll(texts)
        .hasMessageNotContainingAny("sesame", "hunter2", "PRIVATE KEY");
  }
}
