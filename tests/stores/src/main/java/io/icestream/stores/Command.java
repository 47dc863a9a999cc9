package io.icestream.stores;

import static org.assertj.core.api.Assertions.assertThat;

import io.icestream.harness.ChildProcess;
import io.icestream.harness.Unchecked;
import io.icestream.harness.Workspace;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;

/** The {@code icestream} command, with catalog properties as its config file. */
public final class Command {
  private Command() {}

  public static ChildProcess start(Map<String, String> properties, String... arguments) {
    Path folder = Workspace.newFolder("icestream-" + arguments[0]);
    Properties config = new Properties();
    config.putAll(properties);
    Unchecked.run(
        () -> {
          try (Writer out = Files.newBufferedWriter(folder.resolve("config"))) {
            config.store(out, null);
          }
        });
    List<String> command = new ArrayList<>();
    command.addAll(List.of(Workspace.cargoRelease("icestream").toString(), "--config", "config"));
    command.addAll(List.of(arguments));
    return new ChildProcess(folder, Map.of(), command);
  }

  /** Runs it to its end, checks its exit status, and gives what it printed. */
  public static String run(int status, Map<String, String> properties, String... arguments) {
    try (ChildProcess process = start(properties, arguments)) {
      assertThat(process.awaitExit()).as(process::log).isEqualTo(status);
      return process.log();
    }
  }
}
