#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "iceberg/manifest.h"
#include "iceberg/table_metadata.h"

namespace lakegate::scan {

// Live delete files and deletion vectors, with their numbers inherited.
using Deletes = std::vector<std::shared_ptr<const iceberg::ManifestEntry>>;

// Finds the deletes that apply to a data file, by the specification's scope rules.
class DeleteIndex {
 public:
  // `table` must outlive the index.
  explicit DeleteIndex(const iceberg::TableMetadata& table) : table_(&table) {}

  // Requires inherited numbers. Keeps only the statistics that decide where the entry applies.
  void Add(iceberg::ManifestEntry entry);

  // Requires inherited numbers. A deletion vector hides the file's position delete files. If `data`
  // has column bounds, equality deletes whose keys lie outside them are left out.
  Deletes For(const iceberg::ManifestEntry& data) const;

  // In the order added.
  const Deletes& all() const { return all_; }

  // Where the deletes may apply, for ruling out whole manifests.
  struct Targets {
    bool everywhere = false;
    std::vector<uint64_t> paths;       // Each PathHash once, sorted.
    std::vector<uint64_t> partitions;  // Likewise each PartitionHash.
  };
  Targets targets() const;

 private:
  const iceberg::TableMetadata* table_;
  Deletes all_;
  Deletes global_;
  std::unordered_map<std::string, Deletes> by_partition_;
  std::unordered_map<std::string, Deletes> by_path_;
};

// Gives a text that is equal exactly for files of the same spec and partition.
std::string PartitionOf(const iceberg::DataFile& file);

}  // namespace lakegate::scan
