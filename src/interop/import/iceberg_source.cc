#include "interop/import/iceberg_source.h"

#include <arrow/record_batch.h>

#include "base/text.h"
#include "iceberg/name_mapping.h"
#include "interop/import/file_rows.h"
#include "interop/import/footer.h"
#include "scan/task_reader.h"
#include "table/borrowing.h"
#include "table/retypes.h"

namespace lakegate::interop::imports {
namespace {

using iceberg::DataFile;
using iceberg::TableMetadata;

// These properties would send new files into the source's folders.
constexpr std::string_view kPathProperties[] = {"write.data.path", "write.metadata.path",
                                                "write.object-storage.path",
                                                "write.folder-storage.path"};

// The version in "v7.metadata.json" or "00007-<uuid>.metadata.json". A Hadoop table's
// "<uuid>.metadata.json" is not committed, and has no version.
std::optional<int64_t> VersionOf(std::string_view name) {
  constexpr size_t kUuidLength = 36;
  if (name.find('.') == kUuidLength) return std::nullopt;
  if (name.starts_with('v')) name.remove_prefix(1);
  return ParseInteger(name.substr(0, name.find_first_of("-.")));
}

// A Hadoop table commits by giving a file the next "v" name. Any other table commits in its
// catalog, and a failed commit leaves a file that looks like the newest.
Result<std::string> FindCurrentMetadata(const Context& context, const std::string& folder) {
  std::optional<int64_t> newest;
  std::vector<std::string> names;  // Of the newest version.
  bool has_catalog = false;
  LG_TRY(context.List(folder + "/metadata", [&](std::string_view name, int64_t) {
    if (!IsIcebergMetadataFile(name) || name.contains('/') || name.starts_with('.'))
      return Status();
    const std::optional<int64_t> version = VersionOf(name);
    if (!version) return Status();
    has_catalog = has_catalog || !name.starts_with('v');
    if (version > newest) names.clear();
    newest = std::max(newest, version);
    if (version == newest && names.size() < 2) names.emplace_back(name);
    return Status();
  }));
  if (names.empty()) return Invalid("there is no Iceberg metadata there");
  if (names.size() > 1 || has_catalog) {
    return Invalid(
        "the folder does not tell which metadata file is current, since the newest, metadata/{}, "
        "may be a failed commit's; import the one that the table's catalog names",
        Excerpt(names[0], 200));
  }
  return fmt::format("{}/metadata/{}", folder, names[0]);
}

Status VisitTaskRows(const Context& context, const scan::TaskReader& reader,
                     const scan::FileTask& task, const BatchVisitor& visit) {
  const auto rows = LG_TRY(reader.Open(task));
  while (const auto batch = LG_TRY(rows->Next())) {
    LG_TRY(context.check_running());
    if (batch->num_rows() > 0) LG_TRY(visit(batch));
  }
  return {};
}

// Visits the current snapshot's data files, with a reader of `schema`.
Status VisitTasks(
    const Context& context, const TableMetadata& table, const iceberg::Schema& schema,
    const std::function<Status(const scan::FileTask&, const scan::TaskReader&)>& visit) {
  const iceberg::SnapshotPtr snapshot = table.current_snapshot();
  if (snapshot == nullptr) return {};
  scan::DeleteLoader deletes(context.store(), context.memory_bytes / 4);
  const auto reader = LG_TRY(scan::TaskReader::Make(context.store(), deletes, table, schema));
  const auto planner = LG_TRY(scan::Planner::Open(context.env.manifests, table, *snapshot, {}));
  LG_TRY(planner.Visit([&](scan::FileTask&& task) { return visit(task, *reader); }));
  return {};
}

}  // namespace

bool IsIcebergMetadataFile(std::string_view name) {
  return name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz");
}

Result<IcebergSource> IcebergSource::Open(const Context& context, const std::string& source) {
  IcebergSource opened(context);
  const std::string uri =
      IsIcebergMetadataFile(source) ? source : LG_TRY(FindCurrentMetadata(context, source));
  opened.metadata_location_ = uri;
  const Json json = LG_TRY(table::ReadMetadataFile(context.store(), uri));
  opened.table_ = LG_TRY(WithContext(iceberg::TableMetadataFromJson(json), uri));
  const TableMetadata& table = opened.table_;
  if (!table.encryption_keys.empty() || table.Property("encryption.key-id")) {
    return Unsupported("Iceberg table encryption");
  }
  return opened;
}

StringMap IcebergSource::Properties(bool is_rewritten) const {
  StringMap properties = table_.properties;
  std::erase_if(properties, [&](const auto& property) {
    const std::string& key = property.first;
    // This property keeps a branch from going back to where a column would read as null.
    if (key == table::kRetypedProperty) return is_rewritten;
    return std::ranges::contains(kPathProperties, key) || key == "gc.enabled" ||
           (key.starts_with("lakegate.") && !key.starts_with("lakegate.merge.")) ||
           (is_rewritten && key == iceberg::kNameMappingProperty);
  });
  properties["format-version"] =
      std::to_string(std::max(table_.format_version, is_rewritten ? 2 : 1));
  return properties;
}

Result<Tally> IcebergSource::Check(const std::string& rewrite_reason) const {
  constexpr size_t kFilesAtOnce = 256;
  Tally tally;
  int64_t stored_rows = 0;
  std::vector<SourceFile> unchecked;
  const auto check_footers = [&] {
    return VisitFooters(
        *context_, std::exchange(unchecked, {}),
        [](const SourceFile& file, const Footer& footer) { return CheckRowCount(file, footer); });
  };
  const auto check = [&](const scan::FileTask& task, const scan::TaskReader& reader) -> Status {
    const DataFile& file = task.data.file;
    if (file.format != "PARQUET" || (file.key_metadata && !file.key_metadata->empty())) {
      return Unsupported(
          fmt::format("the {} file {}", file.format == "PARQUET" ? "encrypted" : file.format,
                      file.path),
          "register the table through the REST catalog instead, and read it with an engine");
    }
    rewrite_reason.empty() ? tally.CountInPlace(file.size_bytes)
                           : tally.CountRewritten(file.size_bytes, rewrite_reason);
    LG_TRY(context_->CheckFileCount(tally.files_in_place + tally.files_rewritten));
    stored_rows += file.record_count;
    unchecked.push_back({.uri = file.path, .rows = file.record_count});
    if (unchecked.size() == kFilesAtOnce) LG_TRY(check_footers());
    if (task.deletes.empty()) {
      tally.rows += file.record_count;
      return {};
    }
    return VisitTaskRows(*context_, reader, task, [&](const auto& rows) {
      tally.rows += rows->num_rows();
      return Status();
    });
  };
  const iceberg::Schema positions{table_.current_schema_id, {scan::PositionField()}};
  LG_TRY(VisitTasks(*context_, table_, positions, check));
  LG_TRY(check_footers());
  tally.deleted_rows = stored_rows - tally.rows;
  return tally;
}

Status IcebergSource::ShareWith(Destination& destination) const {
  TableMetadata shared = table_;
  TableMetadata& table = destination.table();
  shared.uuid = table.uuid;
  shared.location = table.location;
  shared.properties = table.properties;
  shared.metadata_log.clear();
  table = std::move(shared);
  for (const std::string& uri :
       LG_TRY(table::FilesOutsideItsFolder(context_->env, table, metadata_location_))) {
    destination.Borrow(uri);
  }
  return {};
}

Status IcebergSource::CopyRowsTo(Destination& destination) const {
  return VisitTasks(*context_, table_, table_.schema(),
                    [&](const scan::FileTask& task, const scan::TaskReader& reader) {
                      return VisitTaskRows(*context_, reader, task, [&](const auto& rows) {
                        return destination.Write(rows);
                      });
                    });
}

}  // namespace lakegate::interop::imports
