package io.icestream.spark;

import io.icestream.harness.Parity;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;

/** The corpus in Spark. */
interface SparkParity extends SparkVersion {
  /** These have each kind of virtual file, in partitioned tables and others. */
  String SAMPLE =
      "append_v1|upsert_debezium_v2|changelog_v3|tombstones|upsert_in_buckets|move_changelog"
          + "|partition_by_identity|upgraded_to_v3|all_kinds_of_delete_v2|orc_in_the_way|bad_value";

  @TestFactory
  default Stream<DynamicTest> rows() {
    return rows("live");
  }

  @TestFactory
  default Stream<DynamicTest> counts() {
    Spark spark = spark();
    return sample(Parity.forEachScenario(cases -> Parity.checkCounts(spark, "live", cases)));
  }

  @TestFactory
  default Stream<DynamicTest> rowsWithPositionDeletes() {
    return sample(rows(liveCatalog("positions", "icestream.delete-format", "position")));
  }

  @TestFactory
  default Stream<DynamicTest> rowsPastTheBudget() {
    return sample(rows(liveCatalog("unresolved", "icestream.max-resolve-rows", "0")));
  }

  default Stream<DynamicTest> rows(String catalog) {
    Spark spark = spark();
    return Parity.forEachScenario(
        cases -> {
          Parity.assumeNoColumnOf(Spark.MISSING_TYPES, cases);
          Parity.checkRows(spark, catalog, cases);
        });
  }

  static Stream<DynamicTest> sample(Stream<DynamicTest> tests) {
    return tests.filter(test -> test.getDisplayName().matches(SAMPLE));
  }
}
