package io.icestream.harness;

import java.util.List;

/** A query engine. */
public interface Engine {
  /**
   * Runs one statement, and gives its rows as {@link io.icestream.harness.child.Canonical} text. A
   * failure is thrown with the engine's messages in its own.
   */
  List<String> query(String sql);
}
