package io.icestream;

import io.trino.spi.Page;
import io.trino.spi.block.Block;
import io.trino.spi.block.DictionaryBlock;
import io.trino.spi.block.IntArrayBlock;
import io.trino.spi.block.LongArrayBlock;
import io.trino.spi.connector.SourcePage;
import java.util.Arrays;
import java.util.Objects;
import java.util.function.ObjLongConsumer;
import java.util.stream.IntStream;

/** Some rows of a page's first columns. As in the page, a column is read only when asked for. */
final class SelectedPage implements SourcePage {
  private final SourcePage page;
  private final Block[] blocks;
  private int[] rows;
  private int count;

  SelectedPage(SourcePage page, int columns, int[] rows, int count) {
    this.page = page;
    this.blocks = new Block[columns];
    this.rows = rows;
    this.count = count;
  }

  @Override
  public int getPositionCount() {
    return count;
  }

  @Override
  public int getChannelCount() {
    return blocks.length;
  }

  @Override
  public Block getBlock(int channel) {
    if (blocks[channel] == null) {
      blocks[channel] = select(page.getBlock(channel));
    }
    return blocks[channel];
  }

  @Override
  public Page getPage() {
    return getColumns(IntStream.range(0, blocks.length).toArray());
  }

  @Override
  public void selectPositions(int[] positions, int offset, int size) {
    int[] selected = new int[size];
    for (int at = 0; at < size; at++) {
      selected[at] = rows[Objects.checkIndex(positions[offset + at], count)];
    }
    rows = selected;
    count = size;
    Arrays.fill(blocks, null);
  }

  @Override
  public long getSizeInBytes() {
    return page.getSizeInBytes();
  }

  /** The copies of its blocks are at most as large again. */
  @Override
  public long getRetainedSizeInBytes() {
    return 2 * page.getRetainedSizeInBytes();
  }

  @Override
  public void retainedBytesForEachPart(ObjLongConsumer<Object> consumer) {
    page.retainedBytesForEachPart(consumer);
    consumer.accept(this, page.getRetainedSizeInBytes());
  }

  /** Numbers are cheaper to copy than to reach through a dictionary in every operator. */
  private Block select(Block block) {
    if (block instanceof LongArrayBlock || block instanceof IntArrayBlock) {
      return block.copyPositions(rows, 0, count);
    }
    if (block instanceof DictionaryBlock coded) {
      // Its own getPositions would also count the distinct ids.
      int[] all = coded.getRawIds();
      int first = coded.getRawIdsOffset();
      int[] ids = new int[count];
      for (int at = 0; at < count; at++) {
        ids[at] = all[first + rows[at]];
      }
      return DictionaryBlock.create(count, coded.getDictionary(), ids);
    }
    return block.getPositions(rows, 0, count);
  }
}
