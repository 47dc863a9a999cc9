package io.icestream.scenarios;

import static org.assertj.core.api.Assertions.assertThat;

import io.icestream.harness.Rows;
import io.icestream.harness.Scenario;
import io.icestream.harness.Staging;
import io.icestream.scenarios.Coercion.Dialect;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.junit.jupiter.api.Test;

/** A value that IceStream calls bad must be one on which Flink fails too. */
class RefusedValuesTest {
  @Test
  void flinkCannotReadThemEither() {
    // Asked for together, the commits share one job.
    Stream.of(Dialect.values())
        .map(
            each -> CompletableFuture.runAsync(() -> check(each), task -> new Thread(task).start()))
        .toList()
        .forEach(CompletableFuture::join);
  }

  /** A job for each value would be slow. Told to ignore errors, Flink writes a null for each. */
  private static void check(Dialect dialect) {
    Scenario scenario =
        dialect
            .scenario("refused", each -> each.flinkRefuses(dialect))
            .sourceOption("value." + dialect.format() + ".ignore-parse-errors", "true")
            .commit();

    List<Record> rows = Rows.all(IcebergGenerics.read(new Staging(scenario).table()).build());

    assertThat(rows).hasSize(dialect.cases(each -> each.flinkRefuses(dialect)).size()).isNotEmpty();
    assertThat(rows)
        .allSatisfy(
            row ->
                assertThat(row.struct().fields())
                    .filteredOn(field -> field.name().startsWith("c"))
                    .extracting(field -> row.getField(field.name()))
                    .containsOnlyNulls());
  }
}
