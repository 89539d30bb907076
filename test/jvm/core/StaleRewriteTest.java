import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.Map;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.DeleteFile;
import org.apache.iceberg.RewriteFiles;
import org.apache.iceberg.Table;
import org.apache.iceberg.exceptions.CommitFailedException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Compactions and row-level changes that a rival overtakes, with retries off. */
class StaleRewriteTest {
  private Table table;
  private DataFile first;
  private DataFile second;

  private void start(int formatVersion, String rebase) {
    table =
        Lake.create(Map.of("format-version", "" + formatVersion, "lakegate.commit.rebase", rebase));
    first = Lake.append(table, 1, 2);
    second = Lake.append(table, 3, 4);
  }

  private void start(int formatVersion) {
    start(formatVersion, "safe");
  }

  private RewriteFiles rewriteOfBoth(Table writer) {
    return writer
        .newRewrite()
        .validateFromSnapshot(writer.currentSnapshot().snapshotId())
        .deleteFile(first)
        .deleteFile(second)
        .addFile(Lake.data(table, 1, 2, 3, 4));
  }

  /** As Spark does it: the output keeps the sequence number that the job started from. */
  private void compact(Table writer) {
    rewriteOfBoth(writer).dataSequenceNumber(writer.currentSnapshot().sequenceNumber()).commit();
  }

  private void deleteAt(Table writer, DataFile file, long position) {
    writer
        .newRowDelta()
        .validateFromSnapshot(writer.currentSnapshot().snapshotId())
        .addDeletes(Lake.deleteAt(table, file, position))
        .commit();
  }

  private Table overtakenBy(Runnable rival) {
    return Overtaken.by(table, rival);
  }

