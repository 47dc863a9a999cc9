package io.icestream.scenarios;

import static io.icestream.harness.Message.create;
import static io.icestream.harness.Message.update;
import static io.icestream.scenarios.WriteModeScenarios.COLUMNS;
import static io.icestream.scenarios.WriteModeScenarios.row;
import static org.assertj.core.api.Assertions.assertThat;

import io.icestream.harness.Rows;
import io.icestream.harness.Scenario;
import io.icestream.harness.Staging;
import org.apache.iceberg.Table;
import org.junit.jupiter.api.Test;

/** Every parity test trusts the sink to commit exactly the chosen range. */
class OracleTest {
  @Test
  void commitsTheHistoryAndLeavesTheRestInTheTopic() {
    Scenario scenario =
        new Scenario("oracle", COLUMNS)
            .changelog("id")
            .send(create(row(1, "a")), create(row(2, "b")).toPartition(1))
            .commit()
            .send(update(row(1, "a"), row(1, "c")))
            .commit()
            .send(create(row(3, "d")));

    Table table = new Staging(scenario).table();

    assertThat(Rows.of(table)).containsExactly("1, 'c', 0, 1", "2, 'b', 1, 0");
    assertThat(table.snapshots())
        .hasSize(2)
        .allSatisfy(snapshot -> assertThat(snapshot.summary()).containsKey("flink.job-id"));
    assertThat(table.currentSnapshot().summary()).containsEntry("total-equality-deletes", "1");
  }
}
