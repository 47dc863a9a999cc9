package io.icestream.harness;

import java.util.ArrayList;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;

/**
 * The topics of a scenario, with all its messages sent.
 *
 * @param positions where the sink stands once it has committed so many messages
 */
record ScenarioTopics(List<String> names, List<Position> positions) {
  static ScenarioTopics fill(Scenario scenario) {
    if (!scenario.isBound()) {
      return new ScenarioTopics(List.of(), List.of());
    }
    List<String> topics = new ArrayList<>();
    List<Position> positions = new ArrayList<>();
    List<Message> messages = scenario.messages;
    int topicCount = 1 + messages.stream().mapToInt(Message::topic).max().orElse(0);
    int partitions = 1 + messages.stream().mapToInt(Message::partition).max().orElse(0);
    Position position = Position.NOWHERE;
    List<Iterator<Long>> offsets = new ArrayList<>();
    for (int number = 0; number < topicCount; number++) {
      String topic = number == 0 ? scenario.name : scenario.name + "." + number;
      topics.add(topic);
      Kafka.shared().createTopic(topic, partitions);
      for (int partition = 0; partition < partitions; partition++) {
        position = position.with(topic, partition, 0);
      }
      if (number == 0 && scenario.firstOffset > 0) {
        int filler = Math.toIntExact(scenario.firstOffset);
        Kafka.shared().send(topic, Collections.nCopies(filler, Message.json("")));
        Kafka.shared().trim(topic, 0, filler);
        position = position.with(topic, 0, filler);
      }
      int wanted = number;
      List<Message> own = messages.stream().filter(each -> each.topic() == wanted).toList();
      offsets.add(Kafka.shared().send(topic, own).iterator());
    }
    positions.add(position);
    for (Message message : messages) {
      long offset = offsets.get(message.topic()).next();
      position = position.with(topics.get(message.topic()), message.partition(), offset + 1);
      positions.add(position);
    }
    return new ScenarioTopics(topics, positions);
  }
}
