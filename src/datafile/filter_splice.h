#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/result.h"
#include "datafile/file_layout.h"

// Arrow writes no bloom filters, so they are built here and added to the footer that it made.
namespace lakegate::datafile {

// Appends Parquet's hash of each value that is not null.
void AppendHashes(const arrow::Array& values, std::vector<uint64_t>& hashes);

// Sorts `hashes` and drops repeats.
void KeepDistinct(std::vector<uint64_t>& hashes);

// A split-block bloom filter with its header, as it lies in a file.
Result<std::string> BuildFilter(const std::vector<uint64_t>& distinct_hashes,
                                const BloomSettings& settings);

struct FilterLocation {
  int64_t offset = 0;
  int64_t length = 0;
};

// Rewrites a serialised FileMetaData. `filters` has an entry for each column of each row group. The
// chunks at the positions in `with_nans` lose their statistics: those ignore NaNs, and some readers
// then skip rows that match.
std::string AddFiltersToFooter(std::string_view footer,
                               const std::vector<std::optional<FilterLocation>>& filters,
                               const std::set<size_t>& with_nans);

}  // namespace lakegate::datafile
