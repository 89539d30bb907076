#include "optimize/edit/history_rewriter.h"

#include "state/files.h"
#include "table/history/timeline.h"
#include "table/snapshot_builder.h"

namespace lakegate::optimize {
namespace {

using iceberg::SnapshotPtr;
using iceberg::TableMetadata;
using state::Sql;

constexpr int64_t kVersionsRewrittenTogether = 256;

using VisitBatch = std::function<Status(std::span<state::PastVersion>)>;

Status VisitNewestFirst(const Context& context, int64_t table_id, const VisitBatch& visit) {
  for (int64_t before = INT64_MAX;;) {
    auto versions = LG_TRY(context.database().Read([&](Sql& sql) {
      return VersionsBefore(sql, table_id, before, kVersionsRewrittenTogether);
    }));
    if (versions.empty()) return {};
    LG_TRY(context.CheckRunning());
    before = versions.back().number;
    LG_TRY(visit(versions));
  }
}

// Gives the number of the last version that it has visited.
Result<int64_t> VisitVersions(const Context& context, int64_t table_id, int64_t after,
                              const VisitBatch& visit) {
  while (true) {
    auto versions = LG_TRY(context.database().Read(
        [&](Sql& sql) { return VersionsAfter(sql, table_id, after, kVersionsRewrittenTogether); }));
    if (versions.empty()) return after;
    LG_TRY(context.CheckRunning());
    after = versions.back().number;
    LG_TRY(visit(versions));
  }
}

std::string TaskOfMark(std::string_view mark) {
  return std::string(mark.substr(0, mark.find(' ')));
}

}  // namespace

// The listed snapshots and the past versions are examined together, in order of time.
Status HistoryRewriter::Examine(const TableMetadata& table) {
  if (table.format_version != table_.format_version || table.location != table_.location)
    return Fail(ErrorKind::kOverloaded, "the table's definition keeps changing");
  // New files may have new columns and partitions.
  table_.schemas = table.schemas;
  table_.current_schema_id = table.current_schema_id;
  table_.specs = table.specs;
  auto listed = table.snapshots.begin();
  const auto catch_up = [&](int64_t time_ms) -> Status {
    for (; listed != table.snapshots.end() && (*listed)->timestamp_ms <= time_ms; ++listed) {
      if (!table::IsStandIn(**listed)) LG_TRY(snapshots_.Examine(**listed));
    }
    return {};
  };
  int64_t first_unseen = INT64_MAX;
  examined_version_ =
      LG_TRY(VisitVersions(context_, table_id_, examined_version_, [&](auto versions) -> Status {
        for (const state::PastVersion& version : versions) {
          const SnapshotPtr snapshot = LG_TRY(table::SnapshotOf(version));
          LG_TRY(catch_up(snapshot->timestamp_ms - 1));
          // A version that is newer than `table` may have columns that it does not know.
          if (snapshot->timestamp_ms > table.last_updated_ms)
            first_unseen = std::min(first_unseen, version.number);
          if (version.number < first_unseen) LG_TRY(snapshots_.Examine(*snapshot));
        }
        return {};
      }));
  examined_version_ = std::min(examined_version_, first_unseen - 1);
  LG_TRY(catch_up(INT64_MAX));
  for (const SnapshotPtr& snapshot : table.snapshots) LG_TRY(snapshots_.Examine(*snapshot));
  return {};
}

Status HistoryRewriter::Prepare(const TableMetadata& table) {
  LG_TRY(Examine(table));
  for (const SnapshotPtr& snapshot : table.snapshots) LG_TRY(snapshots_.Rewrite(snapshot));
  LG_TRY(VisitVersions(context_, table_id_, prepared_version_, [&](auto versions) -> Status {
    for (const state::PastVersion& version : versions) {
      if (version.number <= examined_version_)
        LG_TRY(snapshots_.Rewrite(LG_TRY(table::SnapshotOf(version))));
    }
    return {};
  }));
  prepared_version_ = examined_version_;
  return {};
}

Status HistoryRewriter::RewriteList(table::Draft& draft, const std::string& mark,
                                    std::string_view author,
                                    const std::function<Status(table::Draft&)>& change) {
  TableMetadata& table = draft.table();
  const std::string task = TaskOfMark(mark);
  std::string& present =
      table.properties.try_emplace(std::string(table::kRewritingProperty), "erase").first->second;
  // An erasure that failed is simply done again.
  if (draft.base().settings.is_rewriting && (task != "erase" || present != task))
    return Fail(ErrorKind::kOverloaded,
                "the table's last {} has not finished; if its job has failed, run it again",
                TaskOfMark(present));
  present = mark;
  committed_ms_ = draft.now_ms();
  LG_TRY(Examine(table));
  std::map<int64_t, SnapshotPtr> originals;
  for (SnapshotPtr& snapshot : table.snapshots) {
    const SnapshotPtr original = std::exchange(snapshot, LG_TRY(snapshots_.Rewrite(snapshot)));
    if (original->manifest_list != snapshot->manifest_list) originals[original->id] = original;
  }
  StringMap summary = {
      {"operation", std::string(task == "erase" ? iceberg::kOverwrite : iceberg::kReplace)},
      {"engine-name", "lakegate"},
      {std::string(table::kCommandKey), task}};
  if (!author.empty()) summary.emplace(table::kAuthorKey, author);
  if (change) LG_TRY(change(draft));
  for (const auto& [name, ref] : std::map(table.refs)) {
    if (ref.is_branch && originals.contains(ref.snapshot_id))
      LG_TRY(AddCommit(draft, name, *originals[ref.snapshot_id], summary));
  }
  draft.Require([originals, id = table_id_, now_ms = draft.now_ms()](Sql& sql) -> Status {
    for (const SnapshotPtr& original : std::views::values(originals))
      LG_TRY(RecordRetiredSnapshot(sql, id, original->id, original->manifest_list, now_ms, true));
    return {};
  });
  return {};
}

// A MERGE that began before must find that its files have gone, and a stale commit that it is
// stale.
Status HistoryRewriter::AddCommit(table::Draft& draft, const std::string& branch,
                                  const iceberg::Snapshot& original, StringMap summary) {
  const SnapshotPtr parent = draft.table().SnapshotOf(branch);
  auto builder =
      LG_TRY(table::SnapshotBuilder::Start(draft, parent, draft.env().random.PositiveId()));
  LG_TRY(builder.Write(LG_TRY(snapshots_.RemovalsFrom(original))));
  table::Counts::SetTotals(parent.get(), {}, {}, summary);
  table::MoveBranch(draft.table(), branch,
                    LG_TRY(builder.Finish({.summary = std::move(summary)}))->id);
  return {};
}

Status HistoryRewriter::ExamineVersions(const IsEarlier& is_earlier) {
  LG_TRY(VisitVersions(context_, table_id_, 0, [&](auto versions) -> Status {
    for (const state::PastVersion& version : versions) {
      const SnapshotPtr snapshot = LG_TRY(table::SnapshotOf(version));
      if (is_earlier(*snapshot)) LG_TRY(snapshots_.Examine(*snapshot));
    }
    return {};
  }));
  return {};
}

// Nothing thins the versions out meanwhile. The newest go first, so that after a crash each copy of
// a file still lives over consecutive versions.
Status HistoryRewriter::RewriteVersions(const IsEarlier& is_earlier) {
  return VisitNewestFirst(context_, table_id_,
                          [&](auto versions) { return RewriteSome(versions, is_earlier); });
}

Status HistoryRewriter::RewriteSome(std::span<state::PastVersion> versions,
                                    const IsEarlier& is_earlier) {
  std::vector<std::pair<const state::PastVersion*, std::string>> changed;
  for (state::PastVersion& version : versions) {
    const SnapshotPtr original = LG_TRY(table::SnapshotOf(version));
    if (!is_earlier(*original)) continue;
    LG_TRY(snapshots_.Examine(*original));
    const SnapshotPtr copy = LG_TRY(snapshots_.Rewrite(original));
    if (copy == original) continue;
    version.snapshot_json = copy->json_text;
    changed.emplace_back(&version, std::exchange(version.manifest_list, copy->manifest_list));
  }
  if (changed.empty()) return {};
  return context_.database().Write([&](Sql& sql) -> Status {
    sql.QueueFor(table_id_);
    for (const auto& [version, old_list] : changed) {
      LG_TRY(UpdateVersion(sql, table_id_, *version));
      LG_TRY(RecordRetiredSnapshot(sql, table_id_, version->snapshot_id, old_list, context_.NowMs(),
                                   true));
    }
    return {};
  });
}

}  // namespace lakegate::optimize
