import java.util.HashMap;
import java.util.Map;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.rest.RESTCatalog;

/** What Iceberg's catalog tests expect of the client they are given. */
final class KitSupport {
  private KitSupport() {}

  static RESTCatalog connect(Map<String, String> extra) {
    var properties = new HashMap<>(extra);
    // Two tests wait for a commit that can never land to use up its retries.
    properties.put("table-default.commit.retry.max-wait-ms", "100");
    properties.put("table-default.default-key1", "catalog-default-key1");
    properties.put("table-default.default-key2", "catalog-default-key2");
    properties.put("table-default.override-key3", "catalog-default-key3");
    properties.put("table-override.override-key3", "catalog-override-key3");
    properties.put("table-override.override-key4", "catalog-override-key4");
    for (int key = 1; key <= 3; key++) {
      properties.put("view-default.key" + key, "catalog-default-key" + key);
    }
    properties.put("view-override.key3", "catalog-override-key3");
    properties.put("view-override.key4", "catalog-override-key4");
    return Lake.connect(properties);
  }

  /** Drops everything beneath a namespace, except the tables that wait for their audit. */
  static void empty(RESTCatalog catalog, Namespace parent) {
    for (Namespace namespace : catalog.listNamespaces(parent)) {
      if (!namespace.equals(Lake.DB)) {
        empty(catalog, namespace);
        catalog.listTables(namespace).forEach(table -> catalog.dropTable(table, false));
        catalog.listViews(namespace).forEach(catalog::dropView);
        catalog.dropNamespace(namespace);
      }
    }
  }
}
