import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.Map;
import java.util.UUID;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.Table;
import org.apache.iceberg.exceptions.CommitFailedException;
import org.apache.iceberg.exceptions.ValidationException;
import org.apache.iceberg.util.SnapshotUtil;
import org.junit.jupiter.api.Test;

/** The commits of Flink, Kafka Connect and Spark streaming, and how each finds its progress. */
class StreamingWriterTest {
  private static final String CHECKPOINT = "flink.max-committed-checkpoint-id";
  private static final String OFFSETS = "kafka.connect.offsets.control.sink";

  /** The newest value of `key` among the snapshots whose summary has `writerKey` = `writer`. */
  private static String progress(Table table, String writerKey, String writer, String key) {
    table.refresh();
    for (Snapshot snapshot : SnapshotUtil.currentAncestors(table)) {
      if (writer.equals(snapshot.summary().get(writerKey))) {
        return snapshot.summary().get(key);
      }
    }
    return null;
  }

  private static String offsets(Iterable<Snapshot> ancestors) {
    for (Snapshot snapshot : ancestors) {
      if (snapshot.summary().containsKey(OFFSETS)) {
        return snapshot.summary().get(OFFSETS);
      }
    }
    return "{}";
  }

  /** An upsert of one key that came twice within a checkpoint. */
  private static void flinkUpsert(Table table, String job, long checkpoint, long id) {
    DataFile both = Lake.data(table, id, id);
    table
        .newRowDelta()
        .addRows(both)
        .addDeletes(Lake.deleteId(table, id))
        .addDeletes(Lake.deleteAt(table, both, 0))
        .set("flink.job-id", job)
        .set("flink.operator-id", "sink")
        .set(CHECKPOINT, String.valueOf(checkpoint))
        .commit();
  }

  private static void connectAppend(Table table, String expected, String next, long id) {
    table
        .newAppend()
        .appendFile(Lake.data(table, id))
        .validateWith(ancestors -> offsets(ancestors).equals(expected))
        .set(OFFSETS, next)
        .set("kafka.connect.commit-id", UUID.randomUUID().toString())
        .commit();
  }

  @Test
  void flinkUpsertLandsBesideOtherWriters() {
    Table table = Lake.create(2);
    Lake.append(table, 1, 2);
    Runnable rivals =
        () -> {
          Lake.append(table, 1, 3);
          flinkUpsert(table, "other", 7, 2);
        };

    flinkUpsert(Overtaken.by(table, rivals), "job", 1, 1);

    assertThat(Lake.ids(table)).containsExactly(1L, 2L, 3L);
  }

  @Test
  void stalledFlinkCommitLosesToTheRestartedJob() {
    Table table = Lake.create(2);
    Table stalled = Overtaken.by(table, () -> flinkUpsert(table, "job", 2, 2));

    assertThatThrownBy(() -> flinkUpsert(stalled, "job", 1, 1))
        .isInstanceOf(CommitFailedException.class);

    assertThat(progress(table, "flink.job-id", "job", CHECKPOINT)).isEqualTo("2");
  }

  @Test
  void kafkaConnectLandsBesideOthersAndItsZombieIsFenced() {
    Table table = Lake.create(2);
    connectAppend(Overtaken.by(table, () -> Lake.append(table, 1)), "{}", "{\"0\":1}", 2);
    table.updateProperties().set("commit.retry.num-retries", "4").commit();
    Table zombie = Overtaken.by(table, () -> connectAppend(table, "{\"0\":1}", "{\"0\":2}", 3));

    assertThatThrownBy(() -> connectAppend(zombie, "{\"0\":1}", "{\"0\":2}", 3))
        .isInstanceOf(ValidationException.class);

    assertThat(Lake.ids(table)).containsExactly(1L, 2L, 3L);
  }

  @Test
  void everyWriterFindsItsProgressAfterItsSnapshotHasRetired() {
    Table table =
        Lake.create(
            Map.of(
                "lakegate.maintenance", "auto",
                "lakegate.snapshots.target", "8",
                "lakegate.snapshots.min-age", "0s"));
    flinkUpsert(table, "a", 1, 100);
    flinkUpsert(table, "a", 2, 100);
    flinkUpsert(table, "b", 5, 101);
    connectAppend(table, "{}", "{\"0\":9}", 102);
    table
        .newFastAppend()
        .appendFile(Lake.data(table, 103))
        .set("spark.sql.streaming.queryId", "query")
        .set("spark.sql.streaming.epochId", "3")
        .commit();
    long lastMarked = table.currentSnapshot().snapshotId();

    for (long id = 0; id < 25; id++) {
      Lake.append(table, id);
      assertThat(progress(table, "flink.job-id", "a", CHECKPOINT)).isEqualTo("2");
      assertThat(progress(table, "flink.job-id", "b", CHECKPOINT)).isEqualTo("5");
      assertThat(offsets(SnapshotUtil.currentAncestors(table))).isEqualTo("{\"0\":9}");
      assertThat(
              progress(
                  table, "spark.sql.streaming.queryId", "query", "spark.sql.streaming.epochId"))
          .isEqualTo("3");
    }

    assertThat(table.snapshot(lastMarked)).isNull();
    assertThat(table.snapshots()).hasSizeLessThan(16);
    assertThat(Lake.ids(table)).hasSize(29).doesNotHaveDuplicates();
  }
}
