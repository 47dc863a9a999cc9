package io.icestream.harness;

import io.icestream.harness.child.Requests;
import java.io.IOException;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.SocketChannel;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;

/** A child JVM that answers requests. */
public final class ChildServer implements AutoCloseable {
  /** The child's handler threw. The message has that exception's, and those of its causes. */
  public static final class RequestFailed extends RuntimeException {
    private static final long serialVersionUID = 1L;

    RequestFailed(String messages) {
      super(messages);
    }
  }

  private final ChildProcess process;
  private final UnixDomainSocketAddress address;

  ChildServer(ChildProcess process, Path socket) {
    this.process = process;
    this.address = UnixDomainSocketAddress.of(socket);
  }

  public ChildProcess process() {
    return process;
  }

  public List<String> request(List<String> request) {
    List<String> reply;
    try (SocketChannel connection = connect()) {
      CompletableFuture.delayedExecutor(Await.LIMIT.toSeconds(), TimeUnit.SECONDS)
          .execute(() -> Unchecked.run(connection::close));
      Requests.write(connection, request);
      reply = Requests.read(connection);
    } catch (IOException e) {
      throw process.failure("The child died or hung", e);
    }
    if (!reply.get(0).equals(Requests.DONE)) {
      throw new RequestFailed(reply.get(1));
    }
    return reply.subList(1, reply.size());
  }

  private SocketChannel connect() {
    AtomicReference<SocketChannel> connection = new AtomicReference<>();
    process.await(
        "it takes requests",
        () -> {
          try {
            connection.set(SocketChannel.open(address));
            return true;
          } catch (IOException notYet) {
            return false;
          }
        });
    return connection.get();
  }

  @Override
  public void close() {
    process.close();
  }
}
