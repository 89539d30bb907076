#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <arrow/util/type_fwd.h>

#include "base/result.h"

namespace lakegate::datafile {

// Compresses the pages of one column, for all files of a write. Thread-safe.
//
// On ids and other random text, zstd spends most of its time on chance matches that save next to
// nothing. So at level 1, which asks for speed, a page is now and then also compressed with a
// quicker search for matches. That search is used for as long as it costs little space.
class PageCompressor {
 public:
  PageCompressor(arrow::Compression::type codec, std::optional<int> level)
      : codec_(codec), level_(level) {}

  // May throw, as Parquet's library does.
  Result<std::string> Compress(std::string_view page);

 private:
  Result<std::string> CompressWithArrow(std::string_view page) const;

  const arrow::Compression::type codec_;
  const std::optional<int> level_;
  std::atomic<int64_t> large_pages_ = 0;
  std::atomic<bool> quick_search_ = false;
};

}  // namespace lakegate::datafile
