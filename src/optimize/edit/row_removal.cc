#include "optimize/edit/row_removal.h"

#include <arrow/api.h>

#include "access/commit_audit.h"
#include "base/text.h"
#include "keyed/delete_files.h"
#include "optimize/edit/row_finder.h"
#include "optimize/rewriter.h"
#include "table/summary.h"
#include "table/write_pin.h"

namespace lakegate::optimize {
namespace {

using iceberg::DataFile;
using iceberg::PositionSet;
using iceberg::TableMetadata;

// Each round reads only what was committed during the one before.
constexpr int kRoundsBesideWriters = 3;

// Turns chosen rows into the files of a commit.
class RemovalWriter {
 public:
  RemovalWriter(const Context& context, int64_t table_id, table::WritePin& pin)
      : context_(context),
        table_id_(table_id),
        pin_(pin),
        loader_(context.store(), context.memory_bytes / 8) {}

  // Writes only for the files whose chosen rows differ from those of earlier calls.
  Result<table::FileChanges> Write(const TableMetadata& table, std::span<const ChosenRows> chosen) {
    table::FileChanges changes;
    // A position delete file serves one partition, and a Puffin file any number.
    std::map<std::string, std::vector<Target>> groups;
    for (const auto& [task, positions] : chosen) {
      const DataFile& file = task.data.file;
      PositionSet gone = LG_TRY(loader_.Positions(file.path, task.deletes)) | positions;
      const bool is_emptied = std::cmp_greater_equal(gone.cardinality(), file.record_count);
      const bool is_removed = is_emptied || table.format_version == 1;
      if (is_removed) changes.removed.push_back(file);
      for (const auto& deletes : task.deletes) {
        if (deletes->file.content == iceberg::FileContent::kPositionDeletes &&
            deletes->file.SoleTarget() && (is_removed || table.format_version >= 3)) {
          changes.removed.push_back(deletes->file);
        }
      }
      if (is_emptied) continue;
      // A deletion vector replaces all of a file's position deletes.
      groups[table.format_version == 1 ? file.path : scan::PartitionOf(file)].push_back(
          {&task, table.format_version >= 3 ? gone : positions});
    }
    for (const std::vector<Target>& group : std::views::values(groups)) {
      std::string key = std::to_string(table.format_version);
      for (const auto& [task, positions] : group)
        key += task->data.file.path + '\0' + iceberg::EncodeDeletionVector(positions);
      if (!written_.contains(key)) written_.emplace(key, LG_TRY(WriteGroup(table, group)));
      for (const DataFile& file : written_[key]) changes.added.push_back({.file = file});
    }
    return changes;
  }

  // The files that were written for earlier rounds, and that these changes do not use.
  std::set<std::string> UnusedBy(const table::FileChanges& changes) const {
    std::set<std::string> unused;
    for (const DataFile& file : std::views::values(written_) | std::views::join)
      unused.insert(file.path);
    for (const iceberg::ManifestEntry& entry : changes.added) unused.erase(entry.file.path);
    return unused;
  }

 private:
  struct Target {
    const scan::FileTask* task;
    PositionSet positions;
  };

  Result<std::vector<DataFile>> WriteGroup(const TableMetadata& table,
                                           std::span<const Target> group) {
    const int64_t instant_ms = LG_TRY(pin_.Begin(table_id_));
    std::vector<DataFile> files;
    if (table.format_version == 1) {
      // This format has no delete files, so the other rows are copied.
      const Input input{.task = *group[0].task, .except = group[0].positions};
      files = LG_TRY(LG_TRY(Rewriter::Make(context_, table, {}, instant_ms, 1))->Copy({&input, 1}))
                  .outputs;
    } else {
      std::vector<keyed::RowsToDelete> targets;
      for (const auto& [task, positions] : group) targets.push_back({&task->data.file, &positions});
      files = LG_TRY(keyed::WriteDeleteFiles(context_.env(), table, instant_ms, targets));
    }
    pin_.Add(files);
    return files;
  }

