package io.icestream.bench;

import java.time.LocalDateTime;
import java.time.format.DateTimeFormatter;
import java.util.List;
import java.util.SplittableRandom;
import java.util.UUID;

/** One version of one row. All its values follow from those two numbers. */
record Order(int id, int version) {
  static final String COLUMNS =
      "id %s not null, region string, amount long, quantity int, updated timestamp,"
          + " note string";
  static final List<String> REGIONS =
      List.of("africa", "asia", "europe", "india", "latam", "nordics", "oceania", "usa");

  private static final LocalDateTime START = LocalDateTime.of(2025, 1, 1, 0, 0);
  private static final DateTimeFormatter SQL = DateTimeFormatter.ofPattern("uuuu-MM-dd HH:mm:ss");

  Object key(boolean asText) {
    SplittableRandom random = new SplittableRandom(id);
    return asText ? new UUID(random.nextLong(), random.nextLong()).toString() : (Object) (long) id;
  }

  int region() {
    return (int) (bits() & 7);
  }

  long cents() {
    return (bits() >>> 3) % 100_000;
  }

  /** In the order of the columns. */
  Object[] values(boolean textKey) {
    long bits = bits();
    return new Object[] {
      key(textKey),
      REGIONS.get(region()),
      cents(),
      (int) (bits >>> 20 & 15),
      START.plusSeconds(bits >>> 40),
      "order of customer " + (bits >>> 24 & 0xfffff)
    };
  }

  String json(boolean textKey) {
    Object[] values = values(textKey);
    return "{\"id\":"
        + (textKey ? "\"" + values[0] + "\"" : values[0])
        + ",\"region\":\""
        + values[1]
        + "\",\"amount\":"
        + values[2]
        + ",\"quantity\":"
        + values[3]
        + ",\"updated\":\""
        + SQL.format((LocalDateTime) values[4])
        + "\",\"note\":\""
        + values[5]
        + "\"}";
  }

  private long bits() {
    return new SplittableRandom((long) version << 32 | id).nextLong();
  }
}
