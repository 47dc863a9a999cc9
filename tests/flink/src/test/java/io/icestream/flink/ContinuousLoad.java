package io.icestream.flink;

import static org.assertj.core.api.Assertions.assertThat;

import io.icestream.spark.Spark;
import org.apache.iceberg.Snapshot;
import org.junit.jupiter.api.Test;

/** Live reads from Spark while records flow, checkpoints come each second and a commit fails. */
abstract class ContinuousLoad {
  private static final int COMMITS = 50;

  @Test
  void appendsHaveNoGapOrDuplicate() {
    SinkTable sink = new SinkTable(Feed.ofAppends("load_appends"), Lake.hadoop());
    try (WriterJob job = new WriterJob(sink)) {
      readUnderLoad(job, sink);
      sink.checkStamps();
      maintainWhileIdle(job, sink);
    }
  }

  @Test
  void upsertsAndTombstonesMatchTheModel() {
    SinkTable sink = new SinkTable(Feed.ofUpserts("load_upserts"), Lake.rest());
    try (WriterJob job = new WriterJob(sink)) {
      job.sinkV2().set("execution.checkpointing.snapshot-compression", "true");
      readUnderLoad(job, sink);
    }
    sink.checkStamps();
  }

  private static void readUnderLoad(WriterJob job, SinkTable sink) {
    job.nameCheckpointDirInCatalog()
        .set("parallelism.default", "2")
        .set("restart-strategy.type", "fixed-delay")
        .set("restart-strategy.fixed-delay.attempts", "1")
        .start();
    sink.feed.flow();
    readUntil(COMMITS / 2, job, sink);
    sink.failNextCommit();
    readUntil(Math.max(COMMITS, job.commitsWithFiles(sink) + 5), job, sink);
    assertThat(sink.faultIsPending()).isFalse();

    sink.feed.pause();
    job.await("the sink has caught up", sink::hasCaughtUp);
    sink.checkLiveRead();
  }

  private static void readUntil(long commits, WriterJob job, SinkTable sink) {
    job.await(
        sink.name + " has " + commits + " commits",
        () -> {
          sink.checkLiveRead();
          return job.commitsWithFiles(sink) >= commits;
        });
  }

  /** Expiry takes every stamp that came with data, which leaves those of empty commits. */
  private static void maintainWhileIdle(WriterJob job, SinkTable sink) {
    Spark spark = Spark.V3_5.get();
    spark.query("CALL stock.system.rewrite_data_files('db.%s')".formatted(sink.name));
    sink.checkLiveRead();
    Snapshot before = sink.lastCommit();
    job.await("an empty commit follows", () -> !sink.lastCommit().equals(before));
    sink.table.expireSnapshots().expireOlderThan(System.currentTimeMillis()).commit();

    assertThat(sink.commits()).noneMatch(SinkTable::addsFiles);
    int[] end = sink.feed.sent();
    sink.feed.checkRows(
        "a stock read", spark.query("SELECT * FROM stock.db." + sink.name), end, end);
    sink.feed.send(5);
    sink.checkLiveRead();
  }
}
