package io.icestream.harness;

import java.util.concurrent.Callable;

/** Runs code whose checked exceptions can only fail the test. */
public final class Unchecked {
  /** A step with no result. */
  public interface Action {
    void run() throws Exception;
  }

  private Unchecked() {}

  public static <T> T get(Callable<T> step) {
    try {
      return step.call();
    } catch (RuntimeException e) {
      throw e;
    } catch (Exception e) {
      throw new IllegalStateException(e);
    }
  }

  public static void run(Action step) {
    get(
        () -> {
          step.run();
          return null;
        });
  }
}
