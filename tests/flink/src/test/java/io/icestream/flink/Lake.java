package io.icestream.flink;

import io.icestream.harness.Lazy;
import io.icestream.harness.Warehouse;
import io.icestream.harness.Workspace;
import io.icestream.servers.RestServer;
import io.icestream.servers.S3Server;
import io.icestream.spark.Spark;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Supplier;

/**
 * A catalog that a sink writes to.
 *
 * @param name its name in Flink, which a JDBC catalog stores with each table
 * @param sparkCatalog the name of the live catalog on it in Spark
 */
record Lake(String name, Map<String, String> properties, Supplier<String> sparkCatalog) {
  private static final Lazy<RestServer> REST =
      new Lazy<>(
          // With table config, Iceberg makes a new FileIO each time the sink loads the table.
          () -> new RestServer(Warehouse.stock()).tableConfig(Map.of("served-by", "rest")));

  static Lake hadoop() {
    return new Lake(Workspace.unique("on_hadoop"), Warehouse.stockProperties(), () -> "live");
  }

  /** The server keeps its tables in the warehouse, where Spark needs no gateway to read them. */
  static Lake rest() {
    return new Lake(
        Workspace.unique("on_rest"),
        Map.of("catalog-impl", "org.apache.iceberg.rest.RESTCatalog", "uri", REST.get().uri()),
        () -> "live");
  }

  static Lake jdbc() {
    return jdbc("file://" + Workspace.newFolder("jdbc-tables"), Map.of());
  }

  static Lake jdbcOnS3() {
    S3Server s3 = S3Server.shared();
    return jdbc(s3.newFolder("tables"), s3.icebergProperties());
  }

  private static Lake jdbc(String warehouse, Map<String, String> storage) {
    String name = Workspace.unique("on_jdbc");
    Map<String, String> stock = new HashMap<>(storage);
    stock.put("catalog-impl", "org.apache.iceberg.jdbc.JdbcCatalog");
    stock.put("uri", "jdbc:sqlite:" + Workspace.newFolder(name).resolve("catalog"));
    stock.put("jdbc.busy_timeout", "60000");
    stock.put("warehouse", warehouse);
    Map<String, String> live = new HashMap<>(Warehouse.liveProperties());
    live.putAll(stock);
    stock.put("io-impl", "org.apache.iceberg.io.ResolvingFileIO");
    return new Lake(name, stock, new Lazy<>(() -> Spark.V3_5.get().addCatalog(name, live)));
  }
}
