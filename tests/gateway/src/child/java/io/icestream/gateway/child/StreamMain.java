package io.icestream.gateway.child;

import io.icestream.harness.child.Requests;
import java.util.List;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.Trigger;

/**
 * The streaming read of the commands' page: a table's snapshot, and then Kafka from its offsets.
 */
public final class StreamMain {
  private StreamMain() {}

  /**
   * Takes the warehouse, the snapshot, the brokers, the topic and table's name, and the offsets.
   */
  public static void main(String[] args) throws Exception {
    SparkSession spark =
        SparkSession.builder()
            .master("local[2]")
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.driver.bindAddress", "127.0.0.1")
            .config("spark.ui.enabled", "false")
            .config("spark.sql.warehouse.dir", "warehouse")
            .config("spark.sql.catalog.lake", "org.apache.iceberg.spark.SparkCatalog")
            .config("spark.sql.catalog.lake.type", "hadoop")
            .config("spark.sql.catalog.lake.warehouse", args[0])
            .getOrCreate();
    spark.sparkContext().setLogLevel("WARN");
    Requests.serve(request -> read(spark, args));
  }

  private static List<String> read(SparkSession spark, String[] args) throws Exception {
    SparkSession.setActiveSession(spark);
    Dataset<Row> history =
        spark.sql("SELECT id FROM lake.db." + args[3] + " VERSION AS OF " + args[1]);
    spark
        .readStream()
        .format("kafka")
        .option("kafka.bootstrap.servers", args[2])
        .option("subscribe", args[3])
        .option("startingOffsets", args[4])
        .option("kafka.isolation.level", "read_committed")
        .load()
        .selectExpr("from_json(CAST(value AS STRING), 'id BIGINT').id AS id")
        .writeStream()
        .format("memory")
        .queryName("stream")
        .trigger(Trigger.AvailableNow())
        .start()
        .awaitTermination();
    Dataset<Row> both = history.union(spark.table("stream"));
    return both.collectAsList().stream().map(Row::mkString).toList();
  }
}
