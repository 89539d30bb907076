#pragma once

#include "iceberg/schema.h"
#include "iceberg/value.h"

namespace lakegate::merge {

enum class Operation { kAdd, kSubtract, kMultiply, kDivide };

// Requires a numeric type and values that are not null, but null minus x is 0 minus x. A divisor is
// not zero. Whole numbers divide toward zero, and decimals round half away from it. A whole number
// or decimal that would not fit stays at its type's limit, and sets `overflowed`.
iceberg::Value Calculate(Operation operation, const iceberg::Value& left,
                         const iceberg::Value& right, const iceberg::Type& type, bool& overflowed);

}  // namespace lakegate::merge
