import org.apache.iceberg.BaseTable;
import org.apache.iceberg.HasTableOperations;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.LocationProvider;

/** Java reloads before each attempt, so a commit is stale only if a rival lands just before it. */
final class Overtaken implements TableOperations {
  private final TableOperations operations;
  private Runnable rival;

  private Overtaken(TableOperations operations, Runnable rival) {
    this.operations = operations;
    this.rival = rival;
  }

  /** Another client's handle on the table. The rival runs as its first commit is being sent. */
  static Table by(Table table, Runnable rival) {
    var loaded = (HasTableOperations) Lake.CATALOG.loadTable(Lake.nameOf(table));
    return new BaseTable(new Overtaken(loaded.operations(), rival), table.name());
  }

  @Override
  public void commit(TableMetadata base, TableMetadata updated) {
    Runnable once = rival;
    rival = () -> {};
    once.run();
    operations.commit(base, updated);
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
}
