package io.icestream.harness;

import java.util.List;

/**
 * A theme of scenarios. The corpus finds every one under {@code io.icestream} whose name ends in
 * {@code Scenarios}.
 */
public interface Scenarios {
  List<Scenario> list();
}
