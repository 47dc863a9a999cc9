package io.icestream.library;

import static org.assertj.core.api.Assertions.assertThat;

import io.icestream.harness.ChildJvm;
import io.icestream.harness.ChildProcess;
import io.icestream.harness.Kafka;
import io.icestream.harness.Workspace;
import java.io.File;
import java.util.Arrays;

/** Runs a JVM that checks every JNI call. */
final class Children {
  private Children() {}

  /** Gives the output of a main class, which must end by itself, well and with no JNI warning. */
  static String run(Class<?> main, String... args) {
    String jar =
        Arrays.stream(Workspace.classPath("icestream-jar").split(File.pathSeparator))
            .filter(entry -> entry.endsWith("icestream.jar"))
            .findFirst()
            .orElseThrow();
    ChildJvm jvm =
        ChildJvm.on("without-icestream")
            .options("-Xcheck:jni", "-Djar=" + jar, "-Dkafka=" + Kafka.shared().address())
            // Iceberg's planning threads would inherit from the first job, whatever the FileIO.
            .options("-Diceberg.scan.plan-in-worker-pool=false", "-XX:SoftRefLRUPolicyMSPerMB=0");
    try (ChildProcess child = jvm.start(main.getName(), args)) {
      assertThat(child.awaitExit()).as(child::log).isZero();
      assertThat(child.log()).doesNotContain("in native method", "WARNING: JNI");
      return child.log();
    }
  }
}
