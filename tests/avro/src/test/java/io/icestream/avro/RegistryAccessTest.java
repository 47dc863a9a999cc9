package io.icestream.avro;

import static io.icestream.avro.AvroTopic.ALL_ROWS;
import static io.icestream.harness.Certificates.PASSWORD;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.icestream.harness.Certificates;
import io.icestream.harness.child.Requests;
import io.icestream.servers.RegistryServer;
import java.io.File;
import java.security.KeyStore;
import java.util.Base64;
import java.util.stream.Stream;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;

/** Passwords and TLS for the schema registry. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class RegistryAccessTest {
  private static final String TRUST = "registry.ssl.truststore.location";
  private static final String KEYS = "registry.ssl.keystore.location";
  private static final String KEYS_PASSWORD = "registry.ssl.keystore.password";
  private static final String USER_INFO = "registry.basic.auth.user.info";

  private final Certificates certificates = new Certificates();
  private final String authority = certificates.path("authority.pem");

  @Test
  void basicAuthenticationInTheUrlOrInConfluentsSettings() {
    try (AvroTopic topic = new AvroTopic(new RegistryServer())) {
      topic.registry.demand("Basic " + base64("me:sesame@/é"));
      String url = topic.registry.url();
      String inUrl = url.replace("//", "//me:sesame%40%2F%C3%A9@");
      assertThat(topic.rows("registry.url", inUrl)).isEqualTo(ALL_ROWS);
      String source = "registry.basic.auth.credentials.source";
      assertThat(topic.rows(source, "USER_INFO", USER_INFO, "me:sesame@/é")).isEqualTo(ALL_ROWS);

      assertThat(refusal(topic)).contains("401", USER_INFO);
      assertThat(refusal(topic, USER_INFO, "me:sesame")).contains("401", url);
      assertThat(refusal(topic, "registry.url", url.replace("//", "//me:sesame@"))).contains("401");
      assertThat(refusal(topic, "registry.basic.auth.userinfo", "me:sesame")).contains(USER_INFO);
    }
  }

  @Test
  void aPrivateAuthority() throws Exception {
    try (AvroTopic topic = secure("broker.p12", false)) {
      assertThat(topic.rows(TRUST, authority)).isEqualTo(ALL_ROWS);
      String store = certificates.trustStore("PKCS12", "registry.p12");
      String pasted = "registry.schema.registry.ssl.truststore.";
      assertThat(topic.rows(pasted + "location", store, pasted + "password", PASSWORD))
          .isEqualTo(ALL_ROWS);

      assertThat(refusal(topic)).contains("certificate", "registry.ssl.truststore");
      assertThat(refusal(topic, TRUST, certificates.path("stranger.pem"))).contains("certificate");
      assertThat(refusal(topic, TRUST, certificates.trustStore("JKS", "registry.jks")))
          .contains(TRUST, "keytool");
    }
  }

  @Test
  void aCertificateForAnotherHost() throws Exception {
    try (AvroTopic topic = secure("elsewhere.p12", false)) {
      assertThat(refusal(topic, TRUST, authority)).contains("mismatch");
      String check = "registry.ssl.endpoint.identification.algorithm";
      assertThat(topic.rows(TRUST, authority, check, "")).isEqualTo(ALL_ROWS);
    }
  }

  @Test
  void aClientCertificate() throws Exception {
    try (AvroTopic topic = secure("broker.p12", true)) {
      String store = certificates.path("reader.p12");
      assertThat(topic.rows(TRUST, authority, KEYS, store, KEYS_PASSWORD, PASSWORD))
          .isEqualTo(ALL_ROWS);
      String pem = certificates.path("keystore.pem");
      assertThat(topic.rows(TRUST, authority, KEYS, pem, "registry.ssl.key.password", PASSWORD))
          .isEqualTo(ALL_ROWS);

      assertThat(failure(topic, TRUST, authority)).contains("registry.ssl.keystore");
      assertThat(topic.registry.requests()).hasSize(2);
    }
  }

  /** A mistake in the settings must not pass for an outage. */
  private static String refusal(AvroTopic topic, String... settings) {
    Stream<String> lenient = Stream.of("on-unavailable", "committed");
    return failure(topic, Stream.concat(Stream.of(settings), lenient).toArray(String[]::new));
  }

  private static String failure(AvroTopic topic, String... settings) {
    topic.skipBadRecords();
    Throwable failure = catchThrowable(() -> topic.rows(settings));
    assertThat(failure).as("the failure to read").isNotNull();
    assertThat(Requests.messages(failure)).doesNotContain("sesame", base64("me:sesame"));
    return Requests.messages(failure);
  }

  private AvroTopic secure(String keyStore, boolean demandsCertificate) throws Exception {
    KeyManagerFactory keys = KeyManagerFactory.getInstance("SunX509");
    keys.init(certificates.load(keyStore), PASSWORD.toCharArray());
    TrustManagerFactory trust = TrustManagerFactory.getInstance("PKIX");
    File authorities = new File(certificates.trustStore("PKCS12", "clients.p12"));
    trust.init(KeyStore.getInstance(authorities, PASSWORD.toCharArray()));
    SSLContext context = SSLContext.getInstance("TLS");
    context.init(keys.getKeyManagers(), trust.getTrustManagers(), null);
    return new AvroTopic(RegistryServer.secure(context, demandsCertificate));
  }

  private static String base64(String text) {
    return Base64.getEncoder().encodeToString(text.getBytes(UTF_8));
  }
}
