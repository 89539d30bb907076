#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/result.h"
#include "iceberg/expression.h"

namespace lakegate::scan {

// 1 for each row to keep, and 0 for the others.
using RowMask = std::vector<uint8_t>;

// Clears the rows that do not match. `columns` has each tested field in its Arrow form, by id.
void KeepMatching(const iceberg::Expression& filter,
                  const std::map<int, std::shared_ptr<arrow::Array>>& columns, RowMask& mask);

Result<std::shared_ptr<arrow::RecordBatch>> ApplyMask(std::shared_ptr<arrow::RecordBatch> batch,
                                                      const RowMask& mask);

}  // namespace lakegate::scan
