package io.icestream.library.child;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.iceberg.io.FileIO;

/** Writes the digest of each path in a list, making every file with an empty cache. */
public final class RebuildMain {
  private RebuildMain() {}

  public static void main(String[] args) throws Exception {
    List<String> digests = new ArrayList<>();
    try (JobLoader loader = new JobLoader();
        FileIO io = loader.newFileIO()) {
      for (String path : Files.readAllLines(Path.of(args[0]))) {
        loader.callNative("reset");
        digests.add(VirtualFiles.digest(io, path));
      }
    }
    Files.write(Path.of(args[1]), digests);
  }
}
