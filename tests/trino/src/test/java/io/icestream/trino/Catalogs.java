package io.icestream.trino;

import io.icestream.harness.Lazy;

/** The catalogs {@code live} and {@code stock} of the shared server, on the same tables. */
final class Catalogs {
  static final JdbcTables TABLES = new JdbcTables();

  private static final Lazy<Trino> TRINO = new Lazy<>(() -> addTo(Trino.shared()));

  private Catalogs() {}

  static Trino trino() {
    return TRINO.get();
  }

  static Trino addTo(Trino trino) {
    trino.createCatalog("live", "icestream", TABLES.liveProperties());
    trino.createCatalog("stock", "iceberg", TABLES.stockProperties());
    return trino;
  }
}
