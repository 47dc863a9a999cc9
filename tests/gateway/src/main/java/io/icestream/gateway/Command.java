package io.icestream.gateway;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.icestream.harness.Await;
import io.icestream.harness.Kafka;
import io.icestream.harness.Unchecked;
import io.icestream.harness.Workspace;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;

/** A finished run of the {@code icestream} command. */
public record Command(int exit, String out, String err) {
  static final ObjectMapper JSON = new ObjectMapper();

  /** Runs the command with these properties in its config file. */
  public static Command run(Map<String, String> config, String... args) {
    return run(Map.of(), config, args);
  }

  public static Command run(
      Map<String, String> environment, Map<String, String> config, String... args) {
    Path folder = Workspace.newFolder("command");
    Path out = folder.resolve("out");
    Path err = folder.resolve("err");
    ProcessBuilder builder = new ProcessBuilder(line(folder, config, args));
    builder.environment().putAll(environment);
    builder.directory(folder.toFile()).redirectOutput(out.toFile()).redirectError(err.toFile());
    return Unchecked.get(
        () -> {
          Process process = builder.start();
          try {
            Await.until("icestream exits (see " + err + ")", () -> !process.isAlive());
            return new Command(process.exitValue(), Files.readString(out), Files.readString(err));
          } finally {
            process.destroyForcibly();
          }
        });
  }

  /** The properties for the shared broker, and further ones. */
  public static Map<String, String> withKafka(String... keysAndValues) {
    Map<String, String> config = new HashMap<>();
    config.put("icestream.kafka.bootstrap.servers", Kafka.shared().address());
    // On a busy machine the broker can stall for longer than the default.
    config.put("icestream.timeout-ms", "60000");
    for (int i = 0; i < keysAndValues.length; i += 2) {
      config.put(keysAndValues[i], keysAndValues[i + 1]);
    }
    return config;
  }

  public JsonNode json() {
    return Unchecked.get(() -> JSON.readTree(out));
  }

  /** Writes the config file into the folder, and gives the command line. */
  static List<String> line(Path folder, Map<String, String> config, String... args) {
    Path file = folder.resolve("icestream.properties");
    Properties properties = new Properties();
    properties.putAll(config);
    Unchecked.run(
        () -> {
          try (Writer writer = Files.newBufferedWriter(file)) {
            properties.store(writer, null);
          }
        });
    List<String> line = new ArrayList<>(List.of(Workspace.cargoRelease("icestream").toString()));
    line.addAll(List.of(args));
    line.addAll(List.of("--config", file.toString()));
    return line;
  }
}
