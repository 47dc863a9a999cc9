package io.icestream.stores;

import io.icestream.harness.ChildProcess;
import io.icestream.harness.Lazy;
import io.icestream.harness.Workspace;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;

/** A real Postgres or Dolt on loopback. */
public final class StoreServer implements AutoCloseable {
  /** The servers that all suites of a run use. */
  public static final Lazy<StoreServer> LEDGER = new Lazy<>(StoreServer::postgres);

  public static final Lazy<StoreServer> INDEX = new Lazy<>(StoreServer::dolt);

  private final ChildProcess process;
  private final String url;

  private StoreServer(String kind, String urlFormat) {
    int port = Workspace.freePort();
    Path folder = Workspace.newFolder(kind);
    String script = Workspace.repository("tests/stores/serve.sh").toString();
    String certificate = folder.resolve("certificate.pem").toString();
    process = new ChildProcess(folder, Map.of(), List.of(script, kind, "" + port, certificate));
    process.awaitPort(port);
    url = urlFormat.formatted(port);
  }

  private static StoreServer postgres() {
    var server = new StoreServer("postgres", "postgres://postgres:s3cret@127.0.0.1:%d/postgres");
    server.process.await("it is ready", () -> server.process.log().contains("ready to accept"));
    return server;
  }

  /** A Dolt of the caller's own. */
  public static StoreServer dolt() {
    return new StoreServer("dolt", "mysql://root@127.0.0.1:%d");
  }

  /** With the superuser's name and password. */
  public String url() {
    return url;
  }

  @Override
  public void close() {
    process.close();
  }
}
