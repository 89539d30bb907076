#include "maintain/retyped.h"

#include <arrow/type.h>

#include "base/text.h"
#include "datafile/arrow_schema.h"
#include "datafile/parquet_reader.h"

namespace lakegate::maintain {
namespace {

using commit::Draft;
using iceberg::DataFile;
using iceberg::TableMetadata;

// Holds "old:new,old:new".
constexpr const char* kProperty = "lakegate.schema.retyped";

bool Holds(const arrow::FieldVector& fields, int id) {
  return std::ranges::any_of(fields, [&](const auto& field) {
    return datafile::FieldIdOf(*field) == id || Holds(field->type()->fields(), id);
  });
}

bool HasMetrics(const DataFile& file, int id) {
  return iceberg::Find(file.column_sizes, id) != nullptr ||
         iceberg::Find(file.value_counts, id) != nullptr;
}

Result<bool> HasOldField(Draft& draft, const DataFile& file, int old_id, int new_id) {
  if (file.content != iceberg::FileContent::kData)
    return std::ranges::contains(file.equality_ids, old_id);
  if (HasMetrics(file, new_id)) return false;
  if (HasMetrics(file, old_id) || file.format != "PARQUET") return HasMetrics(file, old_id);
  // The writer kept no metrics of the column, so only the file can tell.
  const iceberg::NameMapping no_names;
  datafile::ParquetReadOptions options{.name_mapping = &no_names};
  for (const iceberg::Schema& schema : draft.table().schemas) {
    for (const iceberg::Field& field : schema.fields) {
      if (!std::ranges::contains(options.field_ids, field.id))
        options.field_ids.push_back(field.id);
    }
  }
  const auto reader =
      LG_TRY(datafile::ParquetReader::Open(LG_TRY(draft.env().store.Open(file.path)), options));
  return Holds(reader->schema()->fields(), old_id);
}

Status CheckAddedFiles(Draft& draft, const iceberg::SnapshotPtr& snapshot, int old_id, int new_id) {
  const commit::ListPtr list = LG_TRY(draft.ManifestsOf(snapshot));
  for (const iceberg::ManifestFile& manifest : *list) {
    if (manifest.added_snapshot_id != snapshot->id) continue;
    for (const iceberg::ManifestEntry& entry : LG_TRY(draft.InheritedEntries(manifest))) {
      if (entry.status != iceberg::EntryStatus::kAdded ||
          !LG_TRY(HasOldField(draft, entry.file, old_id, new_id))) {
        continue;
      }
      return Invalid(
          "{} was written before column '{}' changed its type; load the table and write the rows "
          "again",
          entry.file.path, Excerpt(draft.table().schema().PathOf(new_id)));
    }
  }
  return {};
}

Status CheckNotFromBefore(const TableMetadata& table, const iceberg::Snapshot& snapshot, int old_id,
                          int new_id) {
  const iceberg::Schema* schema = table.FindSchema(snapshot.schema_id.value_or(-1));
  if (schema == nullptr || schema->FindField(old_id) == nullptr) return {};
  return Invalid(
      "snapshot {} is from before column '{}' changed its type, so a branch would read the column "
      "as null; read the snapshot by its id or a tag",
      snapshot.id, Excerpt(table.schema().PathOf(new_id)));
}

}  // namespace

std::map<int, int> RetypedFields(const TableMetadata& table) {
  std::map<int, int> fields;
  for (const std::string& pair : Split(table.Property(kProperty).value_or(""), ',')) {
    const std::vector<std::string> ids = Split(pair, ':');
    const auto old_id = ParseInteger(ids.front());
    const auto new_id = ParseInteger(ids.back());
    if (old_id && new_id && old_id != new_id &&
        table.schema().FindField(static_cast<int>(*new_id)) != nullptr) {
      fields.emplace(*old_id, *new_id);
    }
  }
  return fields;
}

void NoteRetypedField(TableMetadata& table, int old_id, int new_id) {
  std::string& pairs = table.properties[kProperty];
  pairs += std::format("{}{}:{}", pairs.empty() ? "" : ",", old_id, new_id);
}

Status ApplyUnlessOutdated(Draft& draft, const std::function<Status(Draft&)>& change) {
  const TableMetadata& table = draft.table();
  if (!table.properties.contains(kProperty)) return change(draft);
  const auto old_refs = table.refs;
  const std::set<int64_t> earlier = draft.NewSnapshotIds();
  LG_TRY(change(draft));
  std::set<int64_t> added = draft.NewSnapshotIds();
  std::erase_if(added, [&](int64_t id) { return earlier.contains(id); });

  for (const auto& [old_id, new_id] : RetypedFields(table)) {
    for (const int64_t id : added) {
      if (const auto snapshot = table.FindSnapshot(id))
        LG_TRY(CheckAddedFiles(draft, snapshot, old_id, new_id));
    }
    for (const auto& [name, ref] : table.refs) {
      iceberg::SnapshotPtr start = ref.is_branch ? table.FindSnapshot(ref.snapshot_id) : nullptr;
      while (start != nullptr && added.contains(start->id))
        start = table.FindSnapshot(start->parent_id.value_or(-1));
      const auto old = old_refs.find(name);
      const bool stays = old != old_refs.end() && old->second.is_branch && start != nullptr &&
                         old->second.snapshot_id == start->id;
      if (start != nullptr && !stays) LG_TRY(CheckNotFromBefore(table, *start, old_id, new_id));
    }
  }
  return {};
}

}  // namespace lakegate::maintain
