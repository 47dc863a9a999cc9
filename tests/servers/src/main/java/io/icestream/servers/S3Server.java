package io.icestream.servers;

import io.icestream.harness.ChildProcess;
import io.icestream.harness.Lazy;
import io.icestream.harness.Unchecked;
import io.icestream.harness.Workspace;
import java.io.IOException;
import java.net.HttpURLConnection;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;

/**
 * MinIO on loopback, with one bucket. Give every client the endpoint, the region and both keys: one
 * that lacks any of them looks for a cloud's metadata service.
 */
public final class S3Server implements AutoCloseable {
  public static final String BUCKET = "lake";
  public static final String REGION = "us-east-1";
  public static final String ACCESS_KEY = "icestream";
  public static final String SECRET_KEY = "only-for-these-tests";

  private static final Lazy<S3Server> SHARED = new Lazy<>(S3Server::new);

  private final String address = "127.0.0.1:" + Workspace.freePort();
  private final ChildProcess process;

  public S3Server() {
    Path folder = Workspace.newFolder("s3");
    Unchecked.run(() -> Files.createDirectories(folder.resolve("data").resolve(BUCKET)));
    Map<String, String> environment =
        Map.of(
            "MINIO_ROOT_USER",
            ACCESS_KEY,
            "MINIO_ROOT_PASSWORD",
            SECRET_KEY,
            "MINIO_SITE_REGION",
            REGION,
            "MINIO_BROWSER",
            "off",
            "MINIO_UPDATE",
            "off",
            "MINIO_CALLHOME_ENABLE",
            "off",
            "HOME",
            folder.toString());
    String minio = Workspace.tool("minio", "minio-server").toString();
    process =
        new ChildProcess(
            folder, environment, List.of(minio, "server", "--quiet", "--address", address, "data"));
    process.await("MinIO is ready", this::isReady);
  }

  /** The server that all suites of a run use. */
  public static S3Server shared() {
    return SHARED.get();
  }

  public String endpoint() {
    return "http://" + address;
  }

  /** An {@code s3://} folder that nothing else uses. */
  public String newFolder(String name) {
    return "s3://" + BUCKET + "/" + Workspace.unique(name);
  }

  /** What Iceberg's S3FileIO needs. */
  public Map<String, String> icebergProperties() {
    return Map.of(
        "s3.endpoint", endpoint(),
        "s3.path-style-access", "true",
        "s3.access-key-id", ACCESS_KEY,
        "s3.secret-access-key", SECRET_KEY,
        "client.region", REGION);
  }

  private boolean isReady() {
    try {
      URI health = URI.create(endpoint() + "/minio/health/cluster");
      return ((HttpURLConnection) health.toURL().openConnection()).getResponseCode() == 200;
    } catch (IOException notYet) {
      return false;
    }
  }

  @Override
  public void close() {
    process.close();
  }
}
