package io.icestream.harness;

import static java.util.stream.Collectors.joining;

import java.util.Map;
import java.util.TreeMap;

/** For each partition of some topics, the next offset to read. */
public record Position(Map<String, Map<Integer, Long>> offsets) {
  public static final Position NOWHERE = new Position(Map.of());

  /** This position, with one partition at another offset. */
  public Position with(String topic, int partition, long offset) {
    Map<Integer, Long> partitions = new TreeMap<>(offsets.getOrDefault(topic, Map.of()));
    partitions.put(partition, offset);
    Map<String, Map<Integer, Long>> topics = new TreeMap<>(offsets);
    topics.put(topic, partitions);
    return new Position(topics);
  }

  /** The form that stamps and start offsets have. */
  public String toJson() {
    return offsets.keySet().stream()
        .map(topic -> "\"%s\":{%s}".formatted(topic, list(topic, "\"%d\":%d", ",")))
        .collect(joining(",", "{", "}"));
  }

  /** The form of Flink's {@code specific-offsets}. */
  String toFlink(String topic) {
    return list(topic, "partition:%d,offset:%d", ";");
  }

  private String list(String topic, String format, String separator) {
    return offsets.get(topic).entrySet().stream()
        .map(partition -> format.formatted(partition.getKey(), partition.getValue()))
        .collect(joining(separator));
  }
}
