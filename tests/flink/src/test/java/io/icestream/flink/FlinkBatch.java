package io.icestream.flink;

import io.icestream.harness.Engine;
import io.icestream.harness.Flink;
import io.icestream.harness.Warehouse;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Flink SQL, in batch mode unless the settings say otherwise, with one catalog named {@code live}.
 */
record FlinkBatch(Flink flink, Map<String, String> settings, Map<String, String> catalog)
    implements Engine {
  /** The shared Flink, with further properties for the catalog. */
  static FlinkBatch shared(String... keysAndValues) {
    return new FlinkBatch(Flink.shared(), Map.of(), Warehouse.liveProperties(keysAndValues));
  }

  @Override
  public List<String> query(String sql) {
    Map<String, String> all = new HashMap<>(settings);
    all.putIfAbsent("execution.runtime-mode", "batch");
    all.put("restart-strategy.type", "none");
    all.put("jobmanager.scheduler", "Default");
    all.put("execution.batch-shuffle-mode", "ALL_EXCHANGES_PIPELINED");
    all.put("table.exec.iceberg.infer-source-parallelism.max", "1");
    return flink.query(all, List.of(Flink.createCatalog("live", catalog), sql));
  }
}
