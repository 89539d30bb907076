#include "optimize/delete_compaction.h"

#include "keyed/delete_files.h"
#include "optimize/delete_plan.h"
#include "optimize/key_matcher.h"
#include "optimize/write_job.h"
#include "scan/changes.h"
#include "state/files.h"
#include "table/engine/past_commits.h"
#include "table/snapshot_builder.h"

namespace lakegate::optimize {
namespace {

using iceberg::DataFile;
using iceberg::ManifestEntry;
using iceberg::PositionSet;

constexpr int64_t kMaxDeleteRedos = 3;

constexpr const char* kRedosNote = "redos";

struct Deletion {
  DataFile target;
  PositionSet rows;
};

// Writes position deletes or vectors that remove the same rows as a plan's delete files.
class Replacement {
 public:
  Replacement(const Context& context, const iceberg::TableMetadata& table,
              const scan::Planner& planner, const DeletePlan& plan)
      : context_(context),
        table_(table),
        planner_(planner),
        plan_(plan),
        uses_vectors_(table.format_version >= 3),
        loader_(context.store(), context.memory_bytes / 4) {}

  Status Write(int64_t instant_ms) {
    LG_TRY(MatchKeys(context_, table_, planner_, plan_.equality, context_.memory_bytes / 4,
                     [&](const scan::FileTask& task, const PositionSet& rows) {
                       matched_[task.data.file.path] |= rows;
                       return Status();
                     }));
    for (const auto& entry : plan_.positions) {
      LG_TRY(context_.CheckRunning());
      merged_[entry.get()] = LG_TRY(loader_.ReadPositions(entry->file));
    }
    LG_TRY(planner_.Visit([&](const scan::FileTask& task) { return Gather(task); }));
    for (auto& [partition, deletions] : by_partition_) LG_TRY(WriteFiles(deletions, instant_ms));

    for (const auto* files : {&plan_.equality, &plan_.positions}) {
      for (const auto& entry : *files) changes_.removed.push_back(entry->file);
    }
    // An engine's compaction counts on equality deletes applying to its outputs, and looks for new
    // position deletes only in commits that say they delete.
    changes_.operation = plan_.equality.empty() ? iceberg::kReplace : iceberg::kDelete;
    if (!plan_.equality.empty()) changes_.summary.emplace(scan::kSameRowsKey, "true");
    return {};
  }

  // Adds the snapshot, given what has changed since the plan. It may be called again.
  Status Apply(table::Draft& draft, const table::Difference& since, int64_t instant_ms) {
    table::FileChanges changes = changes_;
    if (uses_vectors_) LG_TRY(JoinNewVectors(since, instant_ms, changes));
    LG_TRY(AddSnapshot(draft, changes));
    std::set<std::string> unused = written_;
    for (const ManifestEntry& entry : changes.added) unused.erase(entry.file.path);
    for (const std::string& uri : unused) draft.Discard(uri);
    return {};
  }

  int64_t new_files() const { return std::ssize(changes_.added); }

 private:
  Status Gather(const scan::FileTask& task) {
    const std::string& path = task.data.file.path;
    PositionSet rows;
    scan::Deletes staying;
    for (const auto& entry : task.deletes) {
      if (const auto merged = merged_.find(entry.get()); merged == merged_.end()) {
        staying.push_back(entry);
      } else if (const auto own = merged->second->find(path); own != merged->second->end()) {
        rows |= own->second;
      }
    }
    const auto matched = matched_.extract(path);
    if (!matched && rows.isEmpty()) return {};
    if (matched || uses_vectors_) {
      const PositionSet known = LG_TRY(loader_.Positions(path, staying));
      if (matched) rows |= matched.mapped() - known;
      if (rows.isEmpty()) return {};
      if (uses_vectors_) rows |= known;
    }
    for (const auto& entry : staying) {
      if (entry->file.is_deletion_vector()) changes_.removed.push_back(entry->file);
    }
    by_partition_[uses_vectors_ ? "" : scan::PartitionOf(task.data.file)].push_back(
        {task.data.file, std::move(rows)});
    return context_.CheckRunning();
  }

  Status WriteFiles(std::span<Deletion> deletions, int64_t instant_ms) {
    std::ranges::sort(deletions, {},
                      [](const Deletion& d) -> const std::string& { return d.target.path; });
    while (!deletions.empty()) {
      LG_TRY(context_.CheckRunning());
      std::vector<keyed::RowsToDelete> targets;
      for (int64_t rows = 0; !deletions.empty() && rows < kTargetDeletesPerFile;) {
        targets.push_back({&deletions[0].target, &deletions[0].rows});
        rows += deletions[0].rows.cardinality();
        deletions = deletions.subspan(1);
      }
      LG_TRY(AddFiles(targets, instant_ms, changes_));
    }
    return {};
  }

  Status AddFiles(std::span<const keyed::RowsToDelete> targets, int64_t instant_ms,
                  table::FileChanges& changes) {
    for (DataFile& file :
         LG_TRY(keyed::WriteDeleteFiles(context_.env(), table_, instant_ms, targets))) {
      written_.insert(file.path);
      changes.added.push_back({.file = std::move(file)});
    }
    return {};
  }

