package io.icestream.flink;

import static io.icestream.harness.Message.json;
import static org.assertj.core.api.Assertions.assertThat;

import io.icestream.harness.Kafka;
import io.icestream.harness.Rows;
import io.icestream.harness.Warehouse;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.Map;
import org.apache.iceberg.Table;
import org.junit.jupiter.api.Test;

/**
 * Tables keep their stamps, so every release must read format 1. The fixture is the manifest list
 * of an empty commit by a real job, which stood at offset 1 in each partition of its topic.
 */
class StampFixtureTest {
  private static final String TOPIC = "stamp_fixture";
  private static final String JOB = "81abbb9fc29144b82ed30d7d8b11476b";
  private static final String CHECKPOINT = "2";

  @Test
  void theReaderStartsAtAStampOfFormat1() throws IOException {
    Kafka.shared().createTopic(TOPIC, 3);
    Kafka.shared()
        .send(
            TOPIC,
            json("{'id':1}"),
            json("{'id':2}").toPartition(1),
            json("{'id':3}").toPartition(2),
            json("{'id':4}"),
            json("{'id':5}").toPartition(2));
    Table table =
        Warehouse.create(
            "stamp_fixture",
            "id long",
            Map.of("icestream.topic", TOPIC, "icestream.write-mode", "append"));
    table
        .newAppend()
        .set("flink.job-id", JOB)
        .set("flink.max-committed-checkpoint-id", CHECKPOINT)
        .commit();
    String list = table.currentSnapshot().manifestListLocation();
    try (InputStream fixture = getClass().getResourceAsStream("/stamps-v1.avro");
        OutputStream out = table.io().newOutputFile(list).createOrOverwrite()) {
      fixture.transferTo(out);
    }

    Table live =
        Warehouse.catalog("live", Warehouse.liveProperties())
            .loadTable(Warehouse.id("stamp_fixture"));
    assertThat(Rows.of(live)).containsExactly("4", "5");
  }
}
