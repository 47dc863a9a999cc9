package io.icestream.library;

import static io.icestream.harness.TableFiles.row;

import io.icestream.harness.Await;
import io.icestream.harness.Columns;
import io.icestream.harness.Kafka;
import io.icestream.harness.Message;
import io.icestream.harness.Rows;
import io.icestream.harness.TableFiles;
import io.icestream.harness.Unchecked;
import io.icestream.harness.Warehouse;
import io.icestream.harness.Workspace;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.LongStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.io.FileIO;
import org.apache.kafka.clients.producer.ProducerRecord;

/** A table and a topic of one name, for a test to change as it likes. No sink is involved. */
record Bound(String name, Table table) {
  private static final AtomicLong CACHE_BYTES = new AtomicLong(64 << 20);

  /** An append table with the one column {@code id}, and no rows. */
  static Bound appending(String name) {
    Bound bound = withoutTopic(name);
    Kafka.shared().createTopic(bound.name, 1);
    return bound;
  }

  static Bound withoutTopic(String wanted) {
    String name = Workspace.unique(wanted);
    var binding = Map.of("icestream.topic", name, "icestream.write-mode", "append");
    return new Bound(name, Warehouse.create(name, "id long", binding));
  }

  /** An upsert table whose view needs every kind of virtual file. */
  static Bound withEverything(String wanted) {
    String name = Workspace.unique(wanted);
    Schema schema = Columns.parse("id long, region string, v string");
    var binding =
        Map.of(
            "icestream.topic", name,
            "icestream.write-mode", "upsert",
            "icestream.key-columns", "id,region",
            "icestream.start-offsets", "earliest");
    var spec = PartitionSpec.builderFor(schema).identity("region").build();
    Table table = Warehouse.create(name, schema, spec, binding);
    TableFiles files = TableFiles.of(table, "eu");
    table
        .newAppend()
        .appendFile(files.data(row(1L, "eu", "a"), row(2L, "eu", "a"), row(3L, "eu", "a")))
        .commit();
    table
        .newRowDelta()
        .addDeletes(files.equalityDeletes(List.of("id", "region"), row(1L, "eu")))
        .commit();
    Kafka.shared().createTopic(name, 2);
    Kafka.shared()
        .send(
            name,
            Message.json("{'id':2,'region':'eu','v':'b'}"),
            Message.json("{'id':4,'region':'us','v':'b'}"),
            Message.json("{'id':4,'region':'us','v':'c'}"),
            Message.json("{'id':5,'region':'us','v':'b'}").toPartition(1));
    return new Bound(name, table);
  }

  static Message id(long id) {
    return Message.json("{'id':" + id + "}");
  }

  void send(long... ids) {
    send(LongStream.of(ids).mapToObj(Bound::id).toArray(Message[]::new));
  }

  void send(Message... messages) {
    Kafka.shared().send(name, messages);
  }

  /** Commits a row with the id 0, and stamps that partition 0 is covered up to the offset. */
  void commitUpTo(long offset) {
    table
        .newAppend()
        .appendFile(TableFiles.of(table).data(row(0L)))
        .set("icestream.offsets", "{\"%s\":{\"0\":%d}}".formatted(name, offset))
        .commit();
  }

  void deleteTopic() {
    var admin = Kafka.shared().admin();
    Unchecked.run(() -> admin.deleteTopics(List.of(name)).all().get());
    Await.until("the topic is gone", () -> !admin.listTopics().names().get().contains(name));
  }

  /** Fills a new topic of the same name, through a producer that never knew the old one. */
  void recreateTopic(long... ids) {
    deleteTopic();
    Kafka.shared().createTopic(name, 1);
    try (var producer = Kafka.shared().newProducer(Map.of())) {
      for (long id : ids) {
        var record = new ProducerRecord<byte[], byte[]>(name, id(id).value());
        Unchecked.run(() -> producer.send(record).get());
      }
    }
  }

  Table live(String... properties) {
    return Warehouse.catalog("live", Warehouse.liveProperties(properties))
        .loadTable(Warehouse.id(name));
  }

  List<Long> ids(String... properties) {
    return idsOf(live(properties));
  }

  static List<Long> idsOf(Table live) {
    return Rows.records(live, Expressions.alwaysTrue()).stream()
        .map(row -> row.get(0, Long.class))
        .sorted()
        .toList();
  }

  /** A worker that has cached nothing: a cache size that nobody else has gives it an instance. */
  static FileIO coldWorker(String... more) {
    Map<String, String> properties = Warehouse.liveProperties(more);
    properties.put("icestream.cache-bytes", Long.toString(CACHE_BYTES.incrementAndGet()));
    return CatalogUtil.loadFileIO(properties.get("io-impl"), properties, new Configuration());
  }

  static String tailFile(Table live) {
    return Rows.all(live.newScan().planFiles()).stream()
        .map(task -> task.file().location())
        .filter(path -> path.contains("/_icestream/"))
        .findFirst()
        .orElseThrow();
  }
}
