package io.icestream.connect.child;

import io.icestream.harness.child.Requests;
import java.io.IOException;
import java.util.List;
import org.apache.kafka.connect.cli.ConnectStandalone;

/**
 * A standalone Connect worker, with that command's arguments. A request is for {@link Trial}: a
 * connector's file, a topic, and values in base64.
 */
public final class ConnectMain {
  private ConnectMain() {}

  public static void main(String[] args) throws IOException {
    new Thread(() -> ConnectStandalone.main(args), "worker").start();
    Requests.serve(
        request -> {
          List<String> values = request.subList(2, request.size());
          return new Trial(request.get(0), request.get(1)).of(values);
        });
  }
}
