package io.icestream.library;

import static io.icestream.library.GuardedKafka.MODULES;
import static org.assertj.core.api.Assertions.assertThat;

import io.icestream.harness.Await;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** OAUTHBEARER by client credentials. The broker ends a session when its token expires. */
abstract class OAuthCases extends AccessCases {
  private TokenEndpoint endpoint;

  @BeforeEach
  void start() throws Exception {
    endpoint = new TokenEndpoint(certificates);
  }

  @AfterEach
  void stop() {
    endpoint.close();
  }

  @Test
  void aJavaClientsSettingsGetOneTokenForAllClients() {
    String[] properties =
        java("clientSecret='client-sesame' scope='a b' extension_pool='7' " + trust());
    assertReads(properties);
    assertReads(properties);
    assertThat(endpoint.requests).containsExactly("grant_type=client_credentials&scope=a+b");
  }

  @Test
  void aTokenIsRenewedWithTheSecretOfThatTime(@TempDir Path folder) throws Exception {
    Path secret = Files.writeString(folder.resolve("secret"), endpoint.secret);
    String[] properties =
        broker.trusting(
            broker.sasl,
            "sasl.mechanism=OAUTHBEARER",
            "sasl.oauthbearer.method=oidc",
            "sasl.oauthbearer.token.endpoint.url=" + endpoint.url(),
            "sasl.oauthbearer.client.id=icestream",
            "sasl.oauthbearer.client.secret.from-file=" + secret,
            "https.ca.location=" + certificates.path("authority.pem"));
    Bound bound = broker.withRecord("readable_renewed");
    endpoint.lifeSeconds = 5;
    assertThat(bound.ids(properties)).containsExactly(1L);
    Instant expiry = endpoint.lastExpiry;

    endpoint.lifeSeconds = 3600;
    endpoint.secret = "rotated-sesame";
    Files.writeString(secret, endpoint.secret);
    // The client for offsets stays in use across the expiry, and the one that fetches is idle.
    Await.until(
        "the first token has expired",
        () -> bound.ids(properties).size() == 1 && Instant.now().isAfter(expiry));
    broker.kafka.send(bound.name(), Bound.id(2));

    assertThat(bound.ids(properties)).containsExactly(1L, 2L);
    assertThat(endpoint.lastExpiry).isAfter(expiry.plusSeconds(3000));
  }

  @Test
  void aTokenThatTheBrokerRefusesIsNotUsedAgain() {
    String[] properties = java("clientSecret='client-sesame' " + trust());
    endpoint.subject = "";
    assertRefused(properties, "refused the login").hasMessageNotContaining(endpoint.lastToken);
    endpoint.subject = "reader";
    assertReads(properties);
  }

  @Test
  void eachFaultOfTheEndpointIsNamed() {
    assertRefused(java("clientSecret=hunter2 " + trust()), endpoint.url(), "401", "invalid_client");
    assertRefused(java("clientSecret='client-sesame'"), endpoint.url(), "is not trusted");
    assertRefused(
        java("clientSecret='client-sesame' extension_no_good='7' " + trust()), "extension");

    endpoint.down = true;
    endpoint.requests.clear();
    assertRefused(java("clientSecret='client-sesame' " + trust()), endpoint.url(), "503");
    assertThat(endpoint.requests).hasSize(3);
  }

  private String trust() {
    return "ssl.truststore.location='%s'".formatted(certificates.path("authority.pem"));
  }

  private String[] java(String options) {
    String classes = MODULES + ".oauthbearer.OAuthBearerLogin";
    return broker.trusting(
        broker.sasl,
        "sasl.mechanism=OAUTHBEARER",
        "sasl.oauthbearer.token.endpoint.url=" + endpoint.url(),
        "sasl.login.callback.handler.class=" + classes + "CallbackHandler",
        "sasl.jaas.config=" + classes + "Module required clientId='icestream' " + options + ";");
  }
}
