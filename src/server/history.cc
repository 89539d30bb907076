#include "server/history.h"

#include "base/text.h"
#include "iceberg/table_editor.h"
#include "optimize/edit/revert.h"
#include "optimize/retyped.h"
#include "scan/row_counter.h"
#include "server/lake.h"
#include "table/committer.h"
#include "table/snapshot_builder.h"
#include "table/summary.h"

namespace lakegate::server {
namespace {

using iceberg::SnapshotPtr;
using table::Recalled;

constexpr int64_t kPastManifestsCacheBytes = 16 * kMiB;

// Without a named author, the program that made the commit.
std::string AuthorOf(const iceberg::Snapshot& snapshot) {
  for (const std::string_view key :
       {table::kAuthorKey, {"trino_user"}, {"engine-name"}, {"iceberg-version"}}) {
    if (const std::string_view text = table::SummaryText(snapshot, key); !text.empty())
      return std::string(text);
  }
  return "";
}

// An engine's removal of orphans does not know of the server's history, and may have taken files.
Status CheckFilesExist(table::Environment& env, const Recalled& recalled, const SnapshotPtr& head) {
  std::unordered_set<std::string> current;
  if (head != nullptr) {
    if (const auto list = env.manifests.List(head->manifest_list))
      current.insert_range(std::views::transform(**list, &iceberg::ManifestFile::path));
  }
  const auto check = [&](const std::string& uri) -> Status {
    const auto object = env.store.Open(uri);
    return object || object.error().kind == ErrorKind::kForbidden ? Status()
                                                                  : std::unexpected(object.error());
  };
  const Status found = [&]() -> Status {
    LG_TRY(check(recalled.snapshot->manifest_list));
    const table::ListPtr list = LG_TRY(env.manifests.List(recalled.snapshot->manifest_list));
    for (const iceberg::ManifestFile& manifest : *list) {
      if (current.contains(manifest.path)) continue;
      std::vector<std::string> uris = {manifest.path};
      LG_TRY(env.manifests.VisitFilesOf(manifest,
                                        [&](const auto& file) { uris.push_back(file.path); }));
      LG_TRY(env.io.ForEach(uris.size(), [&](size_t i) { return check(uris[i]); }));
    }
    return {};
  }();
  if (!FailedWith(found, ErrorKind::kNotFound)) return found;
  return Fail(ErrorKind::kUnprocessable,
              "snapshot {} has lost a file, perhaps to an engine's clean-up: {}",
              recalled.snapshot->id, found.error().message);
}

// Makes the change with the snapshot in the table's list.
Status PointAt(Lake& lake, const table::TablePtr& table, const Recalled& target, bool dry_run,
               const std::function<Status(table::Draft&)>& point) {
  if (table->metadata.FindSnapshot(target.snapshot->id) == nullptr)
    LG_TRY(CheckFilesExist(lake.env(), target, table->metadata.current_snapshot()));
  const auto apply = [&](table::Draft& draft) {
    return optimize::ApplyUnlessOutdated(draft, [&](table::Draft&) {
      return Reinstate(draft, target).and_then([&] { return point(draft); });
    });
  };
  if (dry_run) return table::Draft(lake.env(), table).Apply(0, apply);
  LG_TRY(lake.committer().Commit(table->id, {apply}));
  return {};
}

Json DescribeTarget(const Recalled& target, bool dry_run) {
  return {{"snapshot-id", target.snapshot->id},
          {"time", FormatTime(target.snapshot->timestamp_ms)},
          {"dry-run", dry_run}};
}

}  // namespace

Result<Json> DescribeHistory(Lake& lake, const catalog::TableName& name,
                             const table::HistoryQuery& query) {
  const table::RecalledHistory history =
      LG_TRY(RecallHistory(lake.env(), LG_TRY(lake.Load(name)), query));
  const auto& all = history.table.snapshots;
  // Apart from the commit queue's, so that old manifests do not push out those that writers need.
  iceberg::ManifestReader manifests(lake.env().store, kPastManifestsCacheBytes);
  // On remote storage a thousand lists would take long one by one. The counter meets any error.
  std::ignore = lake.env().io.ForEach(all.size(), [&](size_t i) {
    std::ignore = manifests.List(all[i]->manifest_list);
    return Status();
  });
  const auto counts = scan::RowCounter(lake.env().store, manifests, history.table).CountHistory();
  const std::set<SnapshotPtr> wanted(history.snapshots.begin(), history.snapshots.end());
  Json entries = Json::array();
  for (const auto& [snapshot, rows] : std::views::zip(all, counts)) {
    if (!wanted.contains(snapshot)) continue;
    Json refs = Json::array();
    for (const auto& [ref_name, ref] : history.table.refs) {
      if (ref.snapshot_id == snapshot->id) refs.push_back(ref_name);
    }
    entries.push_back(
        {{"snapshot-id", snapshot->id},
         {"parent-snapshot-id", snapshot->parent_id ? Json(*snapshot->parent_id) : Json()},
         {"time", FormatTime(snapshot->timestamp_ms)},
         {"operation", snapshot->operation()},
         {"author", AuthorOf(*snapshot)},
         {"added-rows", scan::JsonOrNull(rows.added)},
         {"deleted-rows", scan::JsonOrNull(rows.deleted)},
         {"rows", scan::JsonOrNull(rows.total)},
         {"refs", std::move(refs)},
         {"summary", snapshot->summary}});
  }
  return Json{{"snapshots", std::move(entries)}};
}

Result<Json> Rollback(Lake& lake, const catalog::TableName& name, const table::When& when,
                      bool dry_run, std::optional<int64_t> if_head) {
  if (!when.snapshot && !when.as_of_ms) return Invalid("give a snapshot, or a time with as-of");
  const table::TablePtr table = LG_TRY(lake.LoadWhole(name));
  const Recalled target = LG_TRY(Recall(lake.env(), table, when));
  SnapshotPtr previous;
  LG_TRY(PointAt(lake, table, target, dry_run, [&](table::Draft& draft) -> Status {
    LG_TRY(optimize::CheckHead(draft.table(), if_head));
    previous = draft.table().current_snapshot();
    table::MoveBranch(draft.table(), iceberg::kMainBranch, target.snapshot->id);
    return {};
  }));
  scan::RowCounter counter(lake.env().store, lake.env().manifests, *target.table);
  Json report = DescribeTarget(target, dry_run);
  report["rows"] = scan::JsonOrNull(counter.Count(target.snapshot));
  report["previous-snapshot-id"] = previous ? Json(previous->id) : Json();
  report["previous-rows"] = scan::JsonOrNull(counter.Count(previous));
  return report;
}

Result<Json> Tag(Lake& lake, const catalog::TableName& name, const std::string& tag,
                 const table::When& when, std::optional<int64_t> retain_ms, bool dry_run) {
  if (tag.empty() || !IsUtf8(tag)) return Invalid("'{}' cannot name a tag", Excerpt(tag));
  if (retain_ms && *retain_ms < 1) return Invalid("a tag's retention must be positive");
  const table::TablePtr table = LG_TRY(lake.LoadWhole(name));
  const Recalled target = LG_TRY(Recall(lake.env(), table, when));
  const int64_t age_ms = lake.env().clock.NowMs() - target.snapshot->timestamp_ms;
  if (retain_ms && *retain_ms <= age_ms) {
    return Invalid(
        "a tag's retention counts from its snapshot's time, which is {}; give a longer one",
        FormatTime(target.snapshot->timestamp_ms));
  }
  LG_TRY(PointAt(lake, table, target, dry_run, [&](table::Draft& draft) -> Status {
    if (const auto found = draft.table().refs.find(tag); found != draft.table().refs.end()) {
      if (found->second.is_branch)
        return Invalid("'{}' is a branch; choose another name", Excerpt(tag));
      return Invalid("the tag '{}' exists; to move it, first remove it with --delete",
                     Excerpt(tag));
    }
    return iceberg::TableEditor(draft.table())
        .SetRef(
            tag,
            {.snapshot_id = target.snapshot->id, .is_branch = false, .max_ref_age_ms = retain_ms});
  }));
  Json report = DescribeTarget(target, dry_run);
  report["tag"] = tag;
  return report;
}

}  // namespace lakegate::server
