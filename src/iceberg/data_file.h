#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "iceberg/partition.h"

namespace lakegate::iceberg {

enum class FileContent { kData = 0, kPositionDeletes = 1, kEqualityDeletes = 2 };

// Values by field id. A vector, since there are few and they are read far more than searched.
template <typename T>
using ByField = std::vector<std::pair<int, T>>;

template <typename T>
const T* Find(const ByField<T>& values, int field_id) {
  for (const auto& [id, value] : values) {
    if (id == field_id) return &value;
  }
  return nullptr;
}

// The columns of a position delete file.
inline constexpr int kDeleteFilePathId = 2147483546;
inline constexpr int kDeletePositionId = 2147483545;

// A data file, a delete file or a deletion vector, as a manifest describes it.
struct DataFile {
  FileContent content = FileContent::kData;
  std::string path;
  std::string format = "PARQUET";  // In upper case.
  int spec_id = 0;
  Partition partition;
  int64_t record_count = 0;
  int64_t size_bytes = 0;
  ByField<int64_t> column_sizes;
  ByField<int64_t> value_counts;
  ByField<int64_t> null_counts;
  ByField<int64_t> nan_counts;
  ByField<std::string> lower_bounds;  // See ToBytes.
  ByField<std::string> upper_bounds;
  std::optional<std::string> key_metadata;
  std::vector<int64_t> split_offsets;
  std::vector<int> equality_ids;
  std::optional<int> sort_order_id;
  std::optional<int64_t> first_row_id;
  std::optional<std::string> referenced_data_file;
  std::optional<int64_t> content_offset;
  std::optional<int64_t> content_size_bytes;

  bool is_deletion_vector() const { return content_offset.has_value(); }

  // The path, plus the offset for a deletion vector, since one Puffin file holds many.
  std::string Identity() const {
    return content_offset ? path + '\0' + std::to_string(*content_offset) : path;
  }

  // The one data file that a position delete file or deletion vector applies to, if it is known.
  std::optional<std::string> SoleTarget() const {
    if (referenced_data_file) return referenced_data_file;
    const std::string* lower = Find(lower_bounds, kDeleteFilePathId);
    const std::string* upper = Find(upper_bounds, kDeleteFilePathId);
    if (lower != nullptr && upper != nullptr && *lower == *upper) return *lower;
    return std::nullopt;
  }
};

}  // namespace lakegate::iceberg
