package io.icestream;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.iceberg.Files;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.io.OutputFile;
import org.apache.iceberg.io.StorageCredential;
import org.apache.iceberg.io.SupportsStorageCredentials;

/** A delegate for local files that tells what it was given, and fails where a test wants it to. */
public final class RecordingFileIO implements FileIO, SupportsStorageCredentials {
  private static final long serialVersionUID = 1L;

  static final Map<String, RuntimeException> FAILURES = new ConcurrentHashMap<>();
  static final List<String> OPENED = new CopyOnWriteArrayList<>();
  static volatile RecordingFileIO lastUsed;

  private HashMap<String, String> properties;
  private ArrayList<StorageCredential> credentials = new ArrayList<>();

  public RecordingFileIO() {}

  @Override
  public void initialize(Map<String, String> given) {
    properties = new HashMap<>(given);
  }

  @Override
  public Map<String, String> properties() {
    return properties;
  }

  @Override
  public InputFile newInputFile(String path) {
    lastUsed = this;
    OPENED.add(path);
    if (FAILURES.containsKey(path)) {
      throw FAILURES.get(path);
    }
    return Files.localInput(path);
  }

  @Override
  public OutputFile newOutputFile(String path) {
    return Files.localOutput(path);
  }

  @Override
  public void deleteFile(String path) {
    if (!new java.io.File(path).delete()) {
      throw new IllegalStateException("Cannot delete " + path);
    }
  }

  @Override
  public void setCredentials(List<StorageCredential> given) {
    credentials = new ArrayList<>(given);
  }

  @Override
  public List<StorageCredential> credentials() {
    return credentials;
  }
}
