package io.icestream.trino;

import static io.icestream.bench.Pairs.time;

import io.icestream.bench.Orders;
import io.icestream.bench.Pairs;
import io.icestream.bench.Report;
import io.icestream.bench.Shape;

/** The grouped query in a warm Trino 483: live and stock, each against the compacted table. */
public final class TrinoBenchmark {
  private static final int WARM_UP_PAIRS = 100;
  private static final int PAIRS = 101;
  private static final int STOCK_PAIRS = 5;

  private final Trino trino = Trino.atFullSpeed("-Xms6g", "-Xmx6g");
  private final JdbcTables tables = new JdbcTables();
  private final Orders orders = new Orders(Shape.HEADLINE);

  private TrinoBenchmark() {}

  public static void main(String[] args) {
    Report report = new Report("trino");
    report.group("trino", () -> new TrinoBenchmark().run(report));
    System.exit(0);
  }

  private void run(Report report) {
    tables.register(orders.table());
    tables.register(orders.compacted());
    trino.createCatalog("stock", "iceberg", tables.stockProperties());
    trino.createCatalog("live", "icestream", tables.stockProperties());

    against("live", WARM_UP_PAIRS);
    report.ratio("Trino 483, IceStream, repeated query", against("live", PAIRS), "compacted", 1.25);
    against("stock", STOCK_PAIRS);
    report.ratio("Trino 483, stock Iceberg", against("stock", STOCK_PAIRS), "compacted");
  }

  private Pairs against(String catalog, int pairs) {
    return Pairs.of(
        pairs,
        () -> time(() -> orders.query(trino, catalog)),
        () -> time(() -> orders.queryCompacted(trino, "stock")));
  }
}
