package io.icestream.bench;

import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Pattern;

/** The {@code name=value} numbers in a child's answer. */
final class Figures {
  private static final Pattern FIGURE = Pattern.compile("([\\w.-]+)=(-?\\d+)");

  private final Map<String, Long> values = new HashMap<>();

  Figures(String text) {
    FIGURE
        .matcher(text)
        .results()
        .forEach(at -> values.put(at.group(1), Long.valueOf(at.group(2))));
  }

  long get(String name) {
    return Objects.requireNonNull(values.get(name), () -> name + " is not among " + values);
  }

  double millis() {
    return get("nanos") / 1e6;
  }

  double megabytes(String name) {
    return get(name) / 1e6;
  }
}
