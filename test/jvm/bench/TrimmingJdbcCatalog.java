import java.util.List;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.LocationProvider;
import org.apache.iceberg.jdbc.JdbcCatalog;

/**
 * JdbcCatalog, dropping old snapshots within each commit as Lakegate does. A separate expiry job
 * would cost it further commits and conflicts.
 */
final class TrimmingJdbcCatalog extends JdbcCatalog {
  private final int snapshotsKept;

  TrimmingJdbcCatalog(int snapshotsKept) {
    this.snapshotsKept = snapshotsKept;
  }

  private TableMetadata trimmed(TableMetadata table) {
    List<Snapshot> all = table.snapshots();
    int excess = all.size() - snapshotsKept;
    return excess <= 0
        ? table
        : TableMetadata.buildFrom(table).removeSnapshots(all.subList(0, excess)).build();
  }

  @Override
  protected TableOperations newTableOps(TableIdentifier name) {
    TableOperations operations = super.newTableOps(name);
    return new TableOperations() {
      @Override
      public void commit(TableMetadata base, TableMetadata updated) {
        operations.commit(base, trimmed(updated));
      }

      @Override
      public TableMetadata current() {
        return operations.current();
      }

      @Override
      public TableMetadata refresh() {
        return operations.refresh();
      }

      @Override
      public FileIO io() {
        return operations.io();
      }

      @Override
      public String metadataFileLocation(String fileName) {
        return operations.metadataFileLocation(fileName);
      }

      @Override
      public LocationProvider locationProvider() {
        return operations.locationProvider();
      }
    };
  }
}
