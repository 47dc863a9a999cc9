package io.icestream;

import io.trino.spi.block.LongArrayBlock;
import io.trino.spi.connector.ConnectorPageSource;
import io.trino.spi.connector.SourcePage;
import io.trino.spi.metrics.Metrics;
import java.io.IOException;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;

/** A scan's pages without their deleted rows, and without their last column, the row's position. */
final class SurvivingRows implements ConnectorPageSource {
  private final ConnectorPageSource all;
  private final Supplier<long[]> readDeleted;

  /** A bit for each row of the file. A split that a filter prunes never needs it. */
  private long[] deleted;

  SurvivingRows(ConnectorPageSource all, Supplier<long[]> readDeleted) {
    this.all = all;
    this.readDeleted = readDeleted;
  }

  @Override
  public SourcePage getNextSourcePage() {
    SourcePage page = all.getNextSourcePage();
    if (page == null) {
      return null;
    }
    if (deleted == null) {
      deleted = readDeleted.get();
    }
    int columns = page.getChannelCount() - 1;
    int[] kept = new int[page.getPositionCount()];
    int count = keep((LongArrayBlock) page.getBlock(columns), deleted, kept);
    return new SelectedPage(page, columns, kept, count);
  }

  /** A branch on each row would be mispredicted for every deleted one. */
  private static int keep(LongArrayBlock positions, long[] deleted, int[] kept) {
    int count = 0;
    for (int row = 0; row < kept.length; row++) {
      long position = positions.getLong(row);
      kept[count] = row;
      count += (int) (~deleted[(int) (position >>> 6)] >>> position) & 1;
    }
    return count;
  }

  @Override
  public long getCompletedBytes() {
    return all.getCompletedBytes();
  }

  @Override
  public OptionalLong getCompletedPositions() {
    return all.getCompletedPositions();
  }

  @Override
  public long getReadTimeNanos() {
    return all.getReadTimeNanos();
  }

  @Override
  public boolean isFinished() {
    return all.isFinished();
  }

  @Override
  public CompletableFuture<?> isBlocked() {
    return all.isBlocked();
  }

  @Override
  public Metrics getMetrics() {
    return all.getMetrics();
  }

  @Override
  public void close() throws IOException {
    all.close();
  }
}
