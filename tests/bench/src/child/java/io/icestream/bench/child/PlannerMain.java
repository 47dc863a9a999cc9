package io.icestream.bench.child;

import io.icestream.harness.child.Requests;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.ManifestContent;
import org.apache.iceberg.ManifestFile;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.TableIdentifier;

/**
 * Loads and plans tables with no engine around. The arguments are the live catalog's properties. A
 * request is an action, a catalog ({@code live} or {@code stock}) and a table, and its answer is a
 * list of {@code name=value} figures.
 */
public final class PlannerMain {
  private static final int CONCURRENT_QUERIES = 8;

  private PlannerMain() {}

  public static void main(String[] args) throws IOException {
    Map<String, String> live =
        Arrays.stream(args)
            .map(pair -> pair.split("=", 2))
            .collect(Collectors.toMap(pair -> pair[0], pair -> pair[1]));
    live.put("icestream.delegate-io-impl", CountingFileIO.class.getName());
    Map<String, String> stock = new HashMap<>(live);
    stock.put("io-impl", CountingFileIO.class.getName());
    Map<String, Catalog> catalogs =
        Map.of(
            "live", CatalogUtil.buildIcebergCatalog("live", live, new Configuration()),
            "stock", CatalogUtil.buildIcebergCatalog("stock", stock, new Configuration()));
    Requests.serve(
        request ->
            request.get(0).equals("reset")
                ? List.of(Probe.reset())
                : measure(
                    request.get(0),
                    catalogs.get(request.get(1)),
                    TableIdentifier.parse(request.get(2))));
  }

  private static List<String> measure(String action, Catalog catalog, TableIdentifier id)
      throws Exception {
    CountingFileIO.REQUESTS.clear();
    CountingFileIO.BYTES.set(0);
    // Starts the kernel's record of the peak afresh.
    Files.writeString(Path.of("/proc/self/clear_refs"), "5");
    long before = residentBytes("VmRSS");
    long start = System.nanoTime();
    long rows = run(action, catalog, id);
    long nanos = System.nanoTime() - start;
    return List.of(
        "nanos=" + nanos,
        "rows=" + rows,
        "requests=" + CountingFileIO.REQUESTS.size(),
        "bytes=" + CountingFileIO.BYTES,
        "files=" + CountingFileIO.REQUESTS.stream().sorted().toList().hashCode(),
        "resident=" + before,
        "peak=" + residentBytes("VmHWM"),
        action.equals("load") ? "" : Probe.counters());
  }

  private static long run(String action, Catalog catalog, TableIdentifier id) throws Exception {
    switch (action) {
      case "load" -> catalog.loadTable(id);
      case "plan" -> {
        return liveRows(catalog.loadTable(id));
      }
      case "list-tasks" -> catalog.loadTable(id).newScan().planFiles().forEach(task -> {});
      case "plan-concurrently" -> {
        List<Thread> queries =
            IntStream.range(0, CONCURRENT_QUERIES)
                .mapToObj(query -> new Thread(() -> liveRows(catalog.loadTable(id))))
                .toList();
        queries.forEach(Thread::start);
        for (Thread query : queries) {
          query.join();
        }
        return liveRows(catalog.loadTable(id));
      }
      default -> throw new IllegalArgumentException(action);
    }
    return 0;
  }

  /** Opening the manifest list makes the plan. Its counts give the rows that a scan would. */
  private static long liveRows(Table table) {
    long rows = 0;
    for (ManifestFile manifest : table.currentSnapshot().allManifests(table.io())) {
      long count = manifest.addedRowsCount() + manifest.existingRowsCount();
      rows += manifest.content() == ManifestContent.DATA ? count : -count;
    }
    return rows;
  }

  private static long residentBytes(String field) throws IOException {
    return Files.readAllLines(Path.of("/proc/self/status")).stream()
        .filter(line -> line.startsWith(field))
        .mapToLong(line -> 1024 * Long.parseLong(line.replaceAll("\\D", "")))
        .sum();
  }
}
