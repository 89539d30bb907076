#include "scan/delete_filter.h"

#include <arrow/api.h>

namespace lakegate::scan {

void DeleteFilter::Group::MergeIfCheaper(int64_t data_rows) {
  constexpr int64_t kLookupsPerInsert = 4;
  int64_t keys = 0;
  for (const auto& set : sets) keys += std::ssize(set->keys);
  if (keys * kLookupsPerInsert >= data_rows * (std::ssize(sets) - 1)) return;
  merged.reserve(keys);
  for (const auto& set : sets) merged.insert(set->keys.begin(), set->keys.end());
}

bool DeleteFilter::Group::Contains(const std::string& key) const {
  if (!merged.empty()) return merged.contains(key);
  return std::ranges::any_of(sets, [&](const auto& set) { return set->keys.contains(key); });
}

Result<DeleteFilter> DeleteFilter::Load(DeleteLoader& loader, const iceberg::TableMetadata& table,
                                        const iceberg::DataFile& data, const Deletes& deletes) {
  DeleteFilter filter;
  filter.positions_ = LG_TRY(loader.Positions(data.path, deletes));
  int64_t key_bytes = 0;
  for (const auto& entry : deletes) {
    if (entry->file.content != iceberg::FileContent::kEqualityDeletes) continue;
    const std::vector<int>& ids = entry->file.equality_ids;
    auto group = std::ranges::find(filter.groups_, ids, &Group::ids);
    if (group == filter.groups_.end()) {
      KeyReader reader = LG_TRY(KeyReader::Make(table, ids));
      group = filter.groups_.insert(group, {ids, std::move(reader)});
    }
    group->sets.push_back(LG_TRY(loader.Keys(table, entry->file)));
    key_bytes += group->sets.back()->bytes;
    LG_TRY(loader.CheckFits(key_bytes));
  }
  for (Group& group : filter.groups_) group.MergeIfCheaper(data.record_count);
  return filter;
}

void DeleteFilter::AddFieldIds(std::vector<int>& ids) const {
  for (const Group& group : groups_) ids.append_range(group.reader.top_level_ids());
}

Status DeleteFilter::KeepLive(const arrow::RecordBatch& file_rows, int64_t first_row,
                              RowMask& mask) const {
  if (!positions_.isEmpty()) {
    iceberg::PositionSet here;
    here.addRange(first_row, first_row + mask.size());
    here &= positions_;
    for (const uint64_t position : here) mask[position - first_row] = 0;
  }
  std::string key;
  for (const Group& group : groups_) {
    const arrow::ArrayVector columns = LG_TRY(group.reader.Read(file_rows));
    for (int64_t row = 0; row < std::ssize(mask); ++row) {
      if (mask[row] == 0) continue;
      key.clear();
      EncodeRow(columns, row, key);
      mask[row] = group.Contains(key) ? 0 : 1;
    }
  }
  return {};
}

}  // namespace lakegate::scan
