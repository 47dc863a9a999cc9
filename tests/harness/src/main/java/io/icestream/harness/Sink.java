package io.icestream.harness;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.Table;

/**
 * The oracle: Flink's real sink, making one commit of a chosen range. Starting a job costs far more
 * than a commit, so the commits that are waiting at any moment share one.
 */
public final class Sink {
  private static final int COMMITS_PER_JOB = 24;
  private static final BlockingQueue<Commit> WAITING = new LinkedBlockingQueue<>();

  private record Commit(
      Table table, Snapshot before, List<String> statements, CompletableFuture<Void> done) {
    boolean landed() {
      table.refresh();
      return !Objects.equals(before, table.currentSnapshot());
    }
  }

  static {
    Thread runner = new Thread(() -> Unchecked.run(Sink::runJobs), "sink");
    runner.setDaemon(true);
    runner.start();
  }

  private Sink() {}

  /** Commits the records between two positions, and refreshes the table. */
  public static void commit(SinkJob job, Table table, Position from, Position to) {
    table.refresh();
    CompletableFuture<Void> done = new CompletableFuture<>();
    WAITING.add(new Commit(table, table.currentSnapshot(), job.bounded(table, from, to), done));
    done.join();
    table.refresh();
  }

  private static void runJobs() throws InterruptedException {
    while (true) {
      List<Commit> commits = new ArrayList<>(List.of(WAITING.take()));
      // The threads that the last job released need a moment to ask for their next commits.
      Thread.sleep(200);
      WAITING.drainTo(commits, COMMITS_PER_JOB - 1);
      run(commits);
    }
  }

  private static void run(List<Commit> commits) {
    List<String> statements = new ArrayList<>();
    statements.add(Flink.createCatalog(SinkJob.CATALOG, Warehouse.stockProperties()));
    commits.forEach(commit -> statements.addAll(commit.statements()));
    try {
      Flink.shared().start(Map.of(), statements).await();
      commits.forEach(commit -> commit.done().complete(null));
    } catch (RuntimeException failure) {
      if (commits.size() == 1 || !(failure instanceof ChildServer.RequestFailed)) {
        commits.forEach(commit -> commit.done().completeExceptionally(failure));
      } else {
        retry(commits.subList(0, commits.size() / 2));
        retry(commits.subList(commits.size() / 2, commits.size()));
      }
    }
  }

  /** Halving a failed job leaves its failure with the commit that caused it. */
  private static void retry(List<Commit> commits) {
    commits.stream().filter(Commit::landed).forEach(commit -> commit.done().complete(null));
    List<Commit> left = commits.stream().filter(commit -> !commit.done().isDone()).toList();
    if (!left.isEmpty()) {
      run(left);
    }
  }
}
