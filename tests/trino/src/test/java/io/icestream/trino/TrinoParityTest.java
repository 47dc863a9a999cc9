package io.icestream.trino;

import io.icestream.harness.Parity;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

/** The worker has planned nothing, so it must remake every virtual file from its path. */
class TrinoParityTest {
  @TestFactory
  Stream<DynamicTest> parity() {
    // The server starts while the corpus is built.
    Trino.shared();
    return TrinoParity.forEachScenario(
        cases -> {
          cases.forEach(each -> Catalogs.TABLES.register(each.table()));
          Parity.checkRows(Catalogs.trino(), "live", cases);
        });
  }
}
