#pragma once

#include <cstddef>
#include <cstdint>

#include "base/units.h"

namespace lakegate::ingest {

// One JSON or CSV row, as text and once its missing fields are filled with nulls.
inline constexpr int64_t kMaxRowBytes = 16 * kMiB;
inline constexpr int64_t kMaxDecodedRowBytes = 64 * kMiB;
// Structs, lists and maps within one another.
inline constexpr int kMaxNestingDepth = 30;
// Fields at all depths together.
inline constexpr int kMaxColumns = 2000;
inline constexpr size_t kMaxNameBytes = 255;

}  // namespace lakegate::ingest
