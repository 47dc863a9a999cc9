package io.icestream.library;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.icestream.harness.Await;
import io.icestream.harness.ChildJvm;
import io.icestream.harness.ChildProcess;
import io.icestream.harness.Workspace;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ListTopicsOptions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclBindingFilter;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/**
 * A broker that asks for a login, checks rights, and creates any topic that a client asks about.
 */
class KafkaAccessTest {
  private static final String CONFIG =
      """
      process.roles=broker,controller
      node.id=1
      listeners=PLAINTEXT://127.0.0.1:%1$d,SASL_PLAINTEXT://127.0.0.1:%2$d,CONTROLLER://127.0.0.1:%3$d
      listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
      broker.session.timeout.ms=120000
      controller.listener.names=CONTROLLER
      controller.quorum.voters=1@127.0.0.1:%3$d
      log.dirs=data
      log.cleaner.dedupe.buffer.size=8388608
      offsets.topic.replication.factor=1
      auto.create.topics.enable=true
      authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
      super.users=User:ANONYMOUS;User:root
      sasl.enabled.mechanisms=PLAIN
      listener.name.sasl_plaintext.plain.sasl.jaas.config=\
      org.apache.kafka.common.security.plain.PlainLoginModule required \
      user_reader="sesame" user_root="sesame";
      """;

  private static ChildProcess broker;
  private static Admin admin;
  private static Map<String, Object> asSuperUser;
  private static String address;

  @BeforeAll
  static void start() throws Exception {
    int open = Workspace.freePort();
    int guarded = Workspace.freePort();
    ChildJvm jvm = ChildJvm.on("kafka");
    Path config = jvm.folder().resolve("server.properties");
    Files.writeString(config, CONFIG.formatted(open, guarded, Workspace.freePort()));
    broker = jvm.start("io.icestream.harness.child.KafkaMain", config.toString());
    broker.awaitPort(guarded);
    address = "127.0.0.1:" + guarded;
    asSuperUser = Map.of("bootstrap.servers", "127.0.0.1:" + open);
    admin = Admin.create(asSuperUser);
    var topics = new ResourcePattern(ResourceType.TOPIC, "readable", PatternType.PREFIXED);
    var read =
        new AccessControlEntry("User:reader", "*", AclOperation.READ, AclPermissionType.ALLOW);
    admin.createAcls(List.of(new AclBinding(topics, read))).all().get();
    Await.until(
        "the right is granted",
        () -> !admin.describeAcls(AclBindingFilter.ANY).values().get().isEmpty());
  }

  @AfterAll
  static void stop() {
    admin.close();
    broker.close();
  }

  @Test
  void readOnTheTopicIsTheOnlyRightNeeded() throws Exception {
    assertThat(withRecord("readable").ids(as("reader", "sesame"))).containsExactly(1L);
  }

  @Test
  void aMissingRightIsNamed() throws Exception {
    Bound bound = withRecord("forbidden");
    assertThatThrownBy(() -> bound.ids(as("reader", "sesame")))
        .hasMessageContainingAll(address, "denies access to topic '" + bound.name(), "Read");
  }

  @Test
  void aWrongPasswordIsRefusedAndNotShown() {
    assertThatThrownBy(() -> Bound.withoutTopic("readable").ids(as("reader", "hunter2")))
        .hasMessageContainingAll(address, "refused the login", "icestream.kafka.sasl")
        .hasMessageNotContaining("hunter2");
  }

  @Test
  void noTopicOrGroupIsEverCreated() throws Exception {
    Bound missing = Bound.withoutTopic("missing");
    assertThatThrownBy(() -> missing.ids(as("root", "sesame")))
        .hasMessageContaining("has no topic");
    assertThat(withRecord("present").ids(as("root", "sesame"))).containsExactly(1L);

    // Looking for a group's coordinator would have created Kafka's offsets topic.
    var all = admin.listTopics(new ListTopicsOptions().listInternal(true));
    assertThat(all.names().get()).doesNotContain(missing.name(), "__consumer_offsets");
  }

  private static Bound withRecord(String name) throws Exception {
    Bound bound = Bound.withoutTopic(name);
    admin.createTopics(List.of(new NewTopic(bound.name(), 1, (short) 1))).all().get();
    var bytes = new ByteArraySerializer();
    try (var producer = new KafkaProducer<>(asSuperUser, bytes, bytes)) {
      producer.send(new ProducerRecord<>(bound.name(), Bound.id(1).value())).get();
    }
    return bound;
  }

  private static String[] as(String user, String password) {
    return new String[] {
      "icestream.kafka.bootstrap.servers", address,
      "icestream.kafka.security.protocol", "sasl_plaintext",
      "icestream.kafka.sasl.mechanism", "PLAIN",
      "icestream.kafka.sasl.username", user,
      "icestream.kafka.sasl.password", password
    };
  }
}
