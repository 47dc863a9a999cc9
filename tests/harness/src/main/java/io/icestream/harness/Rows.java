package io.icestream.harness;

import io.icestream.harness.child.Canonical;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.types.Type.TypeID;
import org.apache.iceberg.util.ByteBuffers;

/** Reads tables with Iceberg's own Java reader. */
public final class Rows {
  private static final Canonical CANONICAL = new Canonical(Rows::toPlainJava);

  private Rows() {}

  /** The table's rows as canonical text, sorted. */
  public static List<String> of(Table table) {
    return text(records(table, Expressions.alwaysTrue()));
  }

  public static List<String> text(List<Record> records) {
    return records.stream().map(CANONICAL::row).sorted().toList();
  }

  public static List<Record> records(Table table, Expression filter) {
    // The reader leaves the columns that it needed for deletes after the table's own.
    return all(IcebergGenerics.read(table).where(filter).build()).stream()
        .map(wide -> narrowed(wide, table.schema()))
        .toList();
  }

  private static Record narrowed(Record wide, Schema schema) {
    Record record = GenericRecord.create(schema);
    for (int column = 0; column < record.size(); column++) {
      // It also gives a fixed value as a buffer, not an array, if the partition supplies it.
      boolean fixed = schema.columns().get(column).type().typeId() == TypeID.FIXED;
      Object value = wide.get(column);
      record.set(
          column, fixed && value instanceof ByteBuffer b ? ByteBuffers.toByteArray(b) : value);
    }
    return record;
  }

  /** Reads to the end, and closes. */
  public static <T> List<T> all(CloseableIterable<T> items) {
    List<T> list = new ArrayList<>();
    Unchecked.run(
        () -> {
          try (items) {
            items.forEach(list::add);
          }
        });
    return list;
  }

  private static Object toPlainJava(Object value) {
    if (value instanceof Record record) {
      Object[] fields = new Object[record.size()];
      Arrays.setAll(fields, record::get);
      return fields;
    }
    return value;
  }
}
