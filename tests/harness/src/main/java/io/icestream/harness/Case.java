package io.icestream.harness;

import java.util.List;
import org.apache.iceberg.Table;

/**
 * A scenario at one commit boundary: a table of the warehouse that tests only read.
 *
 * @param table the table as an ordinary catalog shows it
 * @param rows what a live read must give, as sorted canonical text
 * @param errorTexts if there are any, a live read must fail with a message that has them all
 */
public record Case(Table table, List<String> rows, List<String> errorTexts) {
  public String name() {
    return Warehouse.nameOf(table);
  }

  public boolean mustFail() {
    return !errorTexts.isEmpty();
  }
}
