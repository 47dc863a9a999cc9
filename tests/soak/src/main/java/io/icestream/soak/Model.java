package io.icestream.soak;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeSet;

/** Every change that went to one Kafka partition, and so its rows at any offset. */
final class Model {
  /** A row's values after its id. No two changes have the same. */
  record Row(long version, String note) {}

  private record Change(long id, Row rowOrNull) {}

  private final List<Change> changes = new ArrayList<>();

  /** Gives the offset that the change must get. */
  synchronized int add(long id, Row rowOrNull) {
    changes.add(new Change(id, rowOrNull));
    return changes.size() - 1;
  }

  synchronized int size() {
    return changes.size();
  }

  /** What is wrong with the rows, unless they are those at one of the cuts from first to last. */
  synchronized Optional<String> fault(Map<Long, Row> rows, int first, int last) {
    Map<Long, Row> expected = new HashMap<>();
    changes.subList(0, first).forEach(change -> apply(change, expected));
    for (int cut = first; !expected.equals(rows); cut++) {
      if (cut == last) {
        return Optional.of("at offset " + cut + ", " + differences(expected, rows));
      }
      apply(changes.get(cut), expected);
    }
    return Optional.empty();
  }

  private static void apply(Change change, Map<Long, Row> rows) {
    rows.compute(change.id, (id, before) -> change.rowOrNull);
  }

  private static List<String> differences(Map<Long, Row> expected, Map<Long, Row> rows) {
    var ids = new TreeSet<>(expected.keySet());
    ids.addAll(rows.keySet());
    return ids.stream()
        .filter(id -> !Objects.equals(expected.get(id), rows.get(id)))
        .limit(5)
        .map(id -> "id %d is %s, not %s".formatted(id, rows.get(id), expected.get(id)))
        .toList();
  }
}
