#include "datafile/batches.h"

#include <arrow/api.h>
#include <arrow/compute/api_vector.h>

#include "datafile/arrow_result.h"

namespace lakegate::datafile {
namespace {

using BatchPtr = std::shared_ptr<arrow::RecordBatch>;

// The bytes of `length` slots from `start`. Arrow's own count allocates, which small batches feel.
int64_t SizeOf(const arrow::ArrayData& array, int64_t start, int64_t length) {
  const arrow::Type::type id = array.type->id();
  int64_t bytes = length / 8 + length * std::max(0, array.type->byte_width());
  start += array.offset;
  if (length > 0 && (arrow::is_binary_like(id) || arrow::is_list_like(id))) {
    const auto* offsets = array.GetValues<int32_t>(1, start);
    bytes += 4 * length;
    start = offsets[0];
    length = offsets[length] - start;
    if (array.child_data.empty()) bytes += length;
  }
  for (const auto& child : array.child_data) bytes += SizeOf(*child, start, length);
  return bytes;
}

Result<arrow::Datum> Take(const arrow::Datum& values, std::span<const uint32_t> rows) {
  const auto indices = std::make_shared<arrow::UInt32Array>(
      rows.size(), arrow::Buffer::Wrap(rows.data(), rows.size()));
  return FromArrow(
      arrow::compute::Take(values, indices, arrow::compute::TakeOptions::NoBoundsCheck()));
}

}  // namespace

int64_t SizeOfRows(const arrow::RecordBatch& batch) {
  int64_t bytes = 0;
  for (const auto& column : batch.column_data()) bytes += SizeOf(*column, 0, column->length);
  return bytes;
}

Result<BatchPtr> ConcatenateRows(const arrow::RecordBatchVector& batches) {
  if (batches.size() == 1) return batches[0];
  return FromArrow(arrow::ConcatenateRecordBatches(batches));
}

Result<std::shared_ptr<arrow::Array>> TakeRows(const std::shared_ptr<arrow::Array>& array,
                                               std::span<const uint32_t> rows) {
  return LG_TRY(Take(array, rows)).make_array();
}

Result<BatchPtr> TakeRows(const BatchPtr& batch, std::span<const uint32_t> rows) {
  return LG_TRY(Take(batch, rows)).record_batch();
}

}  // namespace lakegate::datafile
