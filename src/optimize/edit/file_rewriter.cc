#include "optimize/edit/file_rewriter.h"

#include <arrow/api.h>

#include "datafile/file_layout.h"
#include "datafile/parquet_writer.h"
#include "keyed/delete_files.h"
#include "optimize/edit/conversion.h"
#include "optimize/rewriter.h"
#include "scan/columns.h"
#include "table/schemas.h"

namespace lakegate::optimize {
namespace {

using iceberg::DataFile;
using iceberg::Field;
using iceberg::ManifestEntry;
using iceberg::PositionSet;

void AddMissingFields(std::vector<Field>& fields, const std::vector<Field>& later) {
  for (Field field : later) {
    if (const auto known = std::ranges::find(fields, field.id, &Field::id); known != fields.end()) {
      known->required = known->required && field.required;
      AddMissingFields(known->type.fields, field.type.fields);
      continue;
    }
    field.required = false;
    while (std::ranges::contains(fields, field.name, &Field::name))
      field.name += fmt::format("_{}", field.id);
    fields.push_back(std::move(field));
  }
}

}  // namespace

iceberg::Schema FileRewriter::WidestSince(int schema_id) const {
  const iceberg::Schema* own = table::FindSchemaOrSuccessor(table_, schema_id);
  iceberg::Schema widest = own != nullptr ? *own : table_.schema();
  for (const iceberg::Schema& schema : table_.schemas) {
    if (schema.schema_id > widest.schema_id || &schema == &table_.schema())
      AddMissingFields(widest.fields, schema.fields);
  }
  return widest;
}

Result<std::vector<DataFile>> FileRewriter::Copy(const ManifestEntry& entry,
                                                 const iceberg::Schema& schema,
                                                 const PositionSet& except) {
  const DataFile& original = entry.file;
  const int64_t left = original.record_count - static_cast<int64_t>(except.cardinality());
  const bool converts = conversion_ != nullptr && original.content == iceberg::FileContent::kData;
  if (instant_ms_ == 0 && converts) LG_TRY(CheckConverts(entry, schema));
  if (left == 0 || instant_ms_ == 0) return {};
  const iceberg::Schema written = converts ? conversion_->Apply(schema) : schema;
  const bool is_data = original.content == iceberg::FileContent::kData;
  const std::string uri =
      fmt::format("{}/{}/{}-0_0-0-0_{}.parquet", table_.location, is_data ? "base" : "deletes",
                  context_.env().random.Uuid(), gc::InstantText(instant_ms_));
  const auto layout = LG_TRY(datafile::FileLayout::For(written, table_.properties));
  const auto writer =
      LG_TRY(datafile::ParquetWriter::Create(context_.store(), uri, layout, context_.rewriting));
  const auto reader = LG_TRY(scan::TaskReader::Make(context_.store(), deletes_, table_, schema));
  const auto rows = LG_TRY(reader->Open({entry}, {.except = except}));
  while (const auto batch = LG_TRY(rows->Next())) {
    LG_TRY(context_.CheckRunning());
    LG_TRY(writer->Write(converts ? *LG_TRY(conversion_->Apply(*batch, schema)) : *batch));
    if (writer->memory_bytes() > context_.memory_bytes / 4) LG_TRY(writer->EndRowGroup());
  }
  DataFile copy = LG_TRY(writer->Finish());
  if (copy.record_count != left) {
    return Fail(ErrorKind::kCorrupt,
                "{} has other rows than its manifest counts; run lakegate verify", original.path);
  }
  copy.content = original.content;
  copy.spec_id = original.spec_id;
  copy.partition = original.partition;
  copy.equality_ids = original.equality_ids;
  copy.sort_order_id = original.sort_order_id;
  copy.first_row_id = original.first_row_id;
  return std::vector{std::move(copy)};
}

Status FileRewriter::CheckConverts(const ManifestEntry& entry, const iceberg::Schema& schema) {
  const iceberg::Schema read = scan::SelectFields(schema, conversion_->old_ids());
  const auto reader = LG_TRY(scan::TaskReader::Make(context_.store(), deletes_, table_, read));
  const auto rows = LG_TRY(reader->Open({entry}));
  while (const auto batch = LG_TRY(rows->Next())) {
    LG_TRY(context_.CheckRunning());
    LG_TRY(conversion_->Apply(*batch, read));
  }
  return {};
}

Status FileRewriter::Examine(const ManifestEntry& entry, int schema_id, bool is_current) {
  const DataFile& file = entry.file;
  if ((conversion_ == nullptr && !target_.MayBeIn(file)) ||
      !examined_.insert(iceberg::PathHash(file.path)).second)
    return {};
  Erased erased;
  if (target_.FillsPartitionOf(file)) {
    erased.positions.addRange(0, file.record_count);
  } else if (!is_current && FailedWith(context_.store().Open(file.path), ErrorKind::kNotFound)) {
    // An engine has deleted the file. Its bounds go, and the versions that name it stay unreadable.
    scan::DropStatistics(erased.copy.emplace_back(file));
    data_files_.emplace(file.path, std::move(erased));
    return {};
  } else {
    const iceberg::Schema* then = table::FindSchemaOrSuccessor(table_, schema_id);
    erased.positions = LG_TRY(target_.Find({entry}, is_current ? nullptr : then));
    if (is_current && then != nullptr && !target_.HasItsFieldsIn(*then) &&
        !LG_TRY(target_.Find({entry}, then)).isSubset(erased.positions)) {
      return Invalid(
          "rows of {} match only in an earlier column of that name, which was dropped; "
          "first rewrite the table with `lakegate maintain TABLE cluster --z-order COLUMN`",
          file.path);
    }
    if (erased.positions.isEmpty() && conversion_ == nullptr) return {};
    Result<std::vector<DataFile>> copy = Copy(
        entry, WithLineage(WidestSince(schema_id), file.first_row_id ? 3 : 2), erased.positions);
    if (FailedWith(copy, ErrorKind::kUnprocessable) && !is_current)
      copy.error().message +=
          "; only the table's history has that file, which `lakegate maintain TABLE "
          "expire-snapshots --retain-last 1` gives up";
    erased.copy = LG_TRY(std::move(copy));
    for (const DataFile& made : erased.copy) examined_.insert(iceberg::PathHash(made.path));
    original_bytes_ += file.size_bytes;
  }
  originals_.insert(file.path);
  partitions_.insert(PartitionHash(file));
  data_files_.emplace(file.path, std::move(erased));
  return {};
}

const PositionSet* FileRewriter::ErasedIn(const std::string& path) const {
  const auto found = data_files_.find(path);
  return found == data_files_.end() || !originals_.contains(path) ? nullptr
                                                                  : &found->second.positions;
}

Result<FileRewriter::Replacement> FileRewriter::ReplacePositionDeletes(const ManifestEntry& entry) {
  const DataFile& file = entry.file;
  const std::optional<std::string> target = file.SoleTarget();
  if (target ? ErasedIn(*target) == nullptr : !partitions_.contains(PartitionHash(file)))
    return std::nullopt;
  scan::DeleteLoader::PositionsByPath before;
  if (file.is_deletion_vector()) {
    before[*target] = LG_TRY(deletes_.Positions(*target, {std::make_shared<ManifestEntry>(entry)}));
  } else {
    before = *LG_TRY(deletes_.ReadPositions(file));
  }
  if (std::ranges::none_of(std::views::keys(before),
                           std::bind_front(&FileRewriter::ErasedIn, this)))
    return std::nullopt;

  std::list<std::pair<DataFile, PositionSet>> after;
  for (const auto& [path, positions] : before) {
    DataFile data{.path = path, .spec_id = file.spec_id, .partition = file.partition};
    const PositionSet* erased = ErasedIn(path);
    if (erased == nullptr) {
      after.emplace_back(std::move(data), positions);
      continue;
    }
    PositionSet moved;
    for (const uint64_t position : positions - *erased)
      moved.add(position - erased->rank(position));
    const std::vector<DataFile>& copy = data_files_.at(path).copy;
    if (!moved.isEmpty() && !copy.empty()) after.emplace_back(copy[0], std::move(moved));
  }
  std::vector<keyed::RowsToDelete> targets;
  for (const auto& [data, positions] : after) targets.push_back({&data, &positions});
  // A file from before format v3 stays a file, since a vector would hide its target's other
  // deletes.
  const iceberg::TableMetadata kind{.format_version = file.is_deletion_vector() ? 3 : 2,
                                    .location = table_.location};
  // A position delete file may hold the rows that it deletes.
  if (!file.is_deletion_vector()) originals_.insert(file.path);
  return keyed::WriteDeleteFiles(context_.env(), kind, instant_ms_, targets);
}

Result<FileRewriter::Replacement> FileRewriter::ReplaceEqualityDeletes(const ManifestEntry& entry) {
  const DataFile& file = entry.file;
  if (!target_.MayBeIn(file)) return std::nullopt;
  const auto is_key = [&](int id) { return std::ranges::contains(file.equality_ids, id); };
  const std::vector<int> ids = target_.field_ids();
  PositionSet erased;
  if (std::ranges::all_of(ids, is_key)) {
    // The rows that such a key deletes are erased too, so none comes back.
    erased = LG_TRY(target_.Find({entry}, nullptr));
    if (erased.isEmpty()) return std::nullopt;
  } else if (std::ranges::all_of(ids, [&](int id) {
               return is_key(id) ||
                      (!file.column_sizes.empty() && !iceberg::Find(file.column_sizes, id));
             })) {
    return std::nullopt;
  }
  // Readers need only the keys, and the other columns may hold an erased row's values.
  originals_.insert(file.path);
  return Copy(entry, LG_TRY(scan::KeySchema(table_, file.equality_ids)), erased);
}

Result<FileRewriter::Replacement> FileRewriter::Replace(const ManifestEntry& entry) {
  const DataFile& file = entry.file;
  if (file.content == iceberg::FileContent::kData) {
    const auto found = data_files_.find(file.path);
    return found == data_files_.end() ? Replacement() : found->second.copy;
  }
  if (const auto known = delete_files_.find(file.Identity()); known != delete_files_.end())
    return known->second;
  Replacement replacement = std::vector<DataFile>();
  if (!target_.FillsPartitionOf(file)) {
    replacement = LG_TRY(file.content == iceberg::FileContent::kPositionDeletes
                             ? ReplacePositionDeletes(entry)
                             : ReplaceEqualityDeletes(entry));
  }
  return delete_files_[file.Identity()] = std::move(replacement);
}

}  // namespace lakegate::optimize
