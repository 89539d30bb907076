#pragma once

#include <cstdint>
#include <string>

#include "base/units.h"

namespace lakegate::datafile {

// The time in the names of a write job's files, by which they are pinned: yyyyMMddHHmmssSSS.
inline std::string InstantText(int64_t instant_ms) {
  std::string text = FormatTime(instant_ms);
  std::erase_if(text, [](char c) { return c < '0' || c > '9'; });
  return text;
}

}  // namespace lakegate::datafile
