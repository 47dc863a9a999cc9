package io.icestream.bench.child;

import java.io.IOException;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.hadoop.HadoopFileIO;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.io.SeekableInputStream;

/** Local files, counted as an object store would bill them: a request for each stream. */
public final class CountingFileIO extends HadoopFileIO {
  private static final long serialVersionUID = 1L;

  static final Queue<String> REQUESTS = new ConcurrentLinkedQueue<>();
  static final AtomicLong BYTES = new AtomicLong();

  public CountingFileIO() {
    super(new Configuration());
  }

  @Override
  public InputFile newInputFile(String path) {
    return new Counted(super.newInputFile(path));
  }

  @Override
  public InputFile newInputFile(String path, long length) {
    return new Counted(super.newInputFile(path, length));
  }

  private record Counted(InputFile file) implements InputFile {
    @Override
    public long getLength() {
      return file.getLength();
    }

    @Override
    public String location() {
      return file.location();
    }

    @Override
    public boolean exists() {
      return file.exists();
    }

    @Override
    public SeekableInputStream newStream() {
      REQUESTS.add(location());
      SeekableInputStream in = file.newStream();
      return new SeekableInputStream() {
        @Override
        public long getPos() throws IOException {
          return in.getPos();
        }

        @Override
        public void seek(long position) throws IOException {
          in.seek(position);
        }

        @Override
        public int read() throws IOException {
          BYTES.incrementAndGet();
          return in.read();
        }

        @Override
        public int read(byte[] bytes, int offset, int length) throws IOException {
          int count = in.read(bytes, offset, length);
          BYTES.addAndGet(Math.max(count, 0));
          return count;
        }

        @Override
        public void close() throws IOException {
          in.close();
        }
      };
    }
  }
}
