package io.icestream.bench;

/**
 * How a benchmark's table is written: a first load, then commits of random upserts.
 *
 * @param buckets the number of partitions, or 0 for none
 * @param textKey whether the key is 36 characters of text rather than a long
 */
public record Shape(int rows, int commits, int upserts, int buckets, boolean textKey) {
  public static final Shape HEADLINE = of(10_000_000, 100, 10_000);

  /** An unpartitioned first load has this many files. */
  static final int FILES = 10;

  public static Shape of(int rows, int commits, int upserts) {
    return new Shape(rows, commits, upserts, 0, false);
  }

  public Shape inBuckets(int count) {
    return new Shape(rows, commits, upserts, count, textKey);
  }

  public Shape withTextKey() {
    return new Shape(rows, commits, upserts, buckets, true);
  }

  String name() {
    return "orders_%d_%dx%d_%d_%s"
        .formatted(rows, commits, upserts, buckets, textKey ? "text" : "long");
  }
}
