package io.icestream.spark;

import io.icestream.harness.Warehouse;
import java.util.List;
import java.util.Map;

/** The Spark that a suite runs in. Each interface that extends this one adds a group of tests. */
interface SparkVersion {
  Spark spark();

  default List<String> query(String sql, Object... args) {
    return spark().query(sql.formatted(args));
  }

  default String liveCatalog(String name, String... keysAndValues) {
    return spark().addCatalog(name, Warehouse.liveProperties(keysAndValues));
  }

  default String catalogWithoutKafka(String name, Map<String, String> more) {
    Map<String, String> properties = Warehouse.liveProperties();
    properties.remove("icestream.kafka.bootstrap.servers");
    properties.putAll(more);
    return spark().addCatalog(name, properties);
  }
}
