package io.icestream.trino;

import static io.icestream.harness.TableFiles.row;
import static org.assertj.core.api.Assertions.assertThat;

import io.icestream.harness.Columns;
import io.icestream.harness.TableFiles;
import io.icestream.harness.Warehouse;
import io.icestream.harness.Workspace;
import java.util.List;
import java.util.Map;
import java.util.stream.LongStream;
import org.apache.iceberg.AppendFiles;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Small files travel to the worker in bundles, and must read as they do one by one. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class TrinoBundleTest {
  private static final int FILES = 48;
  private static final int FILE_ROWS = 20;
  private static final List<String> REGIONS = List.of("eu", "us", "asia");

  private final Trino trino = Catalogs.trino();
  private final String name = create();

  @Test
  void fewerSplitsReadTheSameRowsAndBytes() {
    String sql = "EXPLAIN ANALYZE SELECT max(v) FROM %s.db." + name + " WHERE region = 'asia'";
    String stock = trino.query(sql.formatted("stock")).get(0);
    String input = stock.replaceAll("(?s).*(Input: \\d+ rows).*(Physical input: \\w+).*", "$1,$2");
    assertThat(stock).contains("Splits: 16");
    assertThat(trino.query(sql.formatted("live")).get(0))
        .contains("Splits: 8")
        .contains(input.split(","));
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "SELECT *, \"$path\" FROM %s",
        "SELECT count(*) FROM %s",
        "SELECT count(*) FROM (SELECT v FROM %s LIMIT 333)",
        "SELECT v FROM %s WHERE id %% 7 = 3 AND v LIKE '%%1%%'",
        "SELECT region, count(*), sum(id) FROM %s GROUP BY region",
        "SELECT region, count(DISTINCT v) FROM %s GROUP BY region",
        "SELECT a.* FROM %1$s a JOIN %1$s b ON a.id = b.id + 1 WHERE b.v LIKE '%%00'"
      })
  void aQueryGivesWhatTheStockConnectorGives(String sql) {
    assertThat(trino.query(sql.formatted("live.db." + name)))
        .isNotEmpty()
        .containsExactlyInAnyOrderElementsOf(trino.query(sql.formatted("stock.db." + name)));
  }

  /** Asia has every file format and no deletes. Elsewhere, the first two files lose every row. */
  private static String create() {
    String name = Workspace.unique("trino_bundles");
    Schema schema = Columns.parse("id long, region string, v string");
    PartitionSpec spec = PartitionSpec.builderFor(schema).identity("region").build();
    Table table = Warehouse.create(name, schema, spec, Map.of());
    List<FileFormat> formats = List.of(FileFormat.PARQUET, FileFormat.ORC, FileFormat.AVRO);
    AppendFiles append = table.newAppend();
    for (int file = 0; file < FILES; file++) {
      String region = REGIONS.get(file % 3);
      Object[][] rows =
          LongStream.range(file * FILE_ROWS, (file + 1) * FILE_ROWS)
              .mapToObj(id -> row(id, region, "v" + id))
              .toArray(Object[][]::new);
      FileFormat format = formats.get(region.equals("asia") ? file / 3 % 3 : 0);
      append.appendFile(TableFiles.of(table, region).as(format).data(rows));
    }
    append.commit();
    Object[][] keys =
        LongStream.range(0, FILES * FILE_ROWS)
            .filter(id -> id < 2 * FILE_ROWS || id % 47 == 0)
            .mapToObj(id -> row(id))
            .toArray(Object[][]::new);
    table
        .newRowDelta()
        .addDeletes(TableFiles.of(table, "eu").equalityDeletes(List.of("id"), keys))
        .addDeletes(TableFiles.of(table, "us").equalityDeletes(List.of("id"), keys))
        .commit();
    Catalogs.TABLES.register(table);
    return name;
  }
}
