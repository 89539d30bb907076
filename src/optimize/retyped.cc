#include "optimize/retyped.h"

#include <arrow/type.h>

#include "base/text.h"
#include "datafile/arrow_schema.h"
#include "datafile/parquet_reader.h"
#include "table/retypes.h"

namespace lakegate::optimize {
namespace {

using iceberg::DataFile;
using iceberg::TableMetadata;
using table::Draft;
using table::kRetypedProperty;

// As RetypedFields gives them.
using Renewals = std::map<int, int>;

std::optional<int> FindOldId(const arrow::FieldVector& fields, const Renewals& renewals) {
  for (const auto& field : fields) {
    if (const auto id = datafile::FieldIdOf(*field); id && renewals.contains(*id)) return id;
    if (const auto id = FindOldId(field->type()->fields(), renewals)) return id;
  }
  return std::nullopt;
}

bool HasMetrics(const DataFile& file, int id) {
  return iceberg::Find(file.column_sizes, id) != nullptr ||
         iceberg::Find(file.value_counts, id) != nullptr;
}

Result<std::optional<int>> FindOldId(Draft& draft, const DataFile& file,
                                     const iceberg::Schema* written, const Renewals& renewals) {
  const bool is_data = file.content == iceberg::FileContent::kData;
  bool is_unsure = false;
  for (const auto& [old_id, new_id] : renewals) {
    if (is_data ? HasMetrics(file, old_id) && !HasMetrics(file, new_id)
                : std::ranges::contains(file.equality_ids, old_id))
      return old_id;
    is_unsure = is_unsure || (is_data && !HasMetrics(file, new_id));
  }
  if (!is_unsure) return std::nullopt;
  if (file.format != "PARQUET") {
    // The server cannot look into the file, but a snapshot tells the schema that its writer had.
    const auto old = std::ranges::find_if(renewals, [&](const auto& ids) {
      return written == nullptr || written->FindField(ids.first) != nullptr;
    });
    return old == renewals.end() ? std::nullopt : std::optional(old->first);
  }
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
  return FindOldId(reader->schema()->fields(), renewals);
}

Status CheckAddedFiles(Draft& draft, const iceberg::SnapshotPtr& snapshot,
                       const Renewals& renewals) {
  const table::ListPtr list = LG_TRY(draft.ManifestsOf(snapshot));
  for (const iceberg::ManifestFile& manifest : *list) {
    if (manifest.added_snapshot_id != snapshot->id) continue;
    for (const iceberg::ManifestEntry& entry : LG_TRY(draft.InheritedEntries(manifest))) {
      if (entry.status != iceberg::EntryStatus::kAdded) continue;
      const std::optional<int> old_id = LG_TRY(FindOldId(
          draft, entry.file, draft.table().FindSchema(snapshot->schema_id.value_or(-1)), renewals));
      if (!old_id) continue;
      return Invalid(
          "{} was written before column '{}' changed its type; load the table and write the rows "
          "again",
          entry.file.path, Excerpt(draft.table().schema().PathOf(renewals.at(*old_id))));
    }
  }
  return {};
}

Status CheckNotFromBefore(const TableMetadata& table, const iceberg::Snapshot& snapshot,
                          const Renewals& renewals) {
  const iceberg::Schema* schema = table.FindSchema(snapshot.schema_id.value_or(-1));
  for (const auto& [old_id, new_id] : renewals) {
    if (schema == nullptr || schema->FindField(old_id) == nullptr) continue;
    return Invalid(
        "snapshot {} is from before column '{}' changed its type, so a branch would read the "
        "column as null; read the snapshot by its id or a tag",
        snapshot.id, Excerpt(table.schema().PathOf(new_id)));
  }
  return {};
}

}  // namespace

std::map<int, int> RetypedFields(const TableMetadata& table, bool only_at_head) {
  std::map<int, int> fields;
  std::set<int> rewritten;
  const std::vector<std::string> pairs = Split(table.Property(kRetypedProperty).value_or(""), ',');
  // Latest first, so that a new id's own successor is known.
  for (const std::string& pair : std::views::reverse(pairs)) {
    const std::vector<std::string> ids = Split(pair, ':');
    const auto old_id = ParseInteger(ids.front());
    const auto new_id = ParseInteger(ids.back());
    if (!old_id || !new_id || old_id == new_id) continue;
    const auto later = fields.find(static_cast<int>(*new_id));
    const int current_id = later == fields.end() ? static_cast<int>(*new_id) : later->second;
    if (table.schema().FindField(current_id) != nullptr) fields.emplace(*old_id, current_id);
    if (ids.size() > 2) rewritten.insert(static_cast<int>(*old_id));
  }
  if (only_at_head)
    std::erase_if(fields, [&](const auto& entry) { return rewritten.contains(entry.first); });
  return fields;
}

void NoteRetypedField(TableMetadata& table, const iceberg::Field& old_field,
                      const iceberg::Field& new_field) {
  std::string& pairs = table.properties[kRetypedProperty];
  pairs += fmt::format("{}{}::{}", pairs.empty() ? "" : ",", old_field.id, new_field.id);
  if (old_field.type.id != new_field.type.id) return;
  for (const auto& [old_child, new_child] :
       std::views::zip(old_field.type.fields, new_field.type.fields))
    NoteRetypedField(table, old_child, new_child);
}

Status ApplyUnlessOutdated(Draft& draft, const std::function<Status(Draft&)>& change) {
  const TableMetadata& table = draft.table();
  if (!table.properties.contains(kRetypedProperty)) return change(draft);
  const auto old_refs = table.refs;
  const std::set<int64_t> earlier = draft.NewSnapshotIds();
  LG_TRY(change(draft));
  std::set<int64_t> added = draft.NewSnapshotIds();
  std::erase_if(added, [&](int64_t id) { return earlier.contains(id); });

  const Renewals renewals = RetypedFields(table);
  if (renewals.empty()) return {};
  for (const int64_t id : added) {
    if (const auto snapshot = table.FindSnapshot(id))
      LG_TRY(CheckAddedFiles(draft, snapshot, renewals));
  }
  for (const auto& [name, ref] : table.refs) {
    iceberg::SnapshotPtr start = ref.is_branch ? table.FindSnapshot(ref.snapshot_id) : nullptr;
    while (start != nullptr && added.contains(start->id))
      start = table.FindSnapshot(start->parent_id.value_or(-1));
    const auto old = old_refs.find(name);
    const bool stays = old != old_refs.end() && old->second.is_branch && start != nullptr &&
                       old->second.snapshot_id == start->id;
    if (start != nullptr && !stays)
      LG_TRY(CheckNotFromBefore(table, *start, RetypedFields(table, /*only_at_head=*/true)));
  }
  return {};
}

}  // namespace lakegate::optimize
