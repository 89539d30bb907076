#pragma once

#include <cstdint>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/result.h"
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
  struct Source {
    iceberg::Transform transform;
    iceberg::Type type;
    std::vector<int> path;  // Positions, from the top-level column down. Empty for void.
  };

  std::vector<Source> sources_;
};

}  // namespace lakegate::datafile
