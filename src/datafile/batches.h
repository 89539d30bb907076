#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include <arrow/type_fwd.h>

#include "base/result.h"

namespace lakegate::datafile {

// The bytes of a batch's own rows, even if it is a slice. Requires the Arrow form of a schema.
int64_t SizeOfRows(const arrow::RecordBatch& batch);

// Requires at least one batch.
Result<std::shared_ptr<arrow::RecordBatch>> ConcatenateRows(
    const arrow::RecordBatchVector& batches);

// Copies rows, which must exist.
Result<std::shared_ptr<arrow::Array>> TakeRows(const std::shared_ptr<arrow::Array>& array,
                                               std::span<const uint32_t> rows);
Result<std::shared_ptr<arrow::RecordBatch>> TakeRows(
    const std::shared_ptr<arrow::RecordBatch>& batch, std::span<const uint32_t> rows);

}  // namespace lakegate::datafile
