#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include <arrow/type_fwd.h>

#include "base/result.h"
#include "iceberg/value.h"

namespace lakegate::datafile {

// All of these require the Arrow form of a primitive type.

iceberg::Value ValueAt(const arrow::Array& array, int64_t row);

// A value as it lies in memory; one byte for a boolean. Unspecified for a null.
std::string_view BytesAt(const arrow::Array& array, int64_t row);

// An array that holds `value`, which may be null, `length` times.
Result<std::shared_ptr<arrow::Array>> Repeat(const iceberg::Value& value,
                                             const std::shared_ptr<arrow::DataType>& type,
                                             int64_t length);

}  // namespace lakegate::datafile
