#include "optimize/delete_plan.h"

#include "optimize/compaction_plan.h"
#include "scan/open_file.h"

namespace lakegate::optimize {
namespace {

using iceberg::ManifestEntry;

// A step takes about one delete for each this many bytes of memory. A position takes up to 2 in a
// set, and is in two sets at once.
constexpr int64_t kBytesPerDelete = 16;

bool IsEquality(const ManifestEntry& entry) {
  return entry.file.content == iceberg::FileContent::kEqualityDeletes;
}

// What only the data files tell about the delete files.
struct DeleteSurvey {
  // The partitions in which some data file has several position delete files.
  std::unordered_set<std::string> crowded;
  // Those of a data file that has something which cannot be read, or that is listed twice: a new
  // position delete would reach both copies, though the old one may be older than the second.
  std::unordered_set<const ManifestEntry*> stuck;
  std::unordered_map<uint64_t, int> copies;  // By PathHash.

  void Add(const scan::FileTask& task) {
    bool is_readable = scan::CheckReadable(task.data.file).has_value();
    int position_files = 0;
    for (const auto& deletes : task.deletes) {
      if (IsEquality(*deletes)) continue;
      ++position_files;
      is_readable = is_readable && scan::CheckReadable(deletes->file);
    }
    if (position_files > 1) crowded.insert(scan::PartitionOf(task.data.file));
    if (is_readable && copies[iceberg::PathHash(task.data.file.path)] == 1) return;
    for (const auto& deletes : task.deletes) stuck.insert(deletes.get());
  }
};

Result<DeleteSurvey> SurveyDeletes(const Context& context, const scan::Planner& planner) {
  iceberg::Digest targets;
  LG_TRY(planner.VisitTasksWithDeletes([&](const scan::FileTask& task) {
    targets.push_back(iceberg::PathHash(task.data.file.path));
    return context.CheckRunning();
  }));
  iceberg::SortUnique(targets);
  DeleteSurvey survey;
  for (const iceberg::ManifestFile& manifest : planner.data_manifests()) {
    const iceberg::Digest live = LG_TRY(context.manifests.LiveAmong(manifest, targets));
    for (const uint64_t hash : live) ++survey.copies[hash];
  }
  LG_TRY(planner.VisitTasksWithDeletes([&](const scan::FileTask& task) {
    survey.Add(task);
    return context.CheckRunning();
  }));
  return survey;
}

bool AnySettled(const table::TableVersion& table, const scan::Deletes& files, int64_t now_ms) {
  std::unordered_set<int64_t> young;
  for (const auto* snapshots : {&table.metadata.snapshots, &table.retired}) {
    for (const iceberg::SnapshotPtr& snapshot : *snapshots) {
      if (now_ms - snapshot->timestamp_ms < table.settings.compaction_min_age_ms) {
        young.insert(snapshot->id);
      }
    }
  }
  return std::ranges::any_of(
      files, [&](const auto& file) { return !young.contains(file->snapshot_id.value_or(0)); });
}

// They merge by the same tiers as data files, with their rows for a size.
std::vector<Group> PlanMerges(const table::TableVersion& table, const scan::Deletes& files,
                              const state::Job& job) {
  CompactionPolicy policy =
      job.automatic ? AutomaticPolicy(table, job.created_ms) : CompactionPolicy();
  policy.target_bytes = kTargetDeletesPerFile;
  std::vector<FileFacts> facts;
  for (const auto& entry : files) {
    facts.push_back({scan::PartitionOf(entry->file),
                     std::clamp<int64_t>(entry->file.record_count, 0, kTargetDeletesPerFile)});
  }
  return PlanCompaction(facts, policy);
}

}  // namespace

Result<bool> HasDeleteFiles(const Context& context, const iceberg::Snapshot& snapshot) {
  const auto list = LG_TRY(context.manifests.List(snapshot.manifest_list));
  return std::ranges::any_of(*list, [](const iceberg::ManifestFile& manifest) {
    return manifest.holds_deletes && manifest.may_have_live_files();
  });
}

Result<DeletePlan> PlanDeletes(const Context& context, const table::TableVersion& table,
                               const scan::Planner& planner, const state::Job& job,
                               int64_t last_sequence_number) {
  DeletePlan plan;
  scan::Deletes files = planner.deletes().all();
  std::erase_if(files, [&](const auto& entry) {
    return entry->file.is_deletion_vector() || entry->file_sequence_number > last_sequence_number;
  });
  const int64_t min_files = job.automatic ? AutomaticPolicy(table, job.created_ms).min_files : 1;
  const bool has_equality =
      std::ranges::any_of(files, [](const auto& entry) { return IsEquality(*entry); });
  if (!has_equality && std::ssize(files) < std::max<int64_t>(min_files, 1)) return plan;
  std::ranges::stable_sort(files, {}, [](const auto& entry) { return entry->sequence_number; });
  const DeleteSurvey survey = LG_TRY(SurveyDeletes(context, planner));

  scan::Deletes equality;
  scan::Deletes positions;
  for (const auto& entry : files) {
    if (survey.stuck.contains(entry.get()) || !scan::CheckReadable(entry->file)) {
      plan.has_stuck = plan.has_stuck || IsEquality(*entry);
    } else if (IsEquality(*entry)) {
      equality.push_back(entry);
    } else if (survey.crowded.contains(scan::PartitionOf(entry->file))) {
      positions.push_back(entry);
    }
  }
  if (job.automatic && (AreDeletesContested(table, job.created_ms) ||
                        !AnySettled(table, equality, job.created_ms))) {
    equality.clear();
  }

  int64_t room = context.memory_bytes / kBytesPerDelete;
  const auto is_full = [&] {
    plan.is_partial =
        room < 0 || plan.equality.size() + plan.positions.size() >= kMaxFilesPerCommit;
    return plan.is_partial;
  };
  const auto take = [&](const auto& entry, scan::Deletes& into) {
    room -= std::clamp<int64_t>(entry->file.record_count, 0, INT32_MAX);
    into.push_back(entry);
  };
  for (const auto& entry : equality) {
    if (is_full()) return plan;
    take(entry, plan.equality);
  }
  for (const Group& group : PlanMerges(table, positions, job)) {
    if (is_full()) return plan;
    for (const size_t i : group) take(positions[i], plan.positions);
  }
  return plan;
}

Result<table::Difference> ChangesSince(table::Draft& draft, const iceberg::Snapshot& planned,
                                       const iceberg::ManifestList& list) {
  const iceberg::SnapshotPtr head = draft.table().current_snapshot();
  const table::ListPtr now = LG_TRY(draft.ManifestsOf(head));
  auto difference = LG_TRY(table::Compare(
      list, *now, [&](const auto& manifest) { return draft.InheritedEntries(manifest); }));
  const auto is_old = [&](const ManifestEntry& entry) {
    return entry.sequence_number <= planned.sequence_number;
  };
  // A vector that has gone may have hidden position delete files.
  const auto is_vector = [](const ManifestEntry& entry) { return entry.file.is_deletion_vector(); };
  const bool rolled_back = head == nullptr || head->sequence_number < planned.sequence_number;
  if (std::ranges::any_of(difference.added, is_old) ||
      (rolled_back && std::ranges::any_of(difference.removed, is_vector))) {
    return Fail(ErrorKind::kConflict, "older files have come back");
  }
  return difference;
}

}  // namespace lakegate::optimize
