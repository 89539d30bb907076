#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <parquet/type_fwd.h>

#include "iceberg/expression.h"

namespace parquet {
class ParquetFileReader;
}

// Skipping within one Parquet file. These functions throw what the Parquet library throws.

namespace lakegate::datafile {

struct RowRange {
  int64_t begin = 0;
  int64_t end = 0;

  bool operator==(const RowRange& other) const = default;
};

// In order, and neither empty nor overlapping.
using RowRanges = std::vector<RowRange>;

RowRanges Intersect(const RowRanges& left, const RowRanges& right);

// The Parquet column of each primitive field that lies in no list or map, by field id.
using LeafColumns = std::map<int, int>;

// The rows of a row group that may match, by its statistics, bloom filters and page index. Rows
// count from the start of the group.
RowRanges CandidateRows(parquet::ParquetFileReader& file, int group, const LeafColumns& leaves,
                        const iceberg::Expression& filter);

// The first row of each page of a column. Empty if the file has no sound offset index for it.
std::vector<int64_t> PageStarts(parquet::ParquetFileReader& file, int group, int column);

// Whether a column stores values of `type` as they are, and sorts them as Iceberg does.
bool StoresDirectly(const parquet::ColumnDescriptor& column, const iceberg::Type& type);

// What a bloom filter hashes for a value. Nothing for booleans and floating-point numbers.
// Requires StoresDirectly.
std::optional<std::string> BloomKey(const parquet::ColumnDescriptor& column,
                                    const iceberg::Value& value);

}  // namespace lakegate::datafile
