#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/result.h"
#include "iceberg/schema.h"

namespace lakegate::datafile {

// One Parquet column's share of a batch.
struct LeafValues {
  // Null wherever the field or a struct around it is.
  std::shared_ptr<arrow::Array> values;
  bool required = false;
  std::vector<int16_t> definition_levels;
  std::vector<int16_t> repetition_levels;  // Empty outside lists and maps.
};

// Splits a batch in the Arrow form of `schema` into Parquet's columns, in their order.
Result<std::vector<LeafValues>> Shred(const arrow::RecordBatch& batch,
                                      const iceberg::Schema& schema);

}  // namespace lakegate::datafile
