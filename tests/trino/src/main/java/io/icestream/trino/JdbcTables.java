package io.icestream.trino;

import io.icestream.harness.Kafka;
import io.icestream.harness.Warehouse;
import io.icestream.harness.Workspace;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.TableIdentifier;

/** A JDBC catalog that points at tables of the warehouse, as Trino has no Hadoop catalog. */
public final class JdbcTables {
  private static final String NAME = "trino";

  private final Path folder = Workspace.newFolder("jdbc");
  private final String url =
      "jdbc:sqlite:" + folder.resolve("catalog.db") + "?busy_timeout=60000&synchronous=OFF";
  private final Catalog catalog = open(Map.of("io-impl", "org.apache.iceberg.hadoop.HadoopFileIO"));

  /** What any Iceberg catalog in Trino needs to read the warehouse's files. */
  public static Map<String, String> fileProperties() {
    return Map.of("fs.native-local.enabled", "true", "local.location", "/");
  }

  /** These tables in this JVM, with a FileIO and its settings. */
  public Catalog open(Map<String, String> fileIo) {
    Map<String, String> properties = new HashMap<>(fileIo);
    properties.put("type", "jdbc");
    properties.put("uri", url);
    properties.put("warehouse", "file://" + folder);
    properties.put("jdbc.schema-version", "V1");
    return Warehouse.catalog(NAME, properties);
  }

  /** Points the table's name at its current metadata. */
  public synchronized void register(Table table) {
    TableIdentifier id = Warehouse.id(Warehouse.nameOf(table));
    catalog.dropTable(id, false);
    catalog.registerTable(id, Warehouse.metadataLocation(table));
  }

  /** The properties of an ordinary Trino catalog on these tables, and further ones. */
  public Map<String, String> stockProperties(String... keysAndValues) {
    Map<String, String> properties = new HashMap<>(fileProperties());
    properties.put("iceberg.catalog.type", "jdbc");
    properties.put("iceberg.jdbc-catalog.driver-class", "org.sqlite.JDBC");
    properties.put("iceberg.jdbc-catalog.connection-url", url);
    properties.put("iceberg.jdbc-catalog.catalog-name", NAME);
    properties.put("iceberg.jdbc-catalog.default-warehouse-dir", "file://" + folder);
    for (int i = 0; i < keysAndValues.length; i += 2) {
      properties.put(keysAndValues[i], keysAndValues[i + 1]);
    }
    return properties;
  }

  /** The same with the shared broker, for the connector {@code icestream}. */
  public Map<String, String> liveProperties(String... keysAndValues) {
    Map<String, String> properties = stockProperties(keysAndValues);
    properties.putIfAbsent("icestream.kafka.bootstrap.servers", Kafka.shared().address());
    // On a busy machine the broker can stall for longer than the default.
    properties.putIfAbsent("icestream.timeout-ms", "60000");
    return properties;
  }
}
