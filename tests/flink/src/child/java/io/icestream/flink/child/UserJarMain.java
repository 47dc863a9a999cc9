package io.icestream.flink.child;

import io.icestream.harness.child.FlinkMain;
import io.icestream.harness.child.Requests;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;

/**
 * Flink whose class path lacks the jar in the argument. The client has it in a loader of its own,
 * and the cluster gets it only with each job.
 */
public final class UserJarMain {
  private UserJarMain() {}

  public static void main(String[] args) throws Exception {
    URL[] jar = {Path.of(args[0]).toUri().toURL()};
    Thread.currentThread().setContextClassLoader(new URLClassLoader(jar));
    Requests.serve(new FlinkMain());
  }
}
