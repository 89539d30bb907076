#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"
#include "iceberg/schema.h"
#include "iceberg/value.h"

namespace lakegate::iceberg {

struct Transform {
  enum class Kind { kIdentity, kBucket, kTruncate, kYear, kMonth, kDay, kHour, kVoid };

  Kind kind = Kind::kIdentity;
  int parameter = 0;  // The number of buckets, or the width.

  bool operator==(const Transform& other) const = default;
};

// "day", "bucket[16]".
Result<Transform> ParseTransform(std::string_view text);
std::string ToString(const Transform& transform);

bool Accepts(const Transform& transform, const Type& source);
Type ResultType(const Transform& transform, const Type& source);

// Requires Accepts(transform, source). Null gives null.
Value Apply(const Transform& transform, const Type& source, const Value& value);

// Apply() for sources that are held as int64_t, without the variant. Not for kVoid.
int64_t ApplyToInteger(const Transform& transform, TypeId source, int64_t value);

// The 32-bit Murmur3 hash that bucketing uses.
int32_t BucketHash(std::string_view bytes);

}  // namespace lakegate::iceberg
