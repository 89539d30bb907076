#pragma once

#include <cstdint>
#include <memory>

#include <arrow/memory_pool.h>
#include <arrow/type_fwd.h>

#include "base/result.h"

namespace lakegate::datafile {

using ArrayPtr = std::shared_ptr<arrow::Array>;

// One level of a struct, list or map array, starting at offset 0. A struct's children are null
// wherever it is, and a null list or map has no entries, so no stale value hides under a null.
struct NestedParts {
  int64_t length = 0;
  int64_t null_count = 0;
  std::shared_ptr<arrow::Buffer> validity;
  std::shared_ptr<arrow::Buffer> offsets;  // int32, of a list or map.
  // A struct's fields; a list's elements; a map's keys and values. All plain; see Unwrap.
  arrow::ArrayVector children;
};

// Decodes dictionaries and strips extension types, at the top level only.
Result<ArrayPtr> Unwrap(ArrayPtr array, arrow::MemoryPool* pool = arrow::default_memory_pool());

// True for every layout of list, but not for a map.
bool IsList(const arrow::DataType& type);

// Requires a struct, a map or a list.
Result<NestedParts> TakeApart(const arrow::Array& array,
                              arrow::MemoryPool* pool = arrow::default_memory_pool());

// Requires children of the types that `type`, a struct, list or map, declares.
ArrayPtr Assemble(const std::shared_ptr<arrow::DataType>& type, const NestedParts& parts);

// The fields that describe NestedParts::children.
const arrow::FieldVector& ChildFields(const arrow::DataType& type);

// For a required field, whose slots under a null parent must not be marked null themselves.
ArrayPtr WithoutNulls(const ArrayPtr& array);

}  // namespace lakegate::datafile