  const Context& context_;
  const int64_t table_id_;
  table::WritePin& pin_;
  scan::DeleteLoader loader_;
  std::map<std::string, std::vector<DataFile>> written_;
};

int64_t CountChosen(std::span<const ChosenRows> chosen) {
  int64_t rows = 0;
  for (const ChosenRows& some : chosen) rows += static_cast<int64_t>(some.positions.cardinality());
  return rows;
}

std::string_view OperationOf(const table::FileChanges& changes) {
  const auto adds = std::ranges::count_if(changes.added, [](const iceberg::ManifestEntry& entry) {
    return entry.file.content == iceberg::FileContent::kData;
  });
  if (adds == 0) return iceberg::kDelete;
  const bool only_adds = adds == std::ssize(changes.added) && changes.removed.empty();
  return only_adds ? iceberg::kAppend : iceberg::kOverwrite;
}

}  // namespace

Result<Edited> EditRows(const Context& context, int64_t table_id, const RowEdit& edit) {
  table::TablePtr seen = LG_TRY(context.committer.Head(table_id));
  std::vector<ChosenRows> chosen = LG_TRY(edit.choose(seen->metadata));
  if (edit.dry_run) return Edited{CountChosen(chosen)};

  table::WritePin pin(context.env());
  RemovalWriter writer(context, table_id, pin);
  std::vector<DataFile> added;
  if (edit.write) added = LG_TRY(edit.write(LG_TRY(pin.Begin(table_id))));
  pin.Add(added);
  for (int round = 0; round < kRoundsBesideWriters; ++round) {
    LG_TRY(writer.Write(seen->metadata, chosen));
    const table::TablePtr head = LG_TRY(context.committer.Head(table_id));
    if (head->metadata_location == seen->metadata_location) break;
    seen = head;
    chosen = LG_TRY(edit.choose(seen->metadata));
  }

  Edited edited;
  const auto apply = [&](table::Draft& draft) -> Status {
    if (draft.base().metadata_location != seen->metadata_location) {
      chosen = LG_TRY(edit.choose(draft.base().metadata));
      seen = std::make_shared<table::TableVersion>(draft.base());
    }
    edited = {CountChosen(chosen)};
    table::FileChanges changes = LG_TRY(writer.Write(draft.table(), chosen));
    for (const std::string& uri : writer.UnusedBy(changes)) draft.Discard(uri);
    for (const DataFile& file : added) changes.added.push_back({.file = file});
    pin.EndWith(draft);
    if (changes.added.empty() && changes.removed.empty()) return {};
    changes.operation = OperationOf(changes);
    changes.summary = edit.summary;
    edited.snapshot = LG_TRY(AddSnapshot(draft, changes));
    access::AuditCommit(draft, table::SummaryText(*edited.snapshot, table::kCommandKey),
                        *edited.snapshot);
    return {};
  };
  // A transaction of one table shares its draft with no other change, so the head is in storage.
  const Status committed = context.committer.CommitTogether({{table_id, {apply}}});
  if (committed || IsUnknownOutcome(committed)) pin.Keep();
  LG_TRY(committed);
  return edited;
}

std::string LiveRowsKey(const scan::FileTask& task) {
  const DeletesDigest digest = DeletesDigest::Of(task.deletes, INT64_MAX);
  return fmt::format("{} {} {}", digest.positions, digest.equality, task.data.file.path);
}

Result<Edited> DeleteWhere(const Context& context, int64_t table_id, std::string_view where,
                           std::string_view author, bool dry_run) {
  scan::DeleteLoader deletes(context.store(), context.memory_bytes / 4);
  std::unordered_map<std::string, PositionSet> found;
  int schema_id = -1;
  RowEdit edit{.summary = {{std::string(table::kCommandKey), "delete"}}, .dry_run = dry_run};
  if (!author.empty()) edit.summary.emplace(table::kAuthorKey, author);
  edit.choose = [&](const TableMetadata& table) -> Result<std::vector<ChosenRows>> {
    const iceberg::Expression filter = LG_TRY(ParseWhere(where, table.schema()));
    if (schema_id != table.current_schema_id) found.clear();
    schema_id = table.current_schema_id;
    std::vector<ChosenRows> chosen;
    const iceberg::SnapshotPtr head = table.current_snapshot();
    if (head == nullptr) return chosen;
    const auto finder = LG_TRY(RowFinder::Make(context, deletes, table, schema_id, filter));
    const auto planner = LG_TRY(scan::Planner::Open(context.manifests, table, *head, {filter}));
    LG_TRY(planner.Visit([&](scan::FileTask&& task) -> Status {
      const std::string key = LiveRowsKey(task);
      if (!found.contains(key)) found.emplace(key, LG_TRY(finder.Find(task)));
      if (!found[key].isEmpty()) chosen.push_back({std::move(task), found[key]});
      return {};
    }));
    return chosen;
  };
  return EditRows(context, table_id, edit);
}

}  // namespace lakegate::optimize
