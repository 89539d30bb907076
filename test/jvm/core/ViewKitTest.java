import java.util.Map;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.rest.RESTCatalog;
import org.apache.iceberg.view.ViewCatalogTests;
import org.junit.jupiter.api.BeforeEach;

/** Iceberg's own tests of views. */
class ViewKitTest extends ViewCatalogTests<RESTCatalog> {
  private static final RESTCatalog CATALOG = KitSupport.connect(Map.of());

  @BeforeEach
  void startEmpty() {
    KitSupport.empty(CATALOG, Namespace.empty());
  }

  @Override
  protected RESTCatalog catalog() {
    return CATALOG;
  }

  @Override
  protected Catalog tableCatalog() {
    return CATALOG;
  }

  @Override
  protected boolean requiresNamespaceCreate() {
    return true;
  }

  @Override
  protected boolean supportsServerSideRetry() {
    return true;
  }
}
