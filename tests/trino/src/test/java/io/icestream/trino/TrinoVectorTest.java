package io.icestream.trino;

import static io.icestream.harness.TableFiles.row;
import static org.assertj.core.api.Assertions.assertThat;

import io.icestream.harness.Columns;
import io.icestream.harness.TableFiles;
import io.icestream.harness.Warehouse;
import io.icestream.harness.Workspace;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.LongStream;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Table;
import org.junit.jupiter.api.Test;

/** The plugin applies vectors itself, so it must get right what Trino's reader skips or defers. */
class TrinoVectorTest {
  private static final int ROWS = 40_000;

  @Test
  void aFileOfManySplitsAndPagesReadsAsInTheStockConnector() {
    String name = Workspace.unique("trino_vectors");
    Table table =
        Warehouse.create(
            name,
            Columns.parse("id long, coded string, plain string, number int, amount double"),
            PartitionSpec.unpartitioned(),
            Map.of(
                "write.parquet.row-group-size-bytes", "200000",
                "write.parquet.page-row-limit", "700",
                "read.split.target-size", "100000"));
    Object[][] rows =
        LongStream.range(0, ROWS).mapToObj(TrinoVectorTest::rowOf).toArray(Object[][]::new);
    var data = TableFiles.of(table).data(rows);
    assertThat(data.splitOffsets()).hasSizeGreaterThan(2);
    table.newAppend().appendFile(data).commit();
    Random random = new Random(1);
    Object[][] keys =
        LongStream.range(0, ROWS)
            .filter(id -> id / 6000 == 2 || id == ROWS - 1 || random.nextInt(10) == 0)
            .mapToObj(id -> row(id))
            .toArray(Object[][]::new);
    table
        .newRowDelta()
        .addDeletes(TableFiles.of(table).equalityDeletes(List.of("id"), keys))
        .commit();
    Catalogs.TABLES.register(table);

    Trino trino = Catalogs.trino();
    assertThat(trino.query("SELECT count(*) FROM live.db." + name))
        .containsExactly("" + (ROWS - keys.length));
    String all = "SELECT count(*), checksum((id, coded, plain, number, amount)) FROM %s";
    for (String sql :
        List.of(
            all,
            all + " WHERE id BETWEEN 25001 AND 31234",
            all + " WHERE coded LIKE '%%3' AND number %% 3 = 1",
            "SELECT coded, count(*), sum(number) FROM %s GROUP BY coded")) {
      assertThat(trino.query(sql.formatted("live.db." + name)))
          .as(sql)
          .containsExactlyInAnyOrderElementsOf(trino.query(sql.formatted("stock.db." + name)));
    }
  }

  private static Object[] rowOf(long id) {
    return row(
        id,
        id % 11 == 0 ? null : "code " + id % 7,
        Long.toHexString(id * 0x9e3779b97f4a7c15L),
        id % 13 == 0 ? null : (Object) (int) (id * 31),
        id / 4.0);
  }
}
