package io.icestream.harness;

import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import java.util.function.Supplier;

/** A value made once, on first use. A failure to make it is kept too, so it is not paid twice. */
public final class Lazy<T> implements Supplier<T> {
  private final FutureTask<T> value;

  public Lazy(Callable<T> maker) {
    value = new FutureTask<>(maker);
  }

  @Override
  public T get() {
    value.run();
    return Unchecked.get(value::get);
  }
}
