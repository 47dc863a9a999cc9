package io.icestream.bench;

import java.util.Collections;
import java.util.Locale;
import java.util.Map;

/** A bar chart, as SVG, of query times relative to the compacted table's. */
final class Chart {
  private static final int ROW = 30;
  private static final int LABELS = 330;
  private static final int BARS = 380;

  private Chart() {}

  static String of(Map<String, Double> ratios) {
    double longest = Collections.max(ratios.values());
    StringBuilder svg = new StringBuilder();
    int y = 44;
    for (Map.Entry<String, Double> bar : ratios.entrySet()) {
      double width = BARS * bar.getValue() / longest;
      String colour = bar.getKey().startsWith("IceStream") ? "#1f78b4" : "#999999";
      svg.append(
          String.format(
              Locale.ROOT,
              """
              <text x="%d" y="%d" text-anchor="end">%s</text>
              <rect x="%d" y="%d" width="%.1f" height="20" fill="%s"/>
              <text x="%.1f" y="%2$d">%.2f x</text>
              """,
              LABELS - 10,
              y + 15,
              bar.getKey(),
              LABELS,
              y,
              width,
              colour,
              LABELS + width + 6,
              bar.getValue()));
      y += ROW;
    }
    return """
        <svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">
        <rect width="100%%" height="100%%" fill="white"/>
        <text x="10" y="24" font-weight="bold">Time of a grouped scan of 10M rows, relative to the compacted table</text>
        %s</svg>
        """
        .formatted(LABELS + BARS + 70, y + 6, svg);
  }
}
