package io.icestream.avro;

import io.icestream.harness.Kafka;
import io.icestream.harness.Message;
import io.icestream.harness.Rows;
import io.icestream.harness.TableFiles;
import io.icestream.harness.Warehouse;
import io.icestream.harness.Workspace;
import io.icestream.servers.AvroWriter;
import io.icestream.servers.RegistryServer;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.Table;

/** A table of ids with a registry of its own. It has the row 0, and its topic has 1 and 2. */
final class AvroTopic implements AutoCloseable {
  static final List<String> ALL_ROWS = List.of("0", "1", "2");

  final String name = Workspace.unique("avro_topic");
  final RegistryServer registry;
  final AvroWriter writer;
  private final Table table;

  AvroTopic(RegistryServer registry) {
    this.registry = registry;
    writer = new AvroWriter(registry, name, AvroWriter.record("Row", "id long"));
    var binding =
        Map.of(
            "icestream.topic", name,
            "icestream.write-mode", "append",
            "icestream.format", "avro-confluent",
            "icestream.start-offsets", "earliest");
    table = Warehouse.create(name, "id long", binding);
    table.newAppend().appendFile(TableFiles.of(table).data(TableFiles.row(0L))).commit();
    Kafka.shared().createTopic(name, 2);
    send(writer.message(1L), writer.message(2L).toPartition(1));
  }

  void send(Message... messages) {
    Kafka.shared().send(name, messages);
  }

  void skipBadRecords() {
    table.updateProperties().set("icestream.on-bad-record", "skip").commit();
  }

  /** A live catalog's properties. The names of the further ones lack {@code icestream.}. */
  Map<String, String> properties(String... more) {
    Map<String, String> all = Warehouse.liveProperties("icestream.registry.url", registry.url());
    for (int i = 0; i < more.length; i += 2) {
      all.put("icestream." + more[i], more[i + 1]);
    }
    return all;
  }

  Table live(String... more) {
    return Warehouse.catalog("live", properties(more)).loadTable(Warehouse.id(name));
  }

  List<String> rows(String... more) {
    return Rows.of(live(more));
  }

  @Override
  public void close() {
    registry.close();
  }
}
