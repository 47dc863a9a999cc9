package io.icestream.library.child;

import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.SerializableTable;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.util.SerializationUtil;

/**
 * A driver and a worker, as two runs. With a file, a table and catalog properties, it saves the
 * table there as an engine ships it. With the file alone, it reads that table's data files.
 */
public final class SerializeMain {
  private SerializeMain() {}

  public static void main(String[] args) throws Exception {
    Path file = Path.of(args[0]);
    if (args.length > 1) {
      Map<String, String> properties = new HashMap<>();
      for (int i = 2; i < args.length; i += 2) {
        properties.put(args[i], args[i + 1]);
      }
      Table live =
          CatalogUtil.buildIcebergCatalog("live", properties, new Configuration())
              .loadTable(TableIdentifier.parse(args[1]));
      Files.write(file, SerializationUtil.serializeToBytes(SerializableTable.copyOf(live)));
      return;
    }
    Table shipped = SerializationUtil.deserializeFromBytes(Files.readAllBytes(file));
    try (var tasks = shipped.newScan().planFiles()) {
      for (var task : tasks) {
        try (InputStream in = shipped.io().newInputFile(task.file().location()).newStream()) {
          boolean whole = in.readAllBytes().length == task.file().fileSizeInBytes();
          System.out.println("rows: " + task.file().recordCount() + ", whole: " + whole);
        }
      }
    }
  }
}
