package io.icestream.library;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpsConfigurator;
import com.sun.net.httpserver.HttpsServer;
import io.icestream.harness.Certificates;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.time.Instant;
import java.util.Base64;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;

/** Gives the client {@code icestream} unsigned tokens for the user {@code reader}, over HTTPS. */
final class TokenEndpoint implements AutoCloseable {
  /** The form of each request. */
  final List<String> requests = new CopyOnWriteArrayList<>();

  volatile String secret = "client-sesame";
  volatile String subject = "reader";
  volatile long lifeSeconds = 3600;
  volatile boolean down;
  volatile Instant lastExpiry;
  volatile String lastToken;

  private final HttpsServer server = HttpsServer.create(new InetSocketAddress("127.0.0.1", 0), 0);

  TokenEndpoint(Certificates certificates) throws Exception {
    var keys = KeyManagerFactory.getInstance(KeyManagerFactory.getDefaultAlgorithm());
    keys.init(certificates.load("broker.p12"), Certificates.PASSWORD.toCharArray());
    SSLContext tls = SSLContext.getInstance("TLS");
    tls.init(keys.getKeyManagers(), null, null);
    server.setHttpsConfigurator(new HttpsConfigurator(tls));
    server.createContext("/token", this::answer);
    server.start();
  }

  String url() {
    return "https://127.0.0.1:" + server.getAddress().getPort() + "/token";
  }

  private void answer(HttpExchange exchange) throws IOException {
    requests.add(new String(exchange.getRequestBody().readAllBytes(), UTF_8));
    String expected = Base64.getEncoder().encodeToString(("icestream:" + secret).getBytes(UTF_8));
    if (down) {
      send(exchange, 503, "");
    } else if (!("Basic " + expected)
        .equals(exchange.getRequestHeaders().getFirst("Authorization"))) {
      send(exchange, 401, "{'error':'invalid_client','error_description':'not hunter2'}");
    } else {
      lastExpiry = Instant.ofEpochSecond(Instant.now().getEpochSecond() + lifeSeconds);
      String claims = "{'sub':'%s','exp':%d}".formatted(subject, lastExpiry.getEpochSecond());
      lastToken = encode("{'alg':'none'}") + "." + encode(claims) + ".";
      send(
          exchange, 200, "{'access_token':'%s','expires_in':%d}".formatted(lastToken, lifeSeconds));
    }
  }

  private static String encode(String json) {
    return Base64.getUrlEncoder().withoutPadding().encodeToString(bytes(json));
  }

  private static void send(HttpExchange exchange, int status, String json) throws IOException {
    try (exchange) {
      exchange.sendResponseHeaders(status, 0);
      exchange.getResponseBody().write(bytes(json));
    }
  }

  private static byte[] bytes(String json) {
    return json.replace('\'', '"').getBytes(UTF_8);
  }

  @Override
  public void close() {
    server.stop(0);
  }
}
