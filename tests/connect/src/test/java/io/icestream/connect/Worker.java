package io.icestream.connect;

import io.icestream.harness.ChildJvm;
import io.icestream.harness.ChildServer;
import io.icestream.harness.Kafka;
import io.icestream.harness.Message;
import io.icestream.harness.Unchecked;
import io.icestream.harness.Workspace;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Base64;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.common.TopicPartition;

/** The oracle: a Kafka Connect worker in a child JVM, which runs the sink for some pipelines. */
final class Worker implements AutoCloseable {
  private final ChildJvm jvm = ChildJvm.on("connect");
  private final ChildServer server;

  /** Where each connector's topics end. */
  private final Map<Connector, Map<TopicPartition, Long>> sent = new EnumMap<>(Connector.class);

  Worker(List<Pipeline> pipelines, String registryUrl) {
    List<String> files = new ArrayList<>();
    files.add(
        write(
            "worker",
            Map.of(
                "bootstrap.servers", Kafka.shared().address(),
                "listeners", "http://127.0.0.1:" + Workspace.freePort(),
                "offset.storage.file.filename", "offsets",
                // An idle task hears that a commit has begun only this often.
                "offset.flush.interval.ms", "200",
                "plugin.discovery", "service_load",
                "consumer.enable.metrics.push", "false",
                "key.converter", "org.apache.kafka.connect.storage.StringConverter",
                "value.converter", "org.apache.kafka.connect.storage.StringConverter")));
    for (Connector connector : Connector.values()) {
      Kafka.shared().createTopic(connector.controlTopic(), 1);
      List<Pipeline> own = pipelines.stream().filter(each -> each.connector == connector).toList();
      files.add(write(connector.name(), connector.settings(own, registryUrl)));
    }
    server = jvm.serve("io.icestream.connect.child.ConnectMain", files.toArray(String[]::new));
  }

  /** For each message, why it would stop the connector, or else an empty text. */
  List<String> attempt(Pipeline pipeline, List<Message> messages) {
    List<String> request = new ArrayList<>(List.of(pipeline.connector.name(), pipeline.name));
    messages.forEach(each -> request.add(Base64.getEncoder().encodeToString(each.value())));
    return server.request(request);
  }

  void send(Pipeline pipeline, List<Message> messages) {
    var ends = sent.computeIfAbsent(pipeline.connector, connector -> new HashMap<>());
    for (String topic : pipeline.topics()) {
      int number = pipeline.topics().indexOf(topic);
      List<Message> own = messages.stream().filter(each -> each.topic() == number).toList();
      List<Long> offsets = Kafka.shared().send(topic, own);
      for (int at = 0; at < own.size(); at++) {
        ends.put(new TopicPartition(topic, own.get(at).partition()), offsets.get(at) + 1);
      }
    }
  }

  /**
   * Waits until the tables have all that was sent. A task moves its group when it announces its
   * files on the control topic, and the coordinator moves its own once it has committed them.
   */
  void awaitCommits() {
    Map<Connector, Map<TopicPartition, Long>> announced = new EnumMap<>(Connector.class);
    sent.forEach(
        (connector, ends) -> {
          awaitGroup("connect-" + connector, ends);
          var control = new TopicPartition(connector.controlTopic(), 0);
          var end = Kafka.shared().admin().listOffsets(Map.of(control, OffsetSpec.latest()));
          long offset = Unchecked.get(end.partitionResult(control)::get).offset();
          // The transaction's marker is no record, so the coordinator stops short of it.
          announced.put(connector, Map.of(control, offset - 1));
        });
    announced.forEach((connector, end) -> awaitGroup("connect-" + connector + "-coord", end));
  }

  @Override
  public void close() {
    server.close();
  }

  private void awaitGroup(String group, Map<TopicPartition, Long> wanted) {
    server
        .process()
        .await(
            group + " has committed " + wanted,
            () -> {
              if (server.process().log().contains("Task threw an uncaught and unrecoverable")) {
                server.close();
              }
              var listed = Kafka.shared().admin().listConsumerGroupOffsets(group);
              var offsets = listed.partitionsToOffsetAndMetadata().get();
              return wanted.keySet().stream()
                  .allMatch(
                      at -> offsets.get(at) != null && offsets.get(at).offset() >= wanted.get(at));
            });
  }

  private String write(String name, Map<String, String> settings) {
    Properties properties = new Properties();
    properties.putAll(settings);
    Path file = jvm.folder().resolve(name);
    Unchecked.run(
        () -> {
          try (OutputStream out = Files.newOutputStream(file)) {
            properties.store(out, null);
          }
        });
    return file.toString();
  }
}
