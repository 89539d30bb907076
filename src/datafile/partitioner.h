#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/result.h"
#include "datafile/value_table.h"
#include "iceberg/partition.h"
#include "iceberg/schema.h"

namespace lakegate::datafile {

struct PartitionedRows {
  // Distinct, in the order of their first rows.
  std::vector<iceberg::Partition> partitions;
  // For each row, an index into `partitions`.
  std::vector<uint32_t> partition_of_row;
};

// Finds the partition of every row of a batch in the Arrow form of a schema.
class Partitioner {
 public:
  static Result<Partitioner> For(const iceberg::PartitionSpec& spec, const iceberg::Schema& schema);

  // Requires at least one row.
  Result<PartitionedRows> Apply(const arrow::RecordBatch& batch) const;

 private:
  friend class PartitionNumbers;

  struct Source {
    iceberg::Transform transform;
    iceberg::Type type;
    std::vector<int> path;  // Positions, from the top-level column down. Empty for void.
  };

  std::vector<Source> sources_;
};

// Numbers partitions from 0 across many batches, in the order of their first rows.
class PartitionNumbers {
 public:
  // `partitioner` must outlive this.
  explicit PartitionNumbers(const Partitioner& partitioner);

  // The number of each row's partition.
  Result<std::vector<uint32_t>> Of(const arrow::RecordBatch& batch);

  const std::vector<iceberg::Partition>& partitions() const { return partitions_; }

 private:
  const std::vector<Partitioner::Source>& sources_;
  // For each source: its transformed values, and their pairings with those of the sources before.
  std::vector<ValueTable> values_;
  std::vector<ValueTable> pairs_;
  std::vector<uint32_t> number_of_group_;
  std::unordered_map<std::string, uint32_t> number_of_key_;
  std::vector<iceberg::Partition> partitions_;
};

}  // namespace lakegate::datafile
