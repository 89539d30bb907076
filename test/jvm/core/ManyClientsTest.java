import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.Table;
import org.junit.jupiter.api.Test;

class ManyClientsTest {
  private static final int CLIENTS = 32;
  private static final int APPENDS = 100;

  private record Link(long sequenceNumber, long id, Long parentId) {}

  /** Returns each of the client's snapshots as the table showed it after the commit. */
  private static List<Link> write(Table shared, int client) throws Exception {
    List<Link> links = new ArrayList<>();
    try (var catalog = Lake.connect(Map.of())) {
      Table table = catalog.loadTable(Lake.nameOf(shared));
      for (int number = 0; number < APPENDS; number++) {
        var append = table.newAppend().appendFile(Lake.data(table, client * APPENDS + number));
        long id = append.apply().snapshotId();
        append.commit();
        Snapshot own = table.snapshot(id);
        links.add(new Link(own.sequenceNumber(), id, own.parentId()));
      }
    }
    return links;
  }

  @Test
  void everyAppendLandsOnceInOneLine() throws Exception {
    Table table =
        Lake.create(Map.of("lakegate.maintenance", "auto", "lakegate.snapshots.max", "200"));
    List<Callable<List<Link>>> clients = new ArrayList<>();
    IntStream.range(0, CLIENTS).forEach(client -> clients.add(() -> write(table, client)));

    var history = new TreeMap<Long, Link>();
    var pool = Executors.newFixedThreadPool(CLIENTS);
    for (var client : pool.invokeAll(clients)) {
      client.get().forEach(link -> history.put(link.sequenceNumber(), link));
    }
    pool.shutdown();

    assertThat(history).hasSize(CLIENTS * APPENDS);
    for (Link link : history.values()) {
      // There is none where the server's own compaction came between.
      Link before = history.get(link.sequenceNumber() - 1);
      if (before != null) {
        assertThat(link.parentId()).isEqualTo(before.id());
      }
    }
    assertThat(Lake.ids(table)).isEqualTo(LongStream.range(0, CLIENTS * APPENDS).boxed().toList());
  }
}
