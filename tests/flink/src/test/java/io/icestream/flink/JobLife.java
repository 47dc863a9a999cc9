package io.icestream.flink;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.icestream.harness.Flink;
import io.icestream.harness.Workspace;
import io.icestream.servers.S3Server;
import java.util.List;
import org.apache.iceberg.Snapshot;
import org.junit.jupiter.api.Test;

/**
 * Three jobs in a row, under load. The first takes a savepoint on its way, and stops with another.
 * The second restores that, rescaled, and dies in a commit. The third restores the retained
 * checkpoint, rescaled again, and repeats that commit in the second's name.
 */
abstract class JobLife {
  @Test
  void tableAndCompressedCheckpointsOnS3() {
    SinkTable sink = new SinkTable(Feed.ofAppends("life_s3"), Lake.jdbcOnS3());
    String savepoints = S3Server.shared().newFolder("savepoints");
    sink.writer.put("icestream.flink.savepoint-dir", savepoints);
    try (WriterJob job = new WriterJob(sink)) {
      job.set(
              "execution.checkpointing.dir",
              S3Server.shared().newFolder("checkpoints") + "/_entropy_/flink")
          .set("execution.checkpointing.snapshot-compression", "true")
          .set("execution.checkpointing.data-inline-threshold", "0")
          .nameCheckpointDirInCatalog();
      live(job, sink, savepoints);
    }
  }

  @Test
  void icebergSinkWithMergedCheckpointFiles() {
    SinkTable sink = new SinkTable(Feed.ofAppends("life_merged"), Lake.jdbc());
    String savepoints = "file://" + Workspace.newFolder("savepoints");
    try (WriterJob job = new WriterJob(sink)) {
      job.sinkV2()
          .set("execution.checkpointing.savepoint-dir", savepoints)
          .set("execution.checkpointing.file-merging.enabled", "true")
          .set("execution.checkpointing.data-inline-threshold", "0");
      live(job, sink, savepoints);
    }
  }

  @Test
  void upsertsOnARestCatalog() {
    SinkTable sink = new SinkTable(Feed.ofUpserts("life_upserts"), Lake.rest());
    String savepoints = "file://" + Workspace.newFolder("savepoints");
    sink.writer.put("icestream.flink.savepoint-dir", savepoints + "/");
    try (WriterJob job = new WriterJob(sink)) {
      live(job.nameCheckpointDirInCatalog(), sink, savepoints);
    }
  }

  private static void live(WriterJob job, SinkTable sink, String savepoints) {
    job.set("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION");
    Flink.Job first = job.set("parallelism.default", "2").start();
    sink.feed.flow();
    job.awaitCommits(1);
    // No commit follows such a savepoint, so the next checkpoint commits the files of both.
    job.post("savepoints", "{'target-directory':'%s'}".formatted(savepoints));
    job.awaitCommits(3);
    String savepoint = first.stopWithSavepoint(savepoints);
    first.await();
    sink.checkLiveRead();

    Flink.Job second = job.set("parallelism.default", "3").restore(savepoint);
    job.awaitCommits(2);
    sink.checkLiveRead();
    sink.failNextCommit();
    assertThatThrownBy(second::await).hasMessageContaining("An injected fault");
    sink.checkLiveRead();

    int committed = sink.commits().size();
    long failed = SinkTable.checkpointOf(sink.lastCommit()) + 1;
    String retained = "%s/%s/chk-%d".formatted(job.checkpointDir(), second.id(), failed);
    job.set("parallelism.default", "2").restore(retained.replace("/_entropy_", ""));
    job.awaitCommits(1);
    sink.checkLiveRead();

    List<Snapshot> commits = sink.commits();
    assertThat(SinkTable.jobOf(commits.get(committed))).isEqualTo(second.id());
    job.close();
    sink.checkStamps();
  }
}