  private static void assertRefused(Runnable commit, String named) {
    assertThatThrownBy(commit::run)
        .isInstanceOf(CommitFailedException.class)
        .hasMessageContaining(named);
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3})
  void compactionLandsBesideAppends(int formatVersion) {
    start(formatVersion);

    compact(overtakenBy(() -> Lake.append(table, 5)));

    assertThat(Lake.ids(table)).containsExactly(1L, 2L, 3L, 4L, 5L);
    assertThat(table.currentSnapshot().removedDataFiles(table.io()))
        .extracting(DataFile::location)
        .containsExactlyInAnyOrder(first.location(), second.location());
  }

  @Test
  void compactionLandsAfterItsManifestsWereRewritten() {
    start(2);
    Runnable rival =
        () -> {
          Lake.append(table, 5);
          table.rewriteManifests().clusterBy(file -> 0).commit();
        };

    compact(overtakenBy(rival));

    assertThat(Lake.ids(table)).containsExactly(1L, 2L, 3L, 4L, 5L);
  }

  @Test
  void equalityDeleteStillAppliesAfterCompaction() {
    start(2);

    compact(overtakenBy(() -> table.newRowDelta().addDeletes(Lake.deleteId(table, 2)).commit()));

    assertThat(Lake.ids(table)).containsExactly(1L, 3L, 4L);
  }

  @Test
  void compactionThatWouldEscapeAnEqualityDeleteIsRefused() {
    start(2);
    DeleteFile delete = Lake.deleteId(table, 2);
    Table stale = overtakenBy(() -> table.newRowDelta().addDeletes(delete).commit());

    assertRefused(rewriteOfBoth(stale)::commit, delete.location());

    assertThat(Lake.ids(table)).containsExactly(1L, 3L, 4L);
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 3})
  void compactionDoesNotReviveADeletedRow(int formatVersion) {
    start(formatVersion);

    assertRefused(() -> compact(overtakenBy(() -> deleteAt(table, first, 0))), "part=0");

    assertThat(Lake.ids(table)).containsExactly(2L, 3L, 4L);
  }

  @Test
  void compactionLandsBesideADeletionVectorOfAnotherFile() {
    start(3);
    DataFile third = Lake.append(table, 5, 6);

    compact(overtakenBy(() -> deleteAt(table, third, 0)));

    assertThat(Lake.ids(table)).containsExactly(1L, 2L, 3L, 4L, 6L);
  }

  @Test
  void filesAreCompactedOnlyOnce() {
    start(2);

    assertRefused(() -> compact(overtakenBy(() -> compact(table))), "part=0");

    assertThat(Lake.ids(table)).containsExactly(1L, 2L, 3L, 4L);
  }

  @Test
  void compactionDoesNotReviveADeletedFile() {
    start(2);
    Table stale = overtakenBy(() -> table.newDelete().deleteFile(first).commit());

    assertRefused(() -> compact(stale), first.location());

    assertThat(Lake.ids(table)).containsExactly(3L, 4L);
  }

  @Test
  void rewriteOfDeleteFilesLandsBesideAppends() {
    start(2);
    DeleteFile old = Lake.deleteAt(table, first, 0);
    table.newRowDelta().addDeletes(old).commit();
    long sequenceNumber = table.currentSnapshot().sequenceNumber();

    overtakenBy(() -> Lake.append(table, 5))
        .newRewrite()
        .deleteFile(old)
        .addFile(Lake.deleteAt(table, first, 0), sequenceNumber)
        .commit();

    assertThat(Lake.ids(table)).containsExactly(2L, 3L, 4L, 5L);
    assertThat(table.currentSnapshot().summary()).containsEntry("total-delete-files", "1");
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 3})
  void manifestRewriteLandsBesideAppends(int formatVersion) {
    start(formatVersion);

    overtakenBy(() -> Lake.append(table, 5)).rewriteManifests().clusterBy(file -> 0).commit();

    assertThat(Lake.ids(table)).containsExactly(1L, 2L, 3L, 4L, 5L);
    assertThat(table.currentSnapshot().allManifests(table.io())).hasSize(2);
  }

  @Test
  void manifestRewriteDoesNotReviveADeletedFile() {
    start(2);
    Table stale = overtakenBy(() -> table.newDelete().deleteFile(first).commit());

    assertRefused(stale.rewriteManifests().clusterBy(file -> 0)::commit, "manifest");

    assertThat(Lake.ids(table)).containsExactly(3L, 4L);
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 3})
  void deleteLandsBesideACompactionOfOtherFiles(int formatVersion) {
    start(formatVersion);
    DataFile third = Lake.append(table, 5, 6);

    deleteAt(overtakenBy(() -> compact(table)), third, 0);

    assertThat(Lake.ids(table)).containsExactly(1L, 2L, 3L, 4L, 6L);
  }

  @ParameterizedTest
  @ValueSource(strings = {"safe", "snapshot-isolation"})
  void deleteFromACompactedFileIsRefused(String rebase) {
    start(2, rebase);

    assertRefused(() -> deleteAt(overtakenBy(() -> compact(table)), first, 0), first.location());

    assertThat(Lake.ids(table)).containsExactly(1L, 2L, 3L, 4L);
  }

  @Test
  void deleteBesideAnAppendIsRefusedByDefault() {
    start(2);

    assertRefused(() -> deleteAt(overtakenBy(() -> Lake.append(table, 1)), first, 0), "part=0");

    assertThat(Lake.ids(table)).containsExactly(1L, 1L, 2L, 3L, 4L);
  }

  @Test
  void snapshotIsolationGivesEachFileOneDeletionVector() {
    start(3, "snapshot-isolation");
    DataFile third = Lake.append(table, 5, 6);

    deleteAt(overtakenBy(() -> deleteAt(table, second, 0)), first, 0);
    table.refresh();
    Table stale = overtakenBy(() -> deleteAt(table, third, 0));
    assertRefused(() -> deleteAt(stale, third, 1), "this commit also deletes");

    assertThat(Lake.ids(table)).containsExactly(2L, 4L, 6L);
  }

  @Test
  void snapshotIsolationStillGuardsReplacedPartitions() {
    start(2, "snapshot-isolation");
    Table stale = overtakenBy(() -> Lake.append(table, 5));

    assertRefused(stale.newReplacePartitions().addFile(Lake.data(table, 9))::commit, "part=0");

    assertThat(Lake.ids(table)).containsExactly(1L, 2L, 3L, 4L, 5L);
  }
}
