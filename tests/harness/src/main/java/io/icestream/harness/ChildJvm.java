package io.icestream.harness;

import io.icestream.harness.child.Requests;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** How to start a JVM on a class path that a build.gradle declared with {@code childClassPath}. */
public final class ChildJvm {
  /** Test JVMs live briefly, so starting counts for more than peak speed. */
  private static final List<String> QUICK_START =
      List.of(
          "-XX:TieredStopAtLevel=1",
          "-XX:ReservedCodeCacheSize=256m",
          "-XX:+UseSerialGC",
          "-XX:MetaspaceSize=256m",
          "-XX:+UnlockDiagnosticVMOptions",
          "-XX:-BytecodeVerificationRemote",
          "-Xms512m",
          "-Xmx2g");

  private final Map<String, String> environment = new HashMap<>();
  private final Path folder;
  private final List<String> options = new ArrayList<>(QUICK_START);
  private Path javaHome = Path.of(System.getProperty("java.home"));

  private ChildJvm(String classPathName) {
    environment.put("CLASSPATH", Workspace.classPath(classPathName));
    folder = Workspace.newFolder(classPathName);
  }

  public static ChildJvm on(String classPathName) {
    return new ChildJvm(classPathName);
  }

  /** The child's working folder, which also takes its log and its temporary files. */
  public Path folder() {
    return folder;
  }

  public ChildJvm options(String... more) {
    options.addAll(List.of(more));
    return this;
  }

  public ChildJvm environment(String name, String value) {
    environment.put(name, value);
    return this;
  }

  /** Leaves the compiler and the collector at their defaults, as a measurement needs. */
  public ChildJvm atFullSpeed() {
    options.removeAll(QUICK_START);
    return this;
  }

  public ChildJvm javaHome(Path home) {
    javaHome = home;
    return this;
  }

  public ChildProcess start(String mainClass, String... args) {
    List<String> command = new ArrayList<>(List.of(javaHome.resolve("bin/java").toString()));
    command.addAll(List.of("-Duser.timezone=UTC", "-Djava.io.tmpdir=" + folder));
    command.addAll(options);
    command.add(mainClass);
    command.addAll(List.of(args));
    return new ChildProcess(folder, environment, command);
  }

  /** Starts a main class that calls {@link Requests#serve}. Only its first request waits for it. */
  public ChildServer serve(String mainClass, String... args) {
    // A socket's path may have about 100 bytes, which the scratch folder can exceed.
    Path socket = Unchecked.get(() -> Files.createTempDirectory("icestream")).resolve("socket");
    socket.getParent().toFile().deleteOnExit();
    socket.toFile().deleteOnExit();
    options("-D" + Requests.SOCKET_PROPERTY + "=" + socket);
    return new ChildServer(start(mainClass, args), socket);
  }
}
