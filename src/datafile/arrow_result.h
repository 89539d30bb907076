#pragma once

#include <utility>

#include <arrow/result.h>
#include <arrow/status.h>

#include "base/result.h"

namespace lakegate::datafile {

// Carries one of our errors through Arrow's code, so that FromArrow gives it back unchanged.
arrow::Status ToArrow(const Error& error);

// `kind` is for failures that began in Arrow.
Status FromArrow(const arrow::Status& status, ErrorKind kind = ErrorKind::kInternal);

template <typename T>
Result<T> FromArrow(arrow::Result<T> result, ErrorKind kind = ErrorKind::kInternal) {
  if (!result.ok()) return std::unexpected(FromArrow(result.status(), kind).error());
  return std::move(result).ValueUnsafe();
}

}  // namespace lakegate::datafile
