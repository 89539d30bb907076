#include "optimize/expiry.h"

#include "iceberg/table_editor.h"
#include "state/files.h"
#include "storage/uri.h"
#include "table/retention.h"
#include "table/summary.h"

namespace lakegate::optimize {
namespace {

using table::Draft;

table::Settings RulesFor(const Request& request, table::Settings settings) {
  if (!request.older_than_ms && !request.retain_last) return settings;
  settings.snapshots_target = request.retain_last.value_or(1);
  settings.snapshots_min_age_ms = request.older_than_ms.value_or(0);
  settings.snapshots_max = INT64_MAX;
  settings.has_snapshot_rules = true;
  settings.max_snapshot_age_ms.reset();
  return settings;
}

// A commit records the same only if the table cleans up by itself.
void RecordGarbage(Draft& draft, const iceberg::TableMetadata& before,
                   const std::set<int64_t>& ids) {
  std::vector<iceberg::SnapshotPtr> retired;
  for (const iceberg::SnapshotPtr& snapshot : before.snapshots) {
    if (ids.contains(snapshot->id)) retired.push_back(snapshot);
  }
  std::vector<std::string> statistics;
  std::ranges::set_difference(StatisticsFiles(before), StatisticsFiles(draft.table()),
                              std::back_inserter(statistics));
  draft.Require([retired, statistics, table_id = draft.base().id, now_ms = draft.now_ms(),
                 grace_ms = draft.settings().delete_after_ms](state::Sql& sql) -> Status {
    for (const iceberg::SnapshotPtr& snapshot : retired) {
      LG_TRY(RecordRetiredSnapshot(sql, table_id, snapshot->id, snapshot->manifest_list, now_ms,
                                   /*asked=*/true));
    }
    for (const std::string& path : statistics) {
      LG_TRY(RecordDeadFile(sql, table_id, storage::CanonicalUri(path), now_ms + grace_ms,
                            /*asked=*/true));
    }
    return {};
  });
}

}  // namespace

Result<bool> ExpireSnapshots(const Context& context, Work& work) {
  table::Retirement retired;
  int64_t past_versions = 0;
  LG_TRY(context.Commit(work.job.table_id, work.dry_run, [&](Draft& draft) -> Status {
    const table::Settings settings = draft.settings();
    if (!settings.gc_enabled) return Invalid("gc.enabled is false, so no snapshot may expire");
    const iceberg::TableMetadata before = draft.table();
    retired = LG_TRY(RetireSnapshots(draft, RulesFor(work.request, settings)));
    if (!settings.cleans_up()) RecordGarbage(draft, before, retired.snapshot_ids);
    const Request& request = work.request;
    std::vector<std::string> names = retired.refs;
    for (const int64_t id : retired.snapshot_ids) names.push_back(fmt::format("snapshot {}", id));
    if (!request.older_than_ms && !request.retain_last) return work.NoteRemoval(std::move(names));
    const int64_t listed = std::ranges::count_if(
        draft.table().snapshots, [](const auto& snapshot) { return !table::IsStandIn(*snapshot); });
    const table::Expiry expiry{
        .until_ms = draft.now_ms() - std::min(request.older_than_ms.value_or(0), draft.now_ms()),
        .spared = std::max<int64_t>(0, request.retain_last.value_or(1) - listed)};
    const auto find_last = [expiry, table_id = draft.base().id,
                            now_ms = draft.now_ms()](state::Sql& sql) {
      return LastExpiredVersion(sql, table_id, expiry, now_ms);
    };
    const int64_t last = LG_TRY(context.database().Read(find_last));
    past_versions = LG_TRY(context.database().Read(
        [&](state::Sql& sql) { return CountVersionsUpTo(sql, draft.base().id, last); }));
    draft.Expire(expiry);
    if (past_versions > 0) names.push_back(fmt::format("past versions up to {}", last));
    if (!request.if_fingerprint.empty()) {
      draft.Require([find_last, last](state::Sql& sql) -> Status {
        if (LG_TRY(find_last(sql)) <= last) return {};
        return Fail(ErrorKind::kConflict, "a consumer has moved on, so more would expire");
      });
    }
    return work.NoteRemoval(std::move(names));
  }));
  work.report = {{"snapshots", retired.snapshot_ids.size()}, {"refs", retired.refs.size()}};
  if (past_versions > 0) work.report["past-versions"] = past_versions;
  for (const int64_t id : retired.snapshot_ids) work.Mention("snapshot-ids", id);
  return true;
}

}  // namespace lakegate::optimize
