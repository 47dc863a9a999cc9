package io.icestream.library.child;

import java.io.IOException;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.net.URL;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.TreeSet;
import java.util.concurrent.Callable;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.StaticTableOperations;
import org.apache.iceberg.io.FileIO;

/** Puts the library through one trial, and prints what it sees as {@code name: value} lines. */
public final class GuestMain {
  private final String metadata;

  private GuestMain(String metadata) {
    this.metadata = metadata;
  }

  public static void main(String[] args) throws Exception {
    GuestMain.class.getDeclaredMethod(args[0]).invoke(new GuestMain(args[1]));
  }

  void leaveOpen() throws Exception {
    JobLoader loader = new JobLoader();
    see("read", () -> read(loader.newFileIO()));
    // This instance has no owner, and waits to be dropped.
    loader.newFileIO("icestream.cache-bytes", "1").close();
    see("kafka threads", () -> nativeThreads().contains("rdk:main"));
    see(
        "non-daemon threads",
        () ->
            Thread.getAllStackTraces().keySet().stream()
                .filter(thread -> !thread.isDaemon())
                .map(Thread::getName)
                .toList());
  }

  void misuse() throws Exception {
    JobLoader loader = new JobLoader();
    FileIO io = loader.newFileIO();
    Object instance = loader.callNative("acquire", (Object) new String[0]);
    loader.callNative("release", instance);
    see("panic", () -> loader.callNative("release", instance));
    see("stale handle", () -> loader.callNative("open", 99L, null, "t/_icestream/v1"));
    see("read", () -> read(io));
    io.close();
    see("owners after close", () -> loader.counter("owners"));
    see("cache survives", () -> loader.counter("cache-bytes") > 0);
    see("read after close", () -> read(io));
    loader.newFileIO();
    see(
        "abandoned owner released",
        () ->
            collectUntil(
                () -> {
                  loader.newFileIO().close();
                  return loader.counter("owners") == 1;
                }));
    Reference.reachabilityFence(io);
    Thread.currentThread().interrupt();
    see("interrupted", () -> read(loader.newFileIO("icestream.cache-bytes", "1000000")));
    see("still interrupted", Thread::interrupted);
  }

  void twoLoaders() throws Exception {
    FileIO first = new JobLoader().newFileIO();
    FileIO second = new JobLoader().newFileIO();
    see("same class", () -> first.getClass() == second.getClass());
    see("first", () -> read(first));
    see("second", () -> read(second));
  }

  void manyJobs() throws Exception {
    // Hadoop's shared state is made here, so that it holds on to no job.
    new org.apache.hadoop.fs.Path(metadata).getFileSystem(new Configuration());
    List<WeakReference<ClassLoader>> loaders = new ArrayList<>();
    for (int job = 0; job < 4; job++) {
      loaders.add(runJob(job));
    }
    see(
        "loaders collected",
        () -> collectUntil(() -> loaders.stream().allMatch(it -> it.refersTo(null))));
    // The Kafka clients go with the instance that holds the cache.
    collectUntil(() -> nativeThreads().isEmpty());
    see("native threads", GuestMain::nativeThreads);
  }

  private WeakReference<ClassLoader> runJob(int job) throws Exception {
    try (JobLoader loader = new JobLoader()) {
      FileIO io = loader.newFileIO();
      see("job " + job, () -> read(io));
      if (job % 2 == 0) {
        io.close();
      } else {
        loader.keep(io);
      }
      return new WeakReference<>(loader);
    }
  }

  void loading() throws Exception {
    JobLoader bare =
        new JobLoader() {
          @Override
          public URL findResource(String name) {
            return name.contains("/native/") ? null : super.findResource(name);
          }
        };
    FileIO writer = bare.newFileIO("icestream.role", "writer");
    see("writer", () -> writer.newInputFile(metadata).location());
    see("reader", bare::newFileIO);

    JobLoader loader = new JobLoader();
    Path blocked = Files.createFile(Path.of("a-file")).resolve("below");
    see("bad folder", () -> loader.newFileIO("icestream.native-dir", blocked.toString()));
    loader.newFileIO("icestream.native-dir", "chosen");
    see(
        "mapped",
        () -> Files.readString(Path.of("/proc/self/maps")).contains("/chosen/icestream-"));
    see("files left", () -> Path.of("chosen").toFile().list().length);
  }

  /** Reads every virtual file of a new cut, and gives their kinds. */
  private String read(FileIO io) throws Exception {
    var table = new BaseTable(new StaticTableOperations(metadata, io), "table");
    TreeSet<String> kinds = new TreeSet<>();
    for (String path : VirtualFiles.of(table)) {
      VirtualFiles.digest(io, path);
      kinds.add(VirtualFiles.kind(path));
    }
    return String.join(",", kinds);
  }

  private static boolean collectUntil(Callable<Boolean> condition) throws Exception {
    for (int round = 0; round < 200 && !condition.call(); round++) {
      System.gc();
      Thread.sleep(50);
    }
    return condition.call();
  }

  private static List<String> nativeThreads() {
    List<String> names = new ArrayList<>();
    for (var task : Path.of("/proc/self/task").toFile().listFiles()) {
      try {
        names.add(Files.readString(task.toPath().resolve("comm")).strip());
      } catch (IOException ended) {
        continue;
      }
    }
    names.removeIf(name -> !name.startsWith("rdk:") && !name.startsWith("icestream-"));
    return names;
  }

  private static void see(String name, Callable<Object> step) throws Exception {
    Object seen;
    try {
      seen = step.call();
    } catch (RuntimeException e) {
      seen = e;
    }
    System.out.println("seen " + name + ": " + seen);
  }
}
