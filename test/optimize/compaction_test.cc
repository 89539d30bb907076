#include "optimize/compaction_fixture.h"
#include "optimize/compaction_plan.h"
#include "optimize/landing.h"
#include "optimize/write_job.h"

namespace lakegate::optimize {
namespace {

TEST_F(Compaction, MergesInOrderInEveryFormatVersion) {
  for (const int version : {1, 2, 3}) {
    CreateVersion(version);
    for (const int n : {3, 1, 2}) AppendIds(n);
    const std::string before = Head()->metadata_location;
    EXPECT_EQ(Preview("compact")["files"], 3);
    EXPECT_EQ(Head()->metadata_location, before);

    EXPECT_EQ(Run("compact")["new-files"], 1);
    EXPECT_THAT(ReadInOrder(), ElementsAre("3,old", "1,old", "2,old"));
    EXPECT_EQ(Head()->metadata.current_snapshot()->operation(), "replace");
    EXPECT_EQ(Run("compact")["files"], 0);
    ExpectNoLeftovers();
  }
}

TEST_F(Compaction, FoldsDeletesInAndDropsTheirFiles) {
  Create();
  const DataFile first = AppendIds(0, 3);
  const DataFile second = AppendIds(3);
  Commit("delete", {PositionDelete(first, {1}), PositionDelete(second, {0}), EqualityDelete(2),
                    EqualityDelete(99)});
  AppendIds(2);
  EXPECT_EQ(Run("compact")["delete-files"], 4);
  EXPECT_THAT(Read(), ElementsAre("0,old", "2,old"));
  EXPECT_THAT(Live(true), IsEmpty());
}

TEST_F(Compaction, AFileWithNoRowLeftJustGoes) {
  Create();
  Commit("delete", {PositionDelete(AppendIds(0, 2), {0, 1})});
  Run("compact");
  EXPECT_THAT(Live(), IsEmpty());
  EXPECT_THAT(Live(true), IsEmpty());
}

TEST_F(Compaction, KeepsRowLineage) {
  CreateVersion(3);
  Commit("delete", {PositionDelete(AppendIds(0, 3), {1})});
  AppendIds(3, 2);
  const auto lineage = [&] { return Read({}, {scan::RowIdField(), scan::LastUpdatedField()}); };
  const Lines before = lineage();
  ASSERT_THAT(before, ElementsAre("0,old,0,1", "2,old,2,1", "3,old,3,3", "4,old,4,3"));
  Run("compact");
  EXPECT_EQ(lineage(), before);
  Run("cluster", {{"z-order", "name,id"}});
  EXPECT_EQ(lineage(), before);
}

TEST_F(Compaction, FilesStayInTheirSpecAndTakeTheNewSchema) {
  Create({.spec = SpecOf(2, "identity")});
  AppendIds(0);
  AppendIds(1);
  Edit([](table::Draft& draft) {
    iceberg::TableMetadata& table = draft.table();
    table.specs.push_back({++table.default_spec_id});
    table.schemas.push_back(
        {++table.current_schema_id, {Column(1, "key", "long"), Column(3, "n", "int")}});
    table.last_column_id = 3;
  });
  Append("[[2, 7]]");
  Append("[[3, 7]]");
  EXPECT_EQ(Run("compact")["new-files"], 2);
  EXPECT_THAT(Read(), ElementsAre("0,", "1,", "2,7", "3,7"));
  for (const DataFile& file : Live()) {
    EXPECT_EQ(file.partition, file.spec_id == 0 ? iceberg::Partition{"old"} : iceberg::Partition{});
  }
}

TEST_F(Compaction, SortsByTheTablesOrder) {
  Create({.schema = {.fields = {Column(1, "x", "double"), Column(2, "name", "string")}},
          .sort_order = {1, {{2, {}, true, false}, {1, {}, false, true}}}});
  Append(R"([[1.5, "a"], [NaN, "a"], [1, null], [0.0, "a"]])");
  Append(R"([[-2, "a"], [null, "a"], [-0.0, "a"], [1, "ab"], [-Inf, "a"]])");
  Run("cluster");
  EXPECT_THAT(ReadInOrder(), ElementsAre("1.0,ab", ",a", "-Infinity,a", "-2.0,a", "-0.0,a", "0.0,a",
                                         "1.5,a", "NaN,a", "1.0,"));
  EXPECT_EQ(Live()[0].sort_order_id, 1);
}

TEST_F(Compaction, ZOrderLetsEitherColumnSkipFilesWhateverItsRange) {
  Create({.schema = {.fields = {Column(1, "a", "long"), Column(2, "b", "double")}}});
  Json rows = Json::array();
  for (int i = 0; i < 40'000; ++i)
    rows.push_back({random.Below(1000) * 1'000'000, random.Below(1000) / 1e4});
  Append(ToText(rows));
  const Lines before = Read();
  Set("write.target-file-size-bytes", "4000");
  context.memory_bytes = kMiB;
  Run("cluster", {{"z-order", "a, b"}});
  EXPECT_EQ(Read(), before);
  const table::TablePtr head = Head();
  for (const char* where : {"a = 300000000", "b = 0.03"}) {
    const auto query = Must(scan::Bind({head, &head->metadata}, {.where = where}));
    scan::DeleteLoader deletes(store, kMiB);
    const scan::PlanCounts counts =
        Must(scan::ScanTable({store, manifests, deletes}, query)).counts;
    EXPECT_GT(counts.skipped_files, counts.files) << where;
  }
}

TEST_F(Compaction, MoreFilesThanFitInMemoryTakeSeveralCommits) {
  Create({.spec = SpecOf(1, "identity")});
  AppendIds(0, 30);
  AppendIds(20, 10);
  context.memory_bytes = 32 * kKiB;  // Eight files at a time.
  AppendIds(20, 10);
  Run("compact");
  EXPECT_THAT(Read(), SizeIs(50));
  // A partition that a step took only part of needs a second job.
  Run("compact");
  EXPECT_THAT(Live(), SizeIs(30));
}

TEST_F(Compaction, ReadsOnPastBatchesThatAreWhollyDeleted) {
  CreateVersion(3);
  Json rows = Json::array();
  for (int n = 0; n < 2000; ++n) rows.push_back({n, std::string(2000, 'x')});
  const auto first_half =
      std::views::iota(uint64_t{0}, uint64_t{1000}) | std::ranges::to<std::vector>();
  Commit("delete", {PositionDelete(Append(ToText(rows)), first_half)});
  Run("compact");
  EXPECT_EQ(Live().at(0).record_count, 1000);
}

TEST_F(Compaction, GroupsThatFailDoNotKeepLaterOnesFromTheirTurn) {
  Create({.spec = SpecOf(1, "identity")});
  AppendIds(0, 20);
  for (const DataFile& file : Live()) Must(store.Delete(file.path));
  AppendIds(0, 25);
  AppendIds(20, 5);
  context.memory_bytes = 16 * kKiB;  // Two partitions at a time.
  EXPECT_TRUE(Refused(TryRun("compact"), ErrorKind::kCorrupt, "is missing"));
  EXPECT_THAT(Live(), SizeIs(45));
}

TEST_F(Compaction, AJobOfADroppedTableLeavesTheNextOneWithItsNumberAlone) {
  Create();
  AppendIds(0);
  AppendIds(1);
  DuringRewrite([&] {
    Must(Drop(id, catalog::Disposal::kKeepFiles));
    Must(Enqueue(context, Create(), "expire-snapshots", {}, false));
    Must(runner.RunStepOf(id, Runner::Kind::kMetadata));
  });
  EXPECT_EQ(Run("compact")["snapshots"], 0);
}

TEST_F(Compaction, OneMissingFileLeavesOnlyItsPartition) {
  Create({.spec = SpecOf(2, "identity")});
  const DataFile lost = Append(R"([[1, "a"], [2, "b"]])");
  Append(R"([[3, "a"], [4, "b"]])");
  Must(store.Delete(lost.path));
  EXPECT_TRUE(Refused(TryRun("compact"), ErrorKind::kCorrupt, lost.path));
  EXPECT_THAT(Live(), SizeIs(3));
  EXPECT_EQ(Problems()[0]["file"], lost.path);
}

TEST_F(Compaction, NoFailureOfStorageChangesTheRows) {
  for (int failing = 0;; ++failing) {
    Create();
    Commit("delete", {PositionDelete(AppendIds(0, 2), {0})});
    AppendIds(2);
    std::atomic<int> operations = 0;
    store.intercept = [&](auto, auto) -> Status {
      if (operations++ != failing) return {};
      return Fail(ErrorKind::kUnavailable, "injected");
    };
    const bool succeeded = TryRun("compact").has_value();
    store.intercept = nullptr;
    ASSERT_THAT(Read(), ElementsAre("1,old", "2,old")) << failing;
    ExpectNoLeftovers();
    if (operations > failing) continue;
    EXPECT_TRUE(succeeded);
    break;
  }
}

TEST_F(Compaction, AJobOutlivesItsWorker) {
  Create();
  AppendIds(0);
  AppendIds(1);
  Context other = context;
  other.is_worker = true;
  Runner first(other, nullptr, true);
  ThreadPool spare("spare", 1);
  Context third{{committer, uncached, nullptr, stopping, kGiB}, spare, folder.path(), true};
  Runner successor(third, nullptr, true);
  DuringRewrite([&] {
    EXPECT_FALSE(Must(successor.RunStepOf(id, Runner::Kind::kRows)));
    clock.Advance(kMinuteMs);
    Drain(successor);
  });
  Must(Enqueue(context, id, "compact", {}, false));
  Drain(first);
  EXPECT_EQ(ToJson(Jobs()[0])["result"]["files"], 2);
  EXPECT_THAT(Read(), ElementsAre("0,old", "1,old"));
  EXPECT_THAT(Head()->metadata.snapshots, SizeIs(3));
}

TEST_F(Compaction, RunsByItselfOnceEnoughFilesHaveSettled) {
  Create();
  for (int n = 0; n < 9; ++n) AppendIds(n);
  Wait(5 * kMinuteMs, 5 * kSecondMs);
  AppendIds(9);
  Wait(55 * kSecondMs);
  EXPECT_THAT(Live(), SizeIs(10));
  Wait(2 * kMinuteMs);
  EXPECT_THAT(Live(), SizeIs(1));
  EXPECT_THAT(Jobs(), SizeIs(1));
}

TEST_F(Compaction, WaitsWhileAnEngineChangesRowsAndWhileMaintenanceIsOff) {
  Create();
  for (int n = 0; n < 12; ++n) AppendIds(n);
  Edit([&](table::Draft& draft) {
    auto builder = Must(table::SnapshotBuilder::Start(draft, draft.table().current_snapshot(), 77));
    Must(builder.Finish({.summary = {{"operation", "overwrite"}, {"engine-name", "spark"}}}));
    table::MoveBranch(draft.table(), "main", 77);
  });
  EXPECT_EQ(AutomaticPolicy(*Head(), clock.NowMs()).min_files, 200);
  Wait(50 * kMinuteMs, kMinuteMs);
  Set("lakegate.maintenance", "off");
  Wait(kHourMs, kMinuteMs);
  EXPECT_THAT(Live(), SizeIs(12));
  Set("lakegate.maintenance", "auto");
  Wait(3 * kMinuteMs, kMinuteMs);
  EXPECT_THAT(Live(), SizeIs(1));
}

TEST_F(Compaction, MergesDeleteFilesUnaskedAndRewritesAKeyedFileOnlyOnceHalfIsDeleted) {
  Create({.schema = {
              .fields = {{1, "id", {iceberg::TypeId::kLong}, true}, Column(2, "name", "string")},
              .identifier_field_ids = {1}}});
  const DataFile first = AppendIds(0, 100);
  const DataFile second = AppendIds(100, 100);
  Commit("delete", {PositionDelete(second, {0})});
  const auto delete_row = [&](uint64_t row) {
    Commit("delete", {PositionDelete(first, {row})});
    Wait(6 * kSecondMs, 3 * kSecondMs);
  };
  for (uint64_t row = 0; row < 49; ++row) {
    delete_row(row);
    ASSERT_LE(Live(true).size(), 15);
  }
  Run("compact-deletes");
  Wait(5 * kMinuteMs, kMinuteMs);
  ASSERT_FALSE(Live(true).at(0).SoleTarget());
  EXPECT_TRUE(std::ranges::contains(Live(), first.path, &DataFile::path));
  delete_row(49);
  Wait(5 * kMinuteMs, kMinuteMs);
  EXPECT_FALSE(std::ranges::contains(Live(), first.path, &DataFile::path));
  EXPECT_TRUE(std::ranges::contains(Live(), second.path, &DataFile::path));
  EXPECT_THAT(Read(), SizeIs(149));
  ExpectNoLeftovers();
}

// The next writer gets that instant, and abandoning it would give up that writer's files.
TEST_F(Compaction, KeepsNoInstantThatWasRolledBack) {
  state::Job taken_over{.id = 7, .table_id = Create()};
  EXPECT_FALSE(StartWriteJob(context, taken_over));
  EXPECT_EQ(taken_over.instant_ms, 0);
}

TEST_F(Compaction, BacksOffFromFilesThatCannotBeRead) {
  Create({.properties = {{"lakegate.compaction.min-age", "0s"}}});
  for (int n = 0; n < 12; ++n) Must(store.Delete(AppendIds(n).path));
  Wait(10 * kMinuteMs);
  EXPECT_THAT(Jobs(), SizeIs(5));
  EXPECT_THAT(Jobs()[0].error->message, HasSubstr("is missing"));
}

}  // namespace
}  // namespace lakegate::optimize
