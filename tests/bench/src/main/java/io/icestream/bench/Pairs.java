package io.icestream.bench;

import java.util.Arrays;
import java.util.function.DoubleSupplier;
import java.util.stream.IntStream;

/** Two things timed in turns, so that both meet the same machine. Times are in milliseconds. */
public record Pairs(double[] subject, double[] baseline) {
  /** Each supplier does its own preparation, and gives the time of the part that counts. */
  public static Pairs of(int count, DoubleSupplier subject, DoubleSupplier baseline) {
    Pairs pairs = new Pairs(new double[count], new double[count]);
    for (int at = 0; at < count; at++) {
      // Neither always runs in the other's wake.
      boolean subjectFirst = at % 2 == 0;
      double first = (subjectFirst ? subject : baseline).getAsDouble();
      double second = (subjectFirst ? baseline : subject).getAsDouble();
      pairs.subject[at] = subjectFirst ? first : second;
      pairs.baseline[at] = subjectFirst ? second : first;
    }
    return pairs;
  }

  public static double time(Runnable action) {
    long start = System.nanoTime();
    action.run();
    return (System.nanoTime() - start) / 1e6;
  }

  public static double median(double... values) {
    double[] sorted = Arrays.stream(values).sorted().toArray();
    return (sorted[(sorted.length - 1) / 2] + sorted[sorted.length / 2]) / 2;
  }

  public double ratio() {
    return median(
        IntStream.range(0, subject.length).mapToDouble(at -> subject[at] / baseline[at]).toArray());
  }

  public double difference() {
    return median(
        IntStream.range(0, subject.length).mapToDouble(at -> subject[at] - baseline[at]).toArray());
  }

  @Override
  public String toString() {
    return "%.1f ms against %.1f ms, %d pairs"
        .formatted(median(subject), median(baseline), subject.length);
  }
}
