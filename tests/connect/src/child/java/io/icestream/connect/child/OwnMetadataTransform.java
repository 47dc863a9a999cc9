package io.icestream.connect.child;

import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.Map;
import org.apache.iceberg.connect.transforms.KafkaMetadataTransform;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.errors.ConnectException;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.transforms.Transformation;

/**
 * The sink's KafkaMetadataTransform in a class loader of its own. It keeps its settings in a static
 * field, so one worker could otherwise try only one of them.
 */
public final class OwnMetadataTransform implements Transformation<SinkRecord> {
  private static final Class<?> STOCK = KafkaMetadataTransform.class;

  private URLClassLoader loader;
  private Transformation<SinkRecord> transform;

  @Override
  @SuppressWarnings("unchecked")
  public void configure(Map<String, ?> settings) {
    ClassLoader withoutTransforms =
        new ClassLoader(STOCK.getClassLoader()) {
          @Override
          protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
            if (name.startsWith(STOCK.getPackageName())) {
              throw new ClassNotFoundException(name);
            }
            return super.loadClass(name, resolve);
          }
        };
    URL jar = STOCK.getProtectionDomain().getCodeSource().getLocation();
    loader = new URLClassLoader(new URL[] {jar}, withoutTransforms);
    try {
      Object own = loader.loadClass(STOCK.getName()).getConstructor().newInstance();
      transform = (Transformation<SinkRecord>) own;
    } catch (ReflectiveOperationException e) {
      throw new ConnectException(e);
    }
    transform.configure(settings);
  }

  @Override
  public SinkRecord apply(SinkRecord record) {
    return transform.apply(record);
  }

  @Override
  public ConfigDef config() {
    return new KafkaMetadataTransform().config();
  }

  @Override
  public void close() {
    try {
      loader.close();
    } catch (IOException e) {
      throw new ConnectException(e);
    }
  }
}
