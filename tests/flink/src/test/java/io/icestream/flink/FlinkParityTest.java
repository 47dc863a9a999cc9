package io.icestream.flink;

import static org.junit.jupiter.api.parallel.ExecutionMode.CONCURRENT;

import io.icestream.harness.Parity;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.parallel.Execution;

/** Each scenario at its middle boundary. Flink is slow to plan, and other suites try them all. */
class FlinkParityTest {
  @TestFactory
  @Execution(CONCURRENT)
  Stream<DynamicTest> parity() {
    return Parity.forEachScenario(
        cases ->
            Parity.checkRows(
                FlinkBatch.shared(), "live", List.of(cases.get((cases.size() - 1) / 2))));
  }
}
