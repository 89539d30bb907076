#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "iceberg/data_file.h"
#include "iceberg/manifest_list.h"
#include "iceberg/table_metadata.h"

namespace lakegate::iceberg {

enum class EntryStatus { kExisting = 0, kAdded = 1, kDeleted = 2 };

struct ManifestEntry {
  EntryStatus status = EntryStatus::kAdded;
  // On an added entry each of these may be absent, and is then taken from the manifest list.
  std::optional<int64_t> snapshot_id;
  std::optional<int64_t> sequence_number;
  std::optional<int64_t> file_sequence_number;
  DataFile file;

  bool is_live() const { return status != EntryStatus::kDeleted; }
};

// Reads any format version, exactly as written. Errors are kCorrupt.
Result<std::vector<ManifestEntry>> DecodeManifest(std::string_view bytes, int spec_id);

// Fills in the snapshot ids, sequence numbers and row ids that entries inherit.
void Inherit(const ManifestFile& manifest, std::vector<ManifestEntry>& entries);

// Sets a manifest's counts, and its lowest sequence number given its own.
void Recount(std::span<const ManifestEntry> entries, ManifestFile& manifest);

struct EncodedManifest {
  std::string bytes;
  // Lacks its path and row id. Its sequence number is the one given to EncodeManifest.
  ManifestFile file;
};

// Requires one or more entries that are all data or all deletes, and all of one spec.
Result<EncodedManifest> EncodeManifest(const TableMetadata& table,
                                       std::span<const ManifestEntry> entries, int64_t snapshot_id,
                                       int64_t sequence_number);

}  // namespace lakegate::iceberg
