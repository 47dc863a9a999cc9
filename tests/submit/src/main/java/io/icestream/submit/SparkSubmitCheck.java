package io.icestream.submit;

import static io.icestream.harness.Message.json;
import static io.icestream.harness.Message.tombstone;
import static io.icestream.harness.TableFiles.row;
import static org.assertj.core.api.Assertions.assertThat;

import io.icestream.harness.ChildJvm;
import io.icestream.harness.ChildProcess;
import io.icestream.harness.Kafka;
import io.icestream.harness.TableFiles;
import io.icestream.harness.Warehouse;
import io.icestream.harness.Workspace;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.iceberg.Table;

/** Executors that got the jar from the driver must rebuild the tail and the vectors themselves. */
public final class SparkSubmitCheck {
  /** The last column is the main class of the process that read the row. */
  private static final String QUERY =
      "SELECT id, v, split(reflect('java.lang.System', 'getProperty', 'sun.java.command'), ' ')[0]"
          + " FROM live.db.orders";

  private static final String EXECUTOR = " org.apache.spark.executor.CoarseGrainedExecutorBackend";

  private SparkSubmitCheck() {}

  public static void main(String[] args) throws IOException {
    try (Kafka kafka = Kafka.shared()) {
      fillTableAndTopic(kafka);
      try (ChildProcess submit = submit()) {
        assertThat(submit.awaitExit()).as(submit::log).isZero();
        List<String> rows = submit.log().lines().filter(line -> line.startsWith("row ")).toList();
        assertThat(rows)
            .containsExactlyInAnyOrder(
                "row 1 committed" + EXECUTOR,
                "row 2 replaced" + EXECUTOR,
                "row 3 tail" + EXECUTOR,
                "row 5 tail" + EXECUTOR);
        rows.forEach(System.out::println);
      }
    }
  }

  private static void fillTableAndTopic(Kafka kafka) {
    Table table =
        Warehouse.create(
            "orders",
            "id long, v string",
            Map.of(
                "icestream.topic", "orders",
                "icestream.write-mode", "upsert",
                "icestream.key-columns", "id",
                "icestream.key-format", "json",
                "icestream.start-offsets", "earliest"));
    TableFiles.upsert(table, row(1L, "committed"), row(2L, "old"), row(3L, "old"), row(4L, "old"));
    TableFiles.upsert(table, row(2L, "replaced"));
    kafka.createTopic("orders", 1);
    kafka.send(
        "orders",
        json("{'id':3,'v':'tail'}").withKey("{'id':3}"),
        tombstone("{'id':4}"),
        json("{'id':5,'v':'tail'}").withKey("{'id':5}"));
  }

  private static ChildProcess submit() throws IOException {
    List<String> line = new ArrayList<>(List.of("--master", "local-cluster[2,1,1024]"));
    line.addAll(List.of("--jars", String.join(",", jars("spark-user-jars"))));
    line.addAll(List.of("--conf", "spark.ui.enabled=false"));
    // The harness's file system is not on the executors' class path.
    line.addAll(
        List.of("--conf", "spark.hadoop.fs.file.impl=org.apache.hadoop.fs.LocalFileSystem"));
    line.addAll(List.of("--conf", "spark.sql.catalog.live=org.apache.iceberg.spark.SparkCatalog"));
    Warehouse.liveProperties()
        .forEach(
            (key, value) ->
                line.addAll(List.of("--conf", "spark.sql.catalog.live." + key + "=" + value)));
    line.addAll(List.of("--class", "io.icestream.submit.child.QueryMain", "spark-internal", QUERY));
    return ChildJvm.on("spark-alone")
        .environment("SPARK_HOME", sparkHome().toString())
        .environment("SPARK_SCALA_VERSION", "2.12")
        .environment("SPARK_LOCAL_IP", "127.0.0.1")
        .options("--add-opens=java.base/sun.nio.ch=ALL-UNNAMED")
        .options("--add-opens=java.base/java.nio=ALL-UNNAMED")
        .options("--add-opens=java.base/java.lang.invoke=ALL-UNNAMED")
        .start("org.apache.spark.deploy.SparkSubmit", line.toArray(String[]::new));
  }

  /** Spark starts its executors from the jars of an installation. */
  private static Path sparkHome() throws IOException {
    Path home = Workspace.newFolder("spark-home");
    Path folder = Files.createDirectory(home.resolve("jars"));
    for (String jar : jars("spark-alone")) {
      Files.createSymbolicLink(folder.resolve(Path.of(jar).getFileName()), Path.of(jar));
    }
    return home;
  }

  private static List<String> jars(String classPathName) {
    return Stream.of(Workspace.classPath(classPathName).split(File.pathSeparator))
        .filter(entry -> entry.endsWith(".jar"))
        .toList();
  }
}
