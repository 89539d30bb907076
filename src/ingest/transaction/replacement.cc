#include "ingest/transaction/replacement.h"

#include <arrow/record_batch.h>

#include "scan/columns.h"
#include "scan/task_reader.h"
#include "state/files.h"

namespace lakegate::ingest {
namespace {

using iceberg::DataFile;
using iceberg::FileContent;
using iceberg::ManifestEntry;

// Equal for tasks that give the same rows.
std::string IdentityOf(const scan::FileTask& task) {
  std::set<std::string> deletes;
  for (const auto& entry : task.deletes) deletes.insert(entry->file.Identity());
  std::string identity = task.data.file.path;
  for (const std::string& file : deletes) identity += '\n' + file;
  return identity;
}

std::unexpected<Error> Overtaken() {
  return Fail(ErrorKind::kConflict, "files of an older partition spec changed meanwhile");
}

}  // namespace

struct Replacement::Survey {
  // Data and delete files of the partitions' own spec.
  std::vector<DataFile> inside;
  // The data files of other specs that may have rows in the partitions.
  std::vector<scan::FileTask> others;
};

Result<Replacement::Survey> Replacement::Look(table::Draft& draft) {
  Survey survey;
  scan::DeleteIndex deletes(draft.table());
  const table::ListPtr list = LG_TRY(draft.ManifestsOf(draft.table().current_snapshot()));
  for (const iceberg::ManifestFile& manifest : *list) {
    const bool is_own_spec = manifest.spec_id == partitions_.spec().spec_id;
    if (!manifest.may_have_live_files() || manifests_outside_.contains(manifest.path) ||
        (is_own_spec && !partitions_.MayBeIn(manifest))) {
      continue;
    }
    const size_t found = survey.inside.size() + survey.others.size();
    for (ManifestEntry& entry : LG_TRY(draft.InheritedEntries(manifest))) {
      if (!entry.is_live()) continue;
      if (is_own_spec) {
        if (partitions_.Contains(entry.file.partition))
          survey.inside.push_back(std::move(entry.file));
      } else if (manifest.holds_deletes) {
        deletes.Add(std::move(entry));
      } else if (partitions_.MayBeIn(draft.table(), entry.file)) {
        survey.others.push_back({std::move(entry), {}});
      }
    }
    if (!manifest.holds_deletes && found == survey.inside.size() + survey.others.size())
      manifests_outside_.insert(manifest.path);
  }
  for (scan::FileTask& task : survey.others) task.deletes = deletes.For(task.data);
  return survey;
}

Result<Replacement::Share> Replacement::ShareOf(const iceberg::TableMetadata& table,
                                                const scan::FileTask& task) {
  std::set<int> ids;
  for (const iceberg::PartitionField& field : partitions_.spec().fields) {
    if (table.schema().FindField(field.source_id) != nullptr) ids.insert(field.source_id);
  }
  const auto sources = scan::SelectFields(table.schema(), std::vector(ids.begin(), ids.end()));
  const auto partitioner = LG_TRY(datafile::Partitioner::For(partitions_.spec(), sources));
  scan::DeleteLoader no_deletes(env_.store, 0);
  const auto reader = LG_TRY(scan::TaskReader::Make(env_.store, no_deletes, table, sources));
  const auto rows = LG_TRY(reader->Open({task.data, {}}));
  bool has_inside = false;
  bool has_outside = false;
  while (const auto batch = LG_TRY(rows->Next())) {
    const scan::RowMask outside = LG_TRY(partitions_.Outside(partitioner, *batch));
    has_inside = has_inside || std::ranges::contains(outside, 0);
    has_outside = has_outside || std::ranges::contains(outside, 1);
    if (has_inside && has_outside) return Share::kSome;
  }
  return has_inside ? Share::kAll : Share::kNone;
}

Status Replacement::CopyOtherRows(const table::TableVersion& table,
                                  const std::vector<scan::FileTask>& tasks) {
  const iceberg::Schema& schema = table.metadata.schema();
  const auto partitioner = LG_TRY(datafile::Partitioner::For(partitions_.spec(), schema));
  scan::DeleteLoader deletes(env_.store, job_.memory_bytes() / 2);
  const auto reader = LG_TRY(scan::TaskReader::Make(env_.store, deletes, table.metadata, schema));
  const auto writer = LG_TRY(job_.OpenWriter(table));
  for (const scan::FileTask& task : tasks) {
    const auto rows = LG_TRY(reader->Open(task));
    while (const auto batch = LG_TRY(rows->Next())) {
      const auto kept =
          LG_TRY(scan::ApplyMask(batch, LG_TRY(partitions_.Outside(partitioner, *batch))));
      if (kept->num_rows() > 0) LG_TRY(writer->Write(kept));
    }
    split_.insert(IdentityOf(task));
  }
  copies_ = LG_TRY(job_.Finish(*writer));
  return {};
}

Status Replacement::Prepare(const table::TablePtr& table) {
  table::Draft draft(env_, table);
  Survey survey = LG_TRY(Look(draft));
  std::vector<scan::FileTask> to_split;
  for (scan::FileTask& task : survey.others) {
    const Share share = LG_TRY(ShareOf(table->metadata, task));
    shares_[task.data.file.path] = share;
    if (share == Share::kSome) to_split.push_back(std::move(task));
  }
  return to_split.empty() ? Status() : CopyOtherRows(*table, to_split);
}

Result<table::FileChanges> Replacement::At(table::Draft& draft) {
  Survey survey = LG_TRY(Look(draft));
  table::FileChanges changes{.operation = std::string(iceberg::kOverwrite),
                             .removed = std::move(survey.inside)};
  std::set<std::string> split;
  for (const scan::FileTask& task : survey.others) {
    const auto share = shares_.find(task.data.file.path);
    if (share == shares_.end()) return Overtaken();
    if (share->second == Share::kNone) continue;
    if (share->second == Share::kSome) split.insert(IdentityOf(task));
    changes.removed.push_back(task.data.file);
    // Compaction drops the delete files that serve several data files, once they serve none.
    for (const auto& deletes : task.deletes) {
      if (deletes->file.content == FileContent::kPositionDeletes && deletes->file.SoleTarget())
        changes.removed.push_back(deletes->file);
    }
  }
  if (split != split_) return Overtaken();
  for (const DataFile& file : copies_) changes.added.push_back({.file = file});
  job_.EndWith(draft);
  return changes;
}

}  // namespace lakegate::ingest
