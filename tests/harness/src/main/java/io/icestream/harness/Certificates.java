package io.icestream.harness;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.List;
import java.util.Map;

/**
 * An authority, and what it has issued: to the broker, for 127.0.0.1, and through an intermediate
 * to the user {@code reader}. The authority {@code stranger} has issued only its own certificate.
 */
public final class Certificates {
  public static final String PASSWORD = "store-sesame";

  private static final String SCRIPT =
      """
      issue() {
        name=$1; shift
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
          -subj "/CN=$name" -keyout "$name.key" -out "$name.pem" "$@"
      }
      leaf=basicConstraints=CA:false
      issue authority
      issue stranger
      issue intermediate -CA authority.pem -CAkey authority.key
      issue broker -CA authority.pem -CAkey authority.key -addext $leaf -addext subjectAltName=IP:127.0.0.1
      issue elsewhere -CA authority.pem -CAkey authority.key -addext $leaf -addext subjectAltName=DNS:a.invalid
      issue reader -CA intermediate.pem -CAkey intermediate.key -addext $leaf
      cat reader.pem intermediate.pem >chain.pem
      cat stranger.pem authority.pem >authorities.pem
      openssl pkcs8 -topk8 -in reader.key -passout env:PASSWORD -out encrypted.key
      cat encrypted.key intermediate.pem reader.pem >keystore.pem
      cp chain.pem reader.pem
      for name in broker elsewhere reader stranger; do
        openssl pkcs12 -export -name key -in $name.pem -inkey $name.key -passout env:PASSWORD -out $name.p12
      done
      openssl pkcs12 -export -legacy -in reader.pem -inkey reader.key -passout env:PASSWORD -out legacy.p12
      """;

  private final Path folder = Workspace.newFolder("certificates");

  public Certificates() {
    run(SCRIPT, Workspace.tool("openssl", "openssl").getParent());
  }

  /** Runs a shell script in the certificates' folder, with these programs first on its path. */
  public void run(String script, Path programs) {
    var environment = Map.of("PASSWORD", PASSWORD, "PATH", programs + ":" + System.getenv("PATH"));
    try (var shell = new ChildProcess(folder, environment, List.of("sh", "-ec", script))) {
      assertThat(shell.awaitExit()).as(shell::log).isZero();
    }
  }

  public String path(String name) {
    return folder.resolve(name).toString();
  }

  public String text(String name) {
    return Unchecked.get(() -> Files.readString(folder.resolve(name)));
  }

  public KeyStore load(String name) throws Exception {
    return KeyStore.getInstance(folder.resolve(name).toFile(), PASSWORD.toCharArray());
  }

  /** A file that Java writes, with both authorities. */
  public String trustStore(String type, String name) throws Exception {
    KeyStore store = empty(type);
    try (InputStream in = Files.newInputStream(folder.resolve("authorities.pem"))) {
      for (var authority : CertificateFactory.getInstance("X.509").generateCertificates(in)) {
        store.setCertificateEntry("authority-" + store.size(), authority);
      }
    }
    return save(store, name);
  }

  /** A file that Java writes, with the reader's key and chain. */
  public String keyStore(String type, String name) throws Exception {
    var protection = new KeyStore.PasswordProtection(PASSWORD.toCharArray());
    KeyStore store = empty(type);
    store.setEntry("reader", load("reader.p12").getEntry("key", protection), protection);
    return save(store, name);
  }

  private static KeyStore empty(String type) throws Exception {
    KeyStore store = KeyStore.getInstance(type);
    store.load(null, null);
    return store;
  }

  private String save(KeyStore store, String name) throws Exception {
    try (OutputStream out = Files.newOutputStream(folder.resolve(name))) {
      store.store(out, PASSWORD.toCharArray());
    }
    return path(name);
  }
}
