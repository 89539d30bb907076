#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "iceberg/snapshot.h"

namespace lakegate::iceberg {

struct PartitionSummary {
  bool contains_null = false;
  std::optional<bool> contains_nan;
  std::optional<std::string> lower_bound;
  std::optional<std::string> upper_bound;

  bool operator==(const PartitionSummary& other) const = default;
};

// Counts are -1 where a format v1 writer left them out.
struct ManifestFile {
  std::string path;
  int64_t length = 0;
  int spec_id = 0;
  bool holds_deletes = false;
  int64_t sequence_number = 0;
  int64_t min_sequence_number = 0;
  int64_t added_snapshot_id = 0;
  int64_t added_files = -1;
  int64_t existing_files = -1;
  int64_t deleted_files = -1;
  int64_t added_rows = -1;
  int64_t existing_rows = -1;
  int64_t deleted_rows = -1;
  std::optional<std::vector<PartitionSummary>> partitions;
  std::optional<std::string> key_metadata;
  std::optional<int64_t> first_row_id;

  bool has_counts() const { return added_files >= 0 && existing_files >= 0; }
  bool may_have_live_files() const { return added_files != 0 || existing_files != 0; }
  bool operator==(const ManifestFile& other) const = default;
};

using ManifestList = std::vector<ManifestFile>;

// Reads any format version. Errors are kCorrupt.
Result<ManifestList> DecodeManifestList(std::string_view bytes);

std::string EncodeManifestList(int format_version, const Snapshot& snapshot,
                               std::span<const ManifestFile> manifests);

}  // namespace lakegate::iceberg
