package io.icestream;

import io.icestream.IceStreamException.Kind;
import io.trino.filesystem.Location;
import io.trino.filesystem.TrinoFileSystem;
import io.trino.filesystem.TrinoInput;
import io.trino.plugin.iceberg.IcebergColumnHandle;
import io.trino.plugin.iceberg.IcebergFileSystemFactory;
import io.trino.plugin.iceberg.IcebergSplit;
import io.trino.plugin.iceberg.IcebergTableCredentials;
import io.trino.plugin.iceberg.IcebergUtil;
import io.trino.plugin.iceberg.delete.DeleteFile;
import io.trino.plugin.iceberg.delete.DeletionVector;
import io.trino.spi.connector.ColumnHandle;
import io.trino.spi.connector.Connector;
import io.trino.spi.connector.ConnectorPageSource;
import io.trino.spi.connector.ConnectorPageSourceProvider;
import io.trino.spi.connector.ConnectorPageSourceProviderFactory;
import io.trino.spi.connector.ConnectorSession;
import io.trino.spi.connector.ConnectorSplit;
import io.trino.spi.connector.ConnectorTableCredentials;
import io.trino.spi.connector.ConnectorTableHandle;
import io.trino.spi.connector.ConnectorTransactionHandle;
import io.trino.spi.connector.DynamicFilter;
import io.trino.spi.connector.MemoryContext;
import io.trino.spi.type.TypeManager;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.apache.iceberg.MetadataColumns;

/**
 * Takes a split's deletion vector out of Trino's hands, and applies it to whole pages. Trino
 * searches the vector for each row and then reads each column through a dictionary, which doubles
 * the time of a scan.
 */
final class VectorScans implements ConnectorPageSourceProvider {
  /** The split's fields change with most releases, so on any other Trino keeps its vectors. */
  static final String TRINO_VERSION = "483";

  /** A bit for each row is then 32 MiB. */
  private static final long MAX_FILE_ROWS = 1 << 28;

  private final ConnectorPageSourceProvider stock;
  private final IcebergFileSystemFactory fileSystems;
  private final IcebergColumnHandle position;

  private VectorScans(
      ConnectorPageSourceProvider stock,
      IcebergFileSystemFactory fileSystems,
      IcebergColumnHandle position) {
    this.stock = stock;
    this.fileSystems = fileSystems;
    this.position = position;
  }

  static Connector wrap(
      Connector connector, IcebergFileSystemFactory fileSystems, TypeManager types) {
    IcebergColumnHandle position = IcebergUtil.getColumnHandle(MetadataColumns.ROW_POSITION, types);
    ConnectorPageSourceProviderFactory scans = connector.getPageSourceProviderFactory();
    ConnectorPageSourceProviderFactory ours =
        () -> new VectorScans(scans.createPageSourceProvider(), fileSystems, position);
    return Decorator.decorate(
        Connector.class,
        connector,
        (method, arguments, stock) ->
            method.equals("getPageSourceProviderFactory") ? ours : stock.call());
  }

  @Override
  public ConnectorPageSource createPageSource(
      ConnectorTransactionHandle transaction,
      ConnectorSession session,
      ConnectorSplit anySplit,
      ConnectorTableHandle table,
      Optional<ConnectorTableCredentials> credentials,
      List<ColumnHandle> columns,
      DynamicFilter filter,
      MemoryContext memory) {
    if (!(anySplit instanceof IcebergSplit split && hasOnlyAVector(split))) {
      return stock.createPageSource(
          transaction, session, anySplit, table, credentials, columns, filter, memory);
    }
    List<ColumnHandle> withPosition = new ArrayList<>(columns);
    withPosition.add(position);
    TrinoFileSystem files =
        fileSystems.create(
            session.getIdentity(), (IcebergTableCredentials) credentials.orElseThrow());
    return new SurvivingRows(
        stock.createPageSource(
            transaction, session, bare(split), table, credentials, withPosition, filter, memory),
        () -> deletedRows(files, split));
  }

  @Override
  public long getMemoryUsage() {
    return stock.getMemoryUsage();
  }

  private static boolean hasOnlyAVector(IcebergSplit split) {
    return split.deletes().size() == 1
        && split.deletes().get(0).isDeletionVector()
        && split.fileRecordCount() <= MAX_FILE_ROWS;
  }

  private static IcebergSplit bare(IcebergSplit split) {
    return new IcebergSplit(
        split.path(),
        split.start(),
        split.length(),
        split.fileSize(),
        split.fileRecordCount(),
        split.fileFormat(),
        split.specId(),
        split.partitionValues(),
        List.of(),
        split.splitWeight(),
        split.fileStatisticsDomain(),
        split.affinityKey(),
        split.dataSequenceNumber(),
        split.fileFirstRowId(),
        split.parquetFileDecryptionData());
  }

  private static long[] deletedRows(TrinoFileSystem files, IcebergSplit split) {
    DeleteFile vector = split.deletes().get(0);
    DeletionVector.Builder positions = DeletionVector.builder();
    try (TrinoInput in =
        files.newInputFile(Location.of(vector.path()), vector.fileSizeInBytes()).newInput()) {
      positions.deserialize(
          in.readFully(
              vector.contentOffset().orElseThrow(), vector.contentSizeInBytes().orElseThrow()));
    } catch (IOException e) {
      throw Failures.of(
          Kind.STORAGE, "Cannot read the deletion vector of " + split.path() + ": " + e, e);
    }
    long rows = split.fileRecordCount();
    long[] bits = new long[(int) (rows / Long.SIZE) + 1];
    positions
        .build()
        .ifPresent(
            all ->
                all.forEachDeletedRow(
                    row -> {
                      if (row < rows) {
                        bits[(int) (row >>> 6)] |= 1L << row;
                      }
                    }));
    return bits;
  }
}
