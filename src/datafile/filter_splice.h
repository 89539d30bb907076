#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "datafile/file_layout.h"

// Arrow writes no bloom filters, so they are built here and added to the footer that it made.
namespace lakegate::datafile {

// A split-block bloom filter with its header, as it lies in a file. `hashes` may hold repeats.
Result<std::string> BuildFilter(std::vector<uint64_t> hashes, const BloomSettings& settings);

struct FilterLocation {
  int64_t offset = 0;
  int64_t length = 0;
};

// Rewrites a serialised FileMetaData. `filters` has an entry for each column of each row group.
std::string AddFiltersToFooter(std::string_view footer,
                               const std::vector<std::optional<FilterLocation>>& filters);

}  // namespace lakegate::datafile
