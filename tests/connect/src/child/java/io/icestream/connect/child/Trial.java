package io.icestream.connect.child;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.connect.IcebergSinkConfig;
import org.apache.iceberg.connect.data.SinkWriter;
import org.apache.kafka.common.config.AbstractConfig;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.utils.Utils;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.storage.Converter;
import org.apache.kafka.connect.transforms.Transformation;

/**
 * Finds which values would stop a connector. A task dies at its first, so they go through the
 * connector's converter, transforms and writer here instead, and nothing is committed.
 */
final class Trial {
  private final String topic;
  private final AbstractConfig settings;
  private final Converter converter;
  private final List<Transformation<SinkRecord>> transforms = new ArrayList<>();
  private final IcebergSinkConfig config;
  private final Catalog catalog;

  Trial(String connectorFile, String topic) throws IOException, ClassNotFoundException {
    this.topic = topic;
    Map<String, String> all = Utils.propsToStringMap(Utils.loadProps(connectorFile));
    settings = new AbstractConfig(new ConfigDef(), all, false);
    converter = Utils.newInstance(all.get("value.converter"), Converter.class);
    converter.configure(settings.originalsWithPrefix("value.converter."), false);
    for (String name : all.get("transforms").split(",")) {
      if (topic.matches(all.get("predicates." + name + ".pattern"))) {
        transforms.add(transform(all.get("transforms." + name + ".type"), name));
      }
    }
    config = new IcebergSinkConfig(all);
    catalog = CatalogUtil.buildIcebergCatalog("trial", config.catalogProps(), new Configuration());
  }

  /** For each value, why it is refused, or else an empty text. */
  List<String> of(List<String> values) {
    List<String> reasons = new ArrayList<>();
    SinkWriter writer = new SinkWriter(catalog, config);
    for (String value : values) {
      try {
        SinkRecord record = transformed(Base64.getDecoder().decode(value));
        writer.save(record == null ? List.of() : List.of(record));
        reasons.add("");
      } catch (RuntimeException refusal) {
        Throwable cause = refusal.getCause() == null ? refusal : refusal.getCause();
        reasons.add(cause.toString());
        if (leftHalfARow(cause)) {
          writer = new SinkWriter(catalog, config);
        }
      }
    }
    writer.completeWrite();
    return reasons;
  }

  private SinkRecord transformed(byte[] bytes) {
    SchemaAndValue value = converter.toConnectData(topic, bytes);
    SinkRecord record = new SinkRecord(topic, 0, null, null, value.schema(), value.value(), 0);
    for (Transformation<SinkRecord> transform : transforms) {
      record = record == null ? null : transform.apply(record);
    }
    return record;
  }

  @SuppressWarnings("unchecked")
  private Transformation<SinkRecord> transform(String type, String name)
      throws ClassNotFoundException {
    Transformation<SinkRecord> transform = Utils.newInstance(type, Transformation.class);
    transform.configure(settings.originalsWithPrefix("transforms." + name + "."));
    return transform;
  }

  private static boolean leftHalfARow(Throwable cause) {
    return List.of(cause.getStackTrace()).toString().contains("ParquetWriter.add");
  }
}
