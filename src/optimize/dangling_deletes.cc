#include "optimize/dangling_deletes.h"

#include "optimize/delete_plan.h"
#include "scan/delete_loader.h"
#include "scan/planner.h"
#include "table/snapshot_builder.h"

namespace lakegate::optimize {
namespace {

using iceberg::DataFile;
using iceberg::FileContent;
using iceberg::ManifestEntry;
using iceberg::PositionSet;
using table::Draft;

Result<std::vector<DataFile>> FindDangling(const Context& context,
                                           const iceberg::TableMetadata& table, bool opens_files) {
  std::vector<DataFile> dangling;
  if (!LG_TRY(HasDeleteFiles(context, *table.current_snapshot()))) return dangling;
  const auto planner =
      LG_TRY(scan::Planner::Open(context.manifests, table, *table.current_snapshot(), {}));
  std::unordered_set<const ManifestEntry*> used;
  scan::DeleteLoader loader(context.store(), context.memory_bytes / 8);
  // Some writers record no bounds of the paths, so that only its rows tell which files one names.
  const auto may_apply = [&](const auto& deletes, const std::string& path) {
    if (!opens_files || deletes->file.content != FileContent::kPositionDeletes ||
        deletes->file.SoleTarget())
      return true;
    const Result<PositionSet> positions = loader.Positions(path, {deletes});
    return !positions || !positions->isEmpty();
  };
  const auto note_used = [&](const scan::FileTask& task) {
    for (const auto& deletes : task.deletes) {
      if (!used.contains(deletes.get()) && may_apply(deletes, task.data.file.path))
        used.insert(deletes.get());
    }
    return context.CheckRunning();
  };
  LG_TRY(planner.VisitTasksWithDeletes(note_used));
  // Dropping a delete file that applies would bring rows back, so that does not rest on digests.
  if (opens_files && used.size() < planner.deletes().all().size()) LG_TRY(planner.Visit(note_used));
  for (const auto& deletes : planner.deletes().all()) {
    if (!used.contains(deletes.get())) dangling.push_back(deletes->file);
  }
  return dangling;
}

}  // namespace

Result<int64_t> DropDanglingDeletes(const Context& context, int64_t table_id, bool dry_run) {
  const table::TablePtr head = LG_TRY(context.committer.Head(table_id));
  const iceberg::SnapshotPtr snapshot = head->metadata.current_snapshot();
  if (snapshot == nullptr) return 0;
  table::FileChanges changes{.operation = std::string(iceberg::kReplace)};
  changes.removed =
      LG_TRY(context.InBackground([&] { return FindDangling(context, head->metadata, !dry_run); }));
  if (dry_run || changes.removed.empty()) return std::ssize(changes.removed);

  const auto list = LG_TRY(context.manifests.List(snapshot->manifest_list));
  const Status dropped = context.Commit(table_id, false, [&](Draft& draft) -> Status {
    LG_TRY(ChangesSince(draft, *snapshot, *list));
    LG_TRY(AddSnapshot(draft, changes));
    return {};
  });
  // They do no harm until the next compaction.
  if (FailedWith(dropped, ErrorKind::kConflict)) return 0;
  return dropped.transform([&] { return std::ssize(changes.removed); });
}

}  // namespace lakegate::optimize
