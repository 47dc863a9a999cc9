package io.icestream.harness.child;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.Channels;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.ArrayList;
import java.util.List;

/** How the harness talks to a child JVM: a list of strings each way, one connection a request. */
public final class Requests {
  public static final String SOCKET_PROPERTY = "harness.socket";
  public static final String DONE = "done";
  private static final String FAILED = "failed";

  /** Answers one request. Several may be under way at once. */
  public interface Handler {
    List<String> answer(List<String> request) throws Exception;
  }

  private Requests() {}

  /** Answers requests until the process is ended. */
  public static void serve(Handler handler) throws IOException {
    try (ServerSocketChannel server = ServerSocketChannel.open(StandardProtocolFamily.UNIX)) {
      server.bind(UnixDomainSocketAddress.of(System.getProperty(SOCKET_PROPERTY)));
      while (true) {
        SocketChannel connection = server.accept();
        new Thread(() -> answer(connection, handler), "request").start();
      }
    }
  }

  private static void answer(SocketChannel connection, Handler handler) {
    try (connection) {
      List<String> request = read(connection);
      List<String> reply = new ArrayList<>(List.of(DONE));
      try {
        reply.addAll(handler.answer(request));
      } catch (Throwable failure) {
        failure.printStackTrace();
        reply = List.of(FAILED, messages(failure));
      }
      write(connection, reply);
    } catch (IOException e) {
      e.printStackTrace();
    }
  }

  /** The class and message of a failure and of each of its causes. */
  public static String messages(Throwable failure) {
    return failure + (failure.getCause() == null ? "" : "\n" + messages(failure.getCause()));
  }

  public static void write(SocketChannel connection, List<String> strings) throws IOException {
    var out = new DataOutputStream(new BufferedOutputStream(Channels.newOutputStream(connection)));
    out.writeInt(strings.size());
    for (String string : strings) {
      byte[] bytes = string.getBytes(UTF_8);
      out.writeInt(bytes.length);
      out.write(bytes);
    }
    out.flush();
  }

  public static List<String> read(SocketChannel connection) throws IOException {
    var in = new DataInputStream(new BufferedInputStream(Channels.newInputStream(connection)));
    List<String> strings = new ArrayList<>();
    for (int left = in.readInt(); left > 0; left--) {
      strings.add(new String(in.readNBytes(in.readInt()), UTF_8));
    }
    return strings;
  }
}
