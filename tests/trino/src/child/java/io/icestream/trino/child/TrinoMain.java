package io.icestream.trino.child;

/** Starts a Trino node of the given version. Its classes are too new to compile against. */
public final class TrinoMain {
  private TrinoMain() {}

  public static void main(String[] args) throws ReflectiveOperationException {
    Class<?> server = Class.forName("io.trino.server.Server");
    server.getMethod("start", String.class).invoke(server.getConstructor().newInstance(), args[0]);
  }
}
