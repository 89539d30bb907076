import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.Map;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.junit.jupiter.api.Test;

class AwkwardNamesTest {
  private static final List<String> NAMES =
      List.of("a b", "a+b", "a/b", "50%", "a%20b", "a%2Fb", "a.b", "a?b#c", "Straße 数据 🦆");

  private static TableIdentifier named(String name) {
    return TableIdentifier.of("top level", "x+y/z", name, name);
  }

  @Test
  void everyNameIsKeptApart() {
    var catalog = Lake.connect(Map.of("rest-page-size", "2"));
    var parent = Namespace.of("top level", "x+y/z");
    catalog.createNamespace(Namespace.of("top level"));
    catalog.createNamespace(parent);
    for (String name : NAMES) {
      catalog.createNamespace(named(name).namespace());
      Lake.append(catalog.createTable(named(name), Lake.SCHEMA), NAMES.indexOf(name));
    }

    assertThat(catalog.listNamespaces(parent))
        .extracting(namespace -> namespace.level(2))
        .containsExactlyInAnyOrderElementsOf(NAMES);
    for (String name : NAMES) {
      Namespace namespace = named(name).namespace();
      assertThat(catalog.listTables(namespace)).containsExactly(named(name));
      var renamed = TableIdentifier.of(namespace, name + name);
      catalog.renameTable(named(name), renamed);
      Table table = catalog.loadTable(renamed);
      assertThat(Lake.ids(table)).containsExactly((long) NAMES.indexOf(name));
      assertThat(catalog.dropTable(renamed)).isTrue();
      assertThat(catalog.dropNamespace(namespace)).isTrue();
    }
  }
}
