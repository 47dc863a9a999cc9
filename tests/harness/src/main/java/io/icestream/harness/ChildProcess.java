package io.icestream.harness;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;

/** A program that writes to a log file and dies with this JVM, however this JVM ends. */
public final class ChildProcess implements AutoCloseable {
  /** Only this JVM holds the other end of the input pipe, so the read returns when it is gone. */
  private static final String TETHER =
      "exec 3<&0; (read -r _ <&3; kill -9 $$) 2>/dev/null & exec \"$@\" </dev/null 3<&-";

  private static final int LOG_TAIL_CHARS = 6000;

  private final Path log;
  private final Process process;

  /** Starts the command in the folder, with its output in the file {@code log} there. */
  public ChildProcess(Path folder, Map<String, String> environment, List<String> command) {
    List<String> tethered = new ArrayList<>(List.of("sh", "-c", TETHER, "sh"));
    tethered.addAll(command);
    log = folder.resolve("log");
    ProcessBuilder builder = new ProcessBuilder(tethered).directory(folder.toFile());
    builder.environment().putAll(environment);
    process = Unchecked.get(builder.redirectErrorStream(true).redirectOutput(log.toFile())::start);
  }

  public Path folder() {
    return log.getParent();
  }

  public ProcessHandle handle() {
    return process.toHandle();
  }

  public String log() {
    return Unchecked.get(() -> new String(Files.readAllBytes(log), UTF_8));
  }

  /** Waits for the condition, and fails with the end of the log if the program ends first. */
  public void await(String what, Callable<Boolean> condition) {
    Await.until(
        what + " (see " + log + ")",
        () -> {
          boolean alive = process.isAlive();
          if (condition.call()) {
            return true;
          } else if (alive) {
            return false;
          }
          throw failure("The process ended before " + what, null);
        });
  }

  public void awaitPort(int port) {
    await(
        "port " + port + " is open",
        () -> {
          try (Socket socket = new Socket(InetAddress.getLoopbackAddress(), port)) {
            return socket.isConnected();
          } catch (IOException notYet) {
            return false;
          }
        });
  }

  /** Waits for the program to end by itself, and gives its exit status. */
  public int awaitExit() {
    await("it exits", () -> !process.isAlive());
    return process.exitValue();
  }

  IllegalStateException failure(String message, Exception cause) {
    String text = log();
    String tail = text.substring(Math.max(0, text.length() - LOG_TAIL_CHARS));
    return new IllegalStateException(message + ". The end of " + log + ":\n" + tail, cause);
  }

  @Override
  public void close() {
    process.destroyForcibly().onExit().join();
  }
}
