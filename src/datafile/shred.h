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
  std::vector<int16_t> definition_levels;
  std::vector<int16_t> repetition_levels;  // Empty outside lists and maps.
};

// Splits a top-level column in the Arrow form of `field` into Parquet's columns, in their order.
Result<std::vector<LeafValues>> Shred(const iceberg::Field& field,
                                      const std::shared_ptr<arrow::Array>& array);

// Fails if a required field has more nulls than the struct around it.
Status CheckRequired(const iceberg::Field& field, int64_t nulls, int64_t parent_nulls = 0);

}  // namespace lakegate::datafile
