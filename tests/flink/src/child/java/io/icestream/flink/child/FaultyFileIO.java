package io.icestream.flink.child;

import java.io.File;
import org.apache.iceberg.io.OutputFile;
import org.apache.iceberg.io.ResolvingFileIO;

/**
 * Fails one commit each time the file that {@code fault-file} names is made, and removes the file.
 */
public final class FaultyFileIO extends ResolvingFileIO {
  private static final long serialVersionUID = 1L;

  @Override
  public OutputFile newOutputFile(String location) {
    if (location.contains("/snap-") && new File(properties().get("fault-file")).delete()) {
      throw new IllegalStateException("An injected fault");
    }
    return super.newOutputFile(location);
  }
}
