package io.icestream.harness.child;

import static java.util.stream.Collectors.joining;

import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.time.OffsetDateTime;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.function.UnaryOperator;

/**
 * Rows as text that is the same for every engine, such as {@code 1, 'a', null, (2, [3.5]), {'k':
 * x'ff'}}. A struct is an {@code Object[]}, and times are those of {@code java.time}.
 */
public final class Canonical {
  private final UnaryOperator<Object> toPlainJava;

  /** The function is given every value, nested ones too, and unwraps the engine's own classes. */
  public Canonical(UnaryOperator<Object> toPlainJava) {
    this.toPlainJava = toPlainJava;
  }

  public String row(Object row) {
    return joined(Arrays.asList((Object[]) toPlainJava.apply(row)));
  }

  private String joined(List<?> values) {
    return values.stream().map(this::value).collect(joining(", "));
  }

  private String value(Object engineValue) {
    Object value = engineValue == null ? null : toPlainJava.apply(engineValue);
    if (value instanceof Object[] struct) {
      return "(" + joined(Arrays.asList(struct)) + ")";
    } else if (value instanceof List<?> list) {
      return "[" + joined(list) + "]";
    } else if (value instanceof Map<?, ?> map) {
      return map.entrySet().stream()
          .map(entry -> value(entry.getKey()) + ": " + value(entry.getValue()))
          .sorted()
          .collect(joining(", ", "{", "}"));
    } else if (value instanceof CharSequence || value instanceof UUID) {
      return "'" + value.toString().replace("'", "''") + "'";
    } else if (value instanceof ByteBuffer buffer) {
      byte[] bytes = new byte[buffer.remaining()];
      buffer.duplicate().get(bytes);
      return value(bytes);
    } else if (value instanceof byte[] bytes) {
      return "x'" + HexFormat.of().formatHex(bytes) + "'";
    } else if (value instanceof BigDecimal decimal) {
      return decimal.toPlainString();
    } else if (value instanceof OffsetDateTime time) {
      return time.toInstant().toString();
    }
    return String.valueOf(value);
  }
}
