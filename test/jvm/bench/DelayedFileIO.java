import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.Map;
import org.apache.iceberg.Files;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.io.OutputFile;
import org.apache.iceberg.io.PositionOutputStream;

/** Local files without Hadoop's overhead or any sync. Each write can be made to take longer. */
public final class DelayedFileIO implements FileIO {
  static volatile long writeDelayMs;

  private static String pathOf(String location) {
    return location.startsWith("file:") ? location.substring("file:".length()) : location;
  }

  @Override
  public Map<String, String> properties() {
    return Map.of();
  }

  @Override
  public InputFile newInputFile(String location) {
    return Files.localInput(pathOf(location));
  }

  @Override
  public void deleteFile(String location) {
    new File(pathOf(location)).delete();
  }

  @Override
  public OutputFile newOutputFile(String location) {
    OutputFile file = Files.localOutput(pathOf(location));
    return new OutputFile() {
      @Override
      public PositionOutputStream create() {
        return createOrOverwrite();
      }

      @Override
      public PositionOutputStream createOrOverwrite() {
        return new Upload(file);
      }

      @Override
      public String location() {
        return location;
      }

      @Override
      public InputFile toInputFile() {
        return file.toInputFile();
      }
    };
  }

  /** Buffers a file and writes it when it is closed, as a client of an object store does. */
  private static final class Upload extends PositionOutputStream {
    private final ByteArrayOutputStream buffer = new ByteArrayOutputStream();
    private final OutputFile file;
    private boolean closed;

    Upload(OutputFile file) {
      this.file = file;
    }

    @Override
    public long getPos() {
      return buffer.size();
    }

    @Override
    public void write(int oneByte) {
      buffer.write(oneByte);
    }

    @Override
    public void write(byte[] bytes, int offset, int length) {
      buffer.write(bytes, offset, length);
    }

    @Override
    public void close() throws IOException {
      if (closed) {
        return;
      }
      closed = true;
      try {
        Thread.sleep(writeDelayMs);
      } catch (InterruptedException e) {
        throw new InterruptedIOException();
      }
      try (var out = file.createOrOverwrite()) {
        buffer.writeTo(out);
      }
    }
  }
}
