package io.icestream.library.child;

import java.io.IOException;
import java.io.InputStream;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;
import java.util.Set;
import java.util.TreeSet;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.HasTableOperations;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.Table;
import org.apache.iceberg.io.FileIO;

/** The virtual files behind a live table. */
public final class VirtualFiles {
  private VirtualFiles() {}

  /** Plans a scan, and gives every virtual path that it takes. */
  public static Set<String> of(Table live) throws IOException {
    Set<String> paths = new TreeSet<>();
    paths.add(((HasTableOperations) live).operations().current().metadataFileLocation());
    Snapshot head = live.currentSnapshot();
    if (head != null) {
      paths.add(head.manifestListLocation());
      head.allManifests(live.io()).forEach(manifest -> paths.add(manifest.path()));
    }
    try (var tasks = live.newScan().planFiles()) {
      for (FileScanTask task : tasks) {
        paths.add(task.file().location());
        task.deletes().forEach(deletes -> paths.add(deletes.location()));
      }
    }
    paths.removeIf(path -> !path.contains("/_icestream/"));
    return paths;
  }

  /** The word after the version in the file's name. */
  public static String kind(String path) {
    return path.substring(path.lastIndexOf('/')).split("-")[1];
  }

  public static String digest(FileIO io, String path) throws IOException, NoSuchAlgorithmException {
    try (InputStream in = io.newInputFile(path).newStream()) {
      return HexFormat.of()
          .formatHex(MessageDigest.getInstance("SHA-256").digest(in.readAllBytes()));
    }
  }
}
