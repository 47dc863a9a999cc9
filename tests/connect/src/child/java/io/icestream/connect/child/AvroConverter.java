package io.icestream.connect.child;

import com.fasterxml.jackson.databind.ObjectMapper;
import io.apicurio.registry.utils.converter.avro.AvroData;
import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.io.DecoderFactory;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.errors.DataException;
import org.apache.kafka.connect.storage.Converter;

/** Stands in for Confluent's converter: its framing, then Apache Avro's reader, then AvroData. */
public final class AvroConverter implements Converter {
  private final AvroData data = new AvroData(1000);
  private final Map<Integer, Schema> schemas = new HashMap<>();
  private String registry;

  @Override
  public void configure(Map<String, ?> settings, boolean isKey) {
    registry = (String) settings.get("schema.registry.url");
  }

  @Override
  public SchemaAndValue toConnectData(String topic, byte[] bytes) {
    if (bytes == null) {
      return SchemaAndValue.NULL;
    } else if (bytes.length < 5 || bytes[0] != 0) {
      throw new DataException("Unknown magic byte");
    }
    Schema schema = schemas.computeIfAbsent(ByteBuffer.wrap(bytes).getInt(1), this::fetch);
    var body = DecoderFactory.get().binaryDecoder(bytes, 5, bytes.length - 5, null);
    try {
      return data.toConnectData(schema, new GenericDatumReader<>(schema).read(null, body));
    } catch (IOException e) {
      throw new DataException(e);
    }
  }

  @Override
  public byte[] fromConnectData(
      String topic, org.apache.kafka.connect.data.Schema schema, Object value) {
    throw new UnsupportedOperationException("A sink only reads");
  }

  private Schema fetch(int id) {
    try (InputStream in = URI.create(registry + "/schemas/ids/" + id).toURL().openStream()) {
      return new Schema.Parser().parse(new ObjectMapper().readTree(in).get("schema").asText());
    } catch (IOException e) {
      throw new DataException(e);
    }
  }
}
