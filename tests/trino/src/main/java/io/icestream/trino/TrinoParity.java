package io.icestream.trino;

import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.abort;

import io.icestream.harness.Case;
import io.icestream.harness.Corpus;
import io.icestream.harness.Scenario;
import io.icestream.harness.Workspace;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;

/** Checks several scenarios at a time, because a small query in Trino is mostly waiting. */
public final class TrinoParity {
  private static final int AT_A_TIME = 4;

  private TrinoParity() {}

  /** One test for each scenario. The check must be safe to run from several threads. */
  public static Stream<DynamicTest> forEachScenario(Consumer<List<Case>> check) {
    ExecutorService threads = Executors.newFixedThreadPool(AT_A_TIME);
    List<DynamicTest> tests =
        Corpus.scenarios().stream()
            .map(each -> test(each, threads.submit(() -> run(each, check))))
            .toList();
    threads.shutdown();
    return tests.stream();
  }

  private static void run(Scenario scenario, Consumer<List<Case>> check) {
    List<Case> cases = Corpus.cases(scenario);
    if (scenario.name().equals("partition_by_fixed")) {
      skipStockFault(cases.get(cases.size() - 1), "Unsupported iceberg type: fixed");
    }
    check.accept(cases);
  }

  /** Skips only on proof: an ordinary catalog must fail on the committed rows. */
  private static void skipStockFault(Case committed, String fault) {
    JdbcTables tables = new JdbcTables();
    tables.register(committed.table());
    String catalog = Workspace.unique("without_icestream");
    Trino.shared().createCatalog(catalog, "iceberg", tables.stockProperties());
    String sql = "SELECT * FROM %s.db.%s".formatted(catalog, committed.name());
    assertThatThrownBy(() -> Trino.shared().query(sql)).hasStackTraceContaining(fault);
    abort("Trino cannot read " + committed.name() + " without IceStream either");
  }

  private static DynamicTest test(Scenario scenario, Future<?> outcome) {
    return DynamicTest.dynamicTest(
        scenario.name(),
        () -> {
          try {
            outcome.get();
          } catch (ExecutionException e) {
            throw e.getCause();
          }
        });
  }
}
