package io.icestream.library;

import static io.icestream.library.GuardedKafka.MODULES;
import static io.icestream.library.GuardedKafka.QUOTED_PASSWORD;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import org.apache.iceberg.io.FileIO;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** SASL PLAIN and SCRAM over TLS, with a Java client's settings. */
abstract class PasswordCases extends AccessCases {
  @ParameterizedTest
  @CsvSource({
    "PLAIN, " + MODULES + ".plain.PlainLoginModule",
    "SCRAM-SHA-256, " + MODULES + ".scram.ScramLoginModule",
    "SCRAM-SHA-512, org.apache.flink.kafka.shaded." + MODULES + ".scram.ScramLoginModule"
  })
  void theRightPasswordGetsInAndAWrongOneIsNamed(String mechanism, String module) {
    assertReads(login(mechanism, module, QUOTED_PASSWORD));
    assertRefused(
        login(mechanism, module, "'hunter2'"),
        broker.sasl.address(),
        "refused the login",
        "icestream.kafka.sasl");
  }

  @Test
  void aWorkerThatIsRefusedSaysSoToo() {
    String module = MODULES + ".plain.PlainLoginModule";
    String tail = Bound.tailFile(broker.readable.live(login("PLAIN", module, QUOTED_PASSWORD)));
    try (FileIO worker = Bound.coldWorker(login("PLAIN", module, "'hunter2'"))) {
      assertThatThrownBy(worker.newInputFile(tail)::newStream)
          .hasMessageContaining("refused the login");
    }
  }

  @Test
  void aMechanismThatTheListenerLacksIsNamed() {
    assertRefused(
        broker.at(
            broker.clearSasl,
            "sasl.mechanism=SCRAM-SHA-256",
            "sasl.username=reader",
            "sasl.password=hunter2"),
        "refused the login",
        "supported mechanisms: PLAIN");
  }

  private String[] login(String mechanism, String module, String quotedPassword) {
    return broker.trusting(
        broker.sasl,
        "sasl.mechanism=" + mechanism,
        "sasl.jaas.config=%s required%n  username='reader'%n  password=%s;"
            .formatted(module, quotedPassword),
        "client.dns.lookup=use_all_dns_ips",
        "session.timeout.ms=45000",
        "enable.auto.commit=false",
        "max.poll.records=500",
        "value.deserializer=org.apache.kafka.common.serialization.StringDeserializer");
  }
}
