package io.icestream.harness;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;

/**
 * A scenario's tables and rows, kept between runs under {@code -PreuseCorpus} to spare a developer
 * the sink's work. They are built again once the class that declares the scenario has changed.
 */
final class SavedCases {
  static final boolean WANTED = Boolean.getBoolean("harness.reuse-corpus");

  private final Scenario scenario;
  private final Path folder;

  SavedCases(Scenario scenario, Class<?> theme) throws IOException {
    this.scenario = scenario;
    try (InputStream code = theme.getResourceAsStream(theme.getSimpleName() + ".class")) {
      String version = Integer.toHexString(Arrays.hashCode(code.readAllBytes()));
      folder = Workspace.repository("tests/build/corpus").resolve(scenario.name + "-" + version);
    }
  }

  boolean exist() {
    return Files.exists(folder.resolve("complete"));
  }

  void save(List<Case> cases) throws IOException {
    Workspace.copy(Warehouse.folder(scenario.name), folder.resolve(scenario.name));
    for (Case each : cases) {
      Workspace.copy(Warehouse.folder(each.name()), folder.resolve(each.name()));
      Files.write(rowsFile(each.name()), each.rows().stream().map(SavedCases::encode).toList());
    }
    Files.write(folder.resolve("complete"), cases.stream().map(Case::name).toList());
  }

  /**
   * Puts the tables back where they were. The topics get the same offsets by being filled again.
   */
  List<Case> restore() throws IOException {
    ScenarioTopics.fill(scenario);
    Workspace.copy(folder.resolve(scenario.name), Warehouse.folder(scenario.name));
    List<Case> cases = new ArrayList<>();
    for (String name : Files.readAllLines(folder.resolve("complete"))) {
      Workspace.copy(folder.resolve(name), Warehouse.folder(name));
      List<String> rows =
          Files.readAllLines(rowsFile(name)).stream().map(SavedCases::decode).toList();
      cases.add(new Case(Warehouse.load(name), rows, scenario.expectedError));
    }
    return cases;
  }

  private Path rowsFile(String caseName) {
    return folder.resolve(caseName + ".rows");
  }

  private static String encode(String row) {
    return Base64.getEncoder().encodeToString(row.getBytes(UTF_8));
  }

  private static String decode(String line) {
    return new String(Base64.getDecoder().decode(line), UTF_8);
  }
}
