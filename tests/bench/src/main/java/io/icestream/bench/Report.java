package io.icestream.bench;

import io.icestream.harness.Unchecked;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;

/** A benchmark's figures, printed as they come and kept as a Markdown table in build/bench. */
public final class Report {
  private static final Path FOLDER = Path.of(System.getProperty("bench.reports"));
  private static final Pattern WANTED = Pattern.compile(System.getProperty("bench.cases"));

  private final String name;
  private final List<String> lines =
      new ArrayList<>(List.of("| Case | Figure | Target | Detail |", "|---|---|---|---|"));

  public Report(String name) {
    this.name = name;
  }

  /** Runs a group of cases, unless {@code -Pcases} leaves it out. */
  public void group(String group, Runnable cases) {
    if (WANTED.matcher(group).find()) {
      System.out.println("Running " + name + ": " + group);
      cases.run();
    }
  }

  public void ratio(String label, Pairs pairs, String baseline) {
    add(label, "%.2f x %s".formatted(pairs.ratio(), baseline), "", pairs.toString());
  }

  public void ratio(String label, Pairs pairs, String baseline, double target) {
    String figure = "%.2f x %s".formatted(pairs.ratio(), baseline);
    add(label, figure, verdict(pairs.ratio(), target, ""), pairs.toString());
  }

  public void extraTime(String label, Pairs pairs, String baseline, double targetMs) {
    String figure = "%+.1f ms over %s".formatted(pairs.difference(), baseline);
    add(label, figure, verdict(pairs.difference(), targetMs, " ms"), pairs.toString());
  }

  public void figure(String label, String figure, String detail) {
    add(label, figure, "", detail);
  }

  /** Keeps a further file beside the table. */
  public void attach(String fileName, String text) {
    Unchecked.run(() -> Files.writeString(Files.createDirectories(FOLDER).resolve(fileName), text));
  }

  private static String verdict(double figure, double target, String unit) {
    return target + unit + (figure <= target ? ", met" : ", MISSED");
  }

  private void add(String... cells) {
    lines.add("| " + String.join(" | ", cells) + " |");
    System.out.println(lines.get(lines.size() - 1));
    attach(name + ".md", String.join("\n", lines) + "\n");
  }
}
