import java.nio.file.Path;
import java.util.Map;
import org.apache.iceberg.catalog.CatalogTests;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.rest.RESTCatalog;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Disabled;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Iceberg's own tests of namespaces and tables. */
class TableKitTest extends CatalogTests<RESTCatalog> {
  private static final RESTCatalog CATALOG = KitSupport.connect(Map.of());

  @BeforeEach
  void startEmpty() {
    KitSupport.empty(CATALOG, Namespace.empty());
  }

  @Override
  @Test
  @Disabled("The server answers from its copy of the metadata file, which never changes")
  public void testLoadTableWithMissingMetadataFile(@TempDir Path folder) {}

  @Override
  protected RESTCatalog catalog() {
    return CATALOG;
  }

  @Override
  protected RESTCatalog initCatalog(String name, Map<String, String> properties) {
    return KitSupport.connect(properties);
  }

  @Override
  protected String baseTableLocation(TableIdentifier table) {
    return "file:" + System.getProperty("java.io.tmpdir") + "/" + table;
  }

  @Override
  protected boolean requiresNamespaceCreate() {
    return true;
  }

  @Override
  protected boolean supportsNestedNamespaces() {
    return true;
  }

  @Override
  protected boolean supportsServerSideRetry() {
    return true;
  }

  @Override
  protected boolean supportsVariant() {
    return true;
  }
}
