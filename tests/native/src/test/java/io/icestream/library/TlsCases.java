package io.icestream.library;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.icestream.harness.Certificates;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

/** TLS and client certificates, from stores in every form that a Java client takes. */
abstract class TlsCases extends AccessCases {
  private static final String TRUST = "ssl.truststore.location=";
  private static final String KEYS = "ssl.keystore.location=";
  private static final String TRUST_PASSWORD = "ssl.truststore.password=" + Certificates.PASSWORD;
  private static final String KEYS_PASSWORD = "ssl.keystore.password=" + Certificates.PASSWORD;
  private static final String KEY_PASSWORD = "ssl.key.password=" + Certificates.PASSWORD;

  @Test
  void theAuthorityComesFromPemOrPkcs12WhateverTheStatedType() throws Exception {
    String text = certificates.text("authorities.pem");
    String fromWindows = "\uFEFF" + text.replace("\n", "\r\n").strip();
    Path saved = Files.writeString(Path.of(certificates.path("windows.pem")), fromWindows);
    assertReads(broker.at(broker.tls, TRUST + saved, "ssl.truststore.type=PEM"));
    for (String lineEnd : List.of("\n", " ", "\\n")) {
      assertReads(
          broker.at(broker.tls, "ssl.truststore.certificates=" + text.replace("\n", lineEnd)));
    }
    String store = certificates.trustStore("PKCS12", "really-pkcs12.jks");
    assertReads(broker.at(broker.tls, TRUST + store, TRUST_PASSWORD, "ssl.truststore.type=JKS"));
  }

  @Test
  void theClientsCertificateComesFromPemOrPkcs12() throws Exception {
    String store = certificates.keyStore("PKCS12", "java.p12");
    assertReads(broker.trusting(broker.mutual, KEYS + store, KEYS_PASSWORD, KEY_PASSWORD));
    assertReads(
        broker.trusting(
            broker.mutualTls12, KEYS + certificates.path("keystore.pem"), KEY_PASSWORD));
    assertReads(
        broker.trusting(
            broker.mutual,
            "ssl.keystore.type=PEM",
            "ssl.keystore.key=" + certificates.text("encrypted.key").replace("\n", " "),
            "ssl.keystore.certificate.chain=" + certificates.text("chain.pem"),
            KEY_PASSWORD));
  }

  @Test
  void librdkafkasOwnSettingsWorkToo() {
    String authority = "ssl.ca.location=" + certificates.path("authority.pem");
    assertReads(
        broker.at(
            broker.mutual,
            authority,
            "ssl.certificate.location=" + certificates.path("chain.pem"),
            "ssl.key.location=" + certificates.path("encrypted.key"),
            KEY_PASSWORD));
    assertReads(
        broker.at(
            broker.mutual,
            authority,
            "ssl.providers=default",
            KEYS + certificates.path("reader.p12"),
            KEYS_PASSWORD));
  }

  @Test
  void aJksStoreIsAnsweredWithACommandWhoseResultWorks() throws Exception {
    String trust = certificates.trustStore("JKS", "Bob's trust store.p12");
    String keys = certificates.keyStore("JKS", "keys.pem");
    assertRefused(broker.at(broker.tls, "ssl.ca.location=" + trust), "JKS store", "keytool");
    String[] mislabelled = broker.at(broker.tls, TRUST + trust, "ssl.truststore.type=PKCS12");
    assertRefused(mislabelled, "icestream.kafka.ssl.truststore.location", "JKS store");

    convertAsTold(mislabelled);
    convertAsTold(broker.trusting(broker.mutual, KEYS + keys, KEYS_PASSWORD));

    assertReads(
        broker.at(
            broker.mutual,
            TRUST + trust + ".p12",
            TRUST_PASSWORD,
            KEYS + keys + ".p12",
            KEYS_PASSWORD));
  }

  @Test
  void soIsAPkcs12StoreOfAnOldJava() {
    String old = certificates.path("legacy.p12");
    convertAsTold(broker.trusting(broker.mutual, KEYS + old, KEYS_PASSWORD));
    assertReads(broker.trusting(broker.mutual, KEYS + old + ".p12", KEYS_PASSWORD));
  }

  @Test
  void anUntrustedBrokerIsNamed() {
    String stranger = TRUST + certificates.path("stranger.pem");
    for (String[] properties : List.of(broker.at(broker.tls), broker.at(broker.tls, stranger))) {
      assertRefused(properties, broker.tls.address(), "is not trusted", "ssl.truststore.location");
    }
  }

  @Test
  void anUntrustedBrokerIsAnOutageToACatalogThatPrefersCommittedRows() {
    List<String> properties = new ArrayList<>(List.of(broker.at(broker.tls)));
    properties.addAll(List.of("icestream.on-unavailable", "committed"));
    var live = broker.readable.live(properties.toArray(String[]::new));
    assertThat(live.currentSnapshot().summary().get("icestream.left-out")).contains("not trusted");
  }

  @Test
  void theHostsNameIsCheckedUnlessTheAlgorithmIsEmpty() {
    assertRefused(broker.trusting(broker.misnamed), "is not trusted", "the broker's host");
    assertReads(broker.trusting(broker.misnamed, "ssl.endpoint.identification.algorithm="));
    assertRefused(
        broker.at(broker.misnamed, "ssl.endpoint.identification.algorithm="), "is not trusted");
  }

  @Test
  void aMissingOrUntrustedClientCertificateIsNamed() {
    String stranger = KEYS + certificates.path("stranger.p12");
    for (var listener : List.of(broker.mutual, broker.mutualTls12)) {
      String[] texts = {listener.address(), "wants a client certificate", "ssl.keystore.location"};
      assertRefused(broker.trusting(listener), texts);
      assertRefused(broker.trusting(listener, stranger, KEYS_PASSWORD), texts);
    }
  }

  @Test
  void aStoreThatCannotServeIsNamed() throws Exception {
    String reader = KEYS + certificates.path("reader.p12");
    assertRefused(
        broker.trusting(broker.mutual, reader, "ssl.keystore.password=hunter2"),
        "reader.p12",
        "another password",
        "icestream.kafka.ssl.keystore.password");
    assertRefused(
        broker.trusting(broker.mutual, KEYS + certificates.path("keystore.pem")),
        "another password",
        "icestream.kafka.ssl.key.password");
    assertRefused(
        broker.trusting(broker.mutual, KEYS + certificates.path("chain.pem")), "no private key");
    assertRefused(
        broker.trusting(broker.mutual, KEYS + certificates.path("reader.key")), "no certificate");
    assertRefused(
        broker.trusting(broker.mutual, KEYS + certificates.text("reader.key")), "a file's path");
    String cutShort = certificates.text("authorities.pem").substring(0, 900);
    assertRefused(broker.at(broker.tls, "ssl.truststore.certificates=" + cutShort), "no -----END");
  }

  /** Keytool asks for the new password twice, and then for the old one. */
  private void convertAsTold(String[] properties) {
    String message = catchThrowable(() -> broker.readable.ids(properties)).getMessage();
    String command = message.substring(message.indexOf("keytool "));
    certificates.run("yes $PASSWORD | " + command, Path.of(System.getProperty("java.home"), "bin"));
  }
}