  // A data file has one vector at most, so one that it has gained is replaced as well.
  Status JoinNewVectors(const table::Difference& since, int64_t instant_ms,
                        table::FileChanges& changes) {
    std::unordered_map<std::string, Deletion*> ours;
    for (Deletion& deletion : by_partition_[""]) ours.emplace(deletion.target.path, &deletion);
    for (const ManifestEntry& entry : since.removed) {
      if (ours.contains(entry.file.path)) {
        return Fail(ErrorKind::kConflict, "{} is no longer in the table", entry.file.path);
      }
    }
    std::deque<PositionSet> unions;
    std::vector<keyed::RowsToDelete> targets;
    std::unordered_set<std::string> paths;
    std::vector<DataFile> theirs;
    for (const ManifestEntry& entry : since.added) {
      const auto own = ours.find(entry.file.SoleTarget().value_or(""));
      if (own == ours.end() || !entry.file.is_deletion_vector()) continue;
      const scan::Deletes vector = {std::make_shared<const ManifestEntry>(entry)};
      unions.push_back(own->second->rows | LG_TRY(loader_.Positions(own->first, vector)));
      targets.push_back({&own->second->target, &unions.back()});
      paths.insert(own->first);
      theirs.push_back(entry.file);
    }
    const auto is_overtaken = [&](const DataFile& file) {
      return file.is_deletion_vector() && paths.contains(file.SoleTarget().value_or(""));
    };
    std::erase_if(changes.removed, is_overtaken);
    std::erase_if(changes.added, [&](const ManifestEntry& e) { return is_overtaken(e.file); });
    changes.removed.append_range(theirs);
    return AddFiles(targets, instant_ms, changes);
  }

  const Context& context_;
  const iceberg::TableMetadata& table_;
  const scan::Planner& planner_;
  const DeletePlan& plan_;
  const bool uses_vectors_;
  scan::DeleteLoader loader_;
  std::unordered_map<std::string, PositionSet> matched_;  // By equality deletes.
  std::unordered_map<const ManifestEntry*,
                     std::shared_ptr<const scan::DeleteLoader::PositionsByPath>>
      merged_;
  std::map<std::string, std::vector<Deletion>> by_partition_;
  std::set<std::string> written_;
  table::FileChanges changes_;
};

// Fails with kConflict if the head has changed in a way that calls for a new plan.
Status Replace(const Context& context, const table::TableVersion& table,
               const scan::Planner& planner, const DeletePlan& plan, Work& work) {
  const iceberg::SnapshotPtr snapshot = table.metadata.current_snapshot();
  const auto list = LG_TRY(context.manifests.List(snapshot->manifest_list));
  LG_TRY(StartWriteJob(context, work.job));
  const int64_t instant_ms = work.job.instant_ms;
  Replacement replacement(context, table.metadata, planner, plan);
  LG_TRY(context.rewriting
             .Submit([&] { return Guarded([&] { return replacement.Write(instant_ms); }); })
             .get());
  LG_TRY(context.Commit(table.id, false, [&](table::Draft& draft) -> Status {
    if (draft.table().format_version != table.metadata.format_version) {
      return Fail(ErrorKind::kConflict, "the format version has changed");
    }
    // Rows that were deleted by position already have been left out.
    const iceberg::SnapshotPtr head = draft.table().current_snapshot();
    if (head == nullptr || !LG_TRY(table::CommitsSince(draft, snapshot->id, head))) {
      return Fail(ErrorKind::kConflict, "the table was rolled back");
    }
    LG_TRY(replacement.Apply(draft, LG_TRY(ChangesSince(draft, *snapshot, *list)), instant_ms));
    draft.Require(
        [id = table.id, instant_ms](state::Sql& sql) { return EndWriteJob(sql, id, instant_ms); });
    return {};
  }));
  work.Count("new-files", replacement.new_files());
  return {};
}

Result<bool> CompactDeletesStep(const Context& context, Work& work) {
  const table::TablePtr table = LG_TRY(context.committer.Head(work.job.table_id));
  const iceberg::SnapshotPtr snapshot = table->metadata.current_snapshot();
  if (snapshot == nullptr || (work.job.automatic && !table->settings.automatic_maintenance)) {
    return true;
  }
  work.notes.emplace(kHorizonNote, table->metadata.last_sequence_number);
  if (!LG_TRY(HasDeleteFiles(context, *snapshot))) return true;
  const auto planner = LG_TRY(context.InBackground(
      [&] { return scan::Planner::Open(context.manifests, table->metadata, *snapshot, {}); }));
  const DeletePlan plan = LG_TRY(context.InBackground([&] {
    return PlanDeletes(context, *table, planner, work.job,
                       work.notes.value(kHorizonNote, INT64_MAX));
  }));
  if (plan.has_stuck) {
    work.report["note"] =
        "equality deletes stay where files are ORC, Avro, encrypted or listed twice";
  }
  if (plan.equality.empty() && plan.positions.empty()) return true;
  const Status replaced = work.dry_run ? Status() : Replace(context, *table, planner, plan, work);
  if (FailedWith(replaced, ErrorKind::kConflict)) {
    const int64_t redos = work.notes.value(kRedosNote, int64_t{0}) + 1;
    work.notes[kRedosNote] = redos;
    if (redos <= kMaxDeleteRedos) return false;
    work.report["note"] = "writers kept changing some of the files, which are left as they were";
    return true;
  }
  LG_TRY(replaced);
  work.Count("equality-delete-files", std::ssize(plan.equality));
  work.Count("position-delete-files", std::ssize(plan.positions));
  return work.dry_run || !plan.is_partial;
}

}  // namespace

Result<bool> CompactDeletes(const Context& context, Work& work) {
  for (const char* key : {"equality-delete-files", "position-delete-files"}) work.Count(key, 0);
  if (!work.dry_run) work.Count("new-files", 0);
  Result<bool> done = CompactDeletesStep(context, work);
  if (work.job.instant_ms != 0 &&
      AbandonWriteJob(context, work.job.table_id, work.job.instant_ms)) {
    work.job.instant_ms = 0;
  }
  return done;
}

}  // namespace lakegate::optimize
