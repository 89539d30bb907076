#include "scan/delete_index.h"

#include "iceberg/evaluator.h"
#include "iceberg/manifest_reader.h"

namespace lakegate::scan {
namespace {

using iceberg::DataFile;
using iceberg::FileContent;
using iceberg::ManifestEntry;

void KeepScopeStatistics(DataFile& file) {
  const auto is_other = [&](const auto& statistic) {
    return statistic.first != iceberg::kDeleteFilePathId &&
           !std::ranges::contains(file.equality_ids, statistic.first);
  };
  file.column_sizes = {};
  for (auto* counts : {&file.value_counts, &file.null_counts, &file.nan_counts}) {
    std::erase_if(*counts, is_other);
    counts->shrink_to_fit();
  }
  for (auto* bounds : {&file.lower_bounds, &file.upper_bounds}) {
    std::erase_if(*bounds, is_other);
    bounds->shrink_to_fit();
  }
}

bool MayShareValue(const DataFile& data, const DataFile& deletes, const iceberg::Field& field) {
  if (field.type.is_floating()) return true;
  const iceberg::ColumnSummary a = iceberg::Summarize(data, field.id, field.type);
  const iceberg::ColumnSummary b = iceberg::Summarize(deletes, field.id, field.type);
  const auto is_below = [](const iceberg::Value& upper, const iceberg::Value& lower) {
    return !iceberg::IsNull(upper) && iceberg::Compare(upper, lower) < 0;
  };
  return (a.may_have_null && b.may_have_null) ||
         (!is_below(a.upper, b.lower) && !is_below(b.upper, a.lower));
}

// Judges by top-level columns only, whose null counts every writer agrees on.
bool MayShareKey(const DataFile& data, const DataFile& deletes, const iceberg::Schema& schema) {
  return std::ranges::all_of(deletes.equality_ids, [&](int id) {
    const auto field = std::ranges::find(schema.fields, id, &iceberg::Field::id);
    return field == schema.fields.end() || MayShareValue(data, deletes, *field);
  });
}

bool MayNamePath(const DataFile& deletes, const std::string& path) {
  const std::string* lower = iceberg::Find(deletes.lower_bounds, iceberg::kDeleteFilePathId);
  const std::string* upper = iceberg::Find(deletes.upper_bounds, iceberg::kDeleteFilePathId);
  return (lower == nullptr || *lower <= path) && (upper == nullptr || path <= *upper);
}

bool Applies(const ManifestEntry& deletes, const ManifestEntry& data,
             const iceberg::Schema& schema) {
  const int64_t age = deletes.sequence_number.value_or(0) - data.sequence_number.value_or(0);
  if (deletes.file.content == FileContent::kEqualityDeletes) {
    return age > 0 && MayShareKey(data.file, deletes.file, schema);
  }
  return age >= 0 && MayNamePath(deletes.file, data.file.path);
}

}  // namespace

void DeleteIndex::Add(ManifestEntry entry) {
  KeepScopeStatistics(entry.file);
  all_.push_back(std::make_shared<const ManifestEntry>(std::move(entry)));
  const DataFile& file = all_.back()->file;
  const iceberg::PartitionSpec* spec = table_->FindSpec(file.spec_id);
  const bool is_equality = file.content == FileContent::kEqualityDeletes;
  if (is_equality && spec != nullptr && spec->is_unpartitioned()) {
    global_.push_back(all_.back());
  } else if (const auto target = is_equality ? std::nullopt : file.SoleTarget()) {
    by_path_[*target].push_back(all_.back());
  } else {
    by_partition_[PartitionOf(file)].push_back(all_.back());
  }
}

Deletes DeleteIndex::For(const ManifestEntry& data) const {
  Deletes found;
  if (all_.empty()) return found;
  const iceberg::Schema& schema = table_->schema();
  const auto collect = [&](const Deletes& candidates) {
    for (const auto& deletes : candidates) {
      if (Applies(*deletes, data, schema)) found.push_back(deletes);
    }
  };
  collect(global_);
  if (const auto same = by_path_.find(data.file.path); same != by_path_.end()) {
    collect(same->second);
  }
  if (const auto same = by_partition_.find(PartitionOf(data.file)); same != by_partition_.end()) {
    collect(same->second);
  }
  if (std::ranges::any_of(found, [](const auto& e) { return e->file.is_deletion_vector(); })) {
    std::erase_if(found, [](const auto& e) {
      return e->file.content == FileContent::kPositionDeletes && !e->file.is_deletion_vector();
    });
  }
  return found;
}

DeleteIndex::Targets DeleteIndex::targets() const {
  Targets targets{.everywhere = !global_.empty()};
  for (const std::string& path : std::views::keys(by_path_))
    targets.paths.push_back(iceberg::PathHash(path));
  for (const Deletes& deletes : std::views::values(by_partition_))
    targets.partitions.push_back(PartitionHash(deletes.front()->file));
  iceberg::SortUnique(targets.paths);
  iceberg::SortUnique(targets.partitions);
  return targets;
}

std::string PartitionOf(const DataFile& file) {
  return fmt::format("{}/{}", file.spec_id, iceberg::PartitionKey(file.partition));
}

}  // namespace lakegate::scan
