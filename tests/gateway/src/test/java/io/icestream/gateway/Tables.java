package io.icestream.gateway;

import io.icestream.harness.Kafka;
import io.icestream.harness.Unchecked;
import io.icestream.harness.Warehouse;
import io.icestream.harness.Workspace;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.iceberg.Table;

/** Tables for tests that need no sink. */
final class Tables {
  private Tables() {}

  /** An empty append table, bound to a new topic of its own name with two partitions. */
  static Table bound(String name, String columns, String... keysAndValues) {
    String unique = Workspace.unique(name);
    Kafka.shared().createTopic(unique, 2);
    Map<String, String> properties = new HashMap<>();
    properties.put("icestream.topic", unique);
    properties.put("icestream.write-mode", "append");
    for (int i = 0; i < keysAndValues.length; i += 2) {
      properties.put(keysAndValues[i], keysAndValues[i + 1]);
    }
    return Warehouse.create(unique, columns, properties);
  }

  static Table unbound(String name) {
    return Warehouse.create(Workspace.unique(name), "id long", Map.of());
  }

  static Path metadataFile(Table table) {
    return Path.of(URI.create(Warehouse.metadataLocation(table)));
  }

  static String metadata(Table table) {
    return Unchecked.get(() -> Files.readString(metadataFile(table)));
  }

  /** A catalog's answer to loadTable. {@code more} is JSON members, each after a comma. */
  static String loaded(Table table, String more) {
    return "{\"metadata-location\":\"%s\",\"metadata\":%s%s}"
        .formatted(Warehouse.metadataLocation(table), metadata(table), more.replace('\'', '"'));
  }
}
