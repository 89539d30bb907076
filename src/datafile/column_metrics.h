#pragma once

#include <cstdint>

#include <arrow/type_fwd.h>

#include "base/result.h"
#include "datafile/file_layout.h"
#include "iceberg/data_file.h"

namespace parquet {
class ColumnChunkMetaData;
}

namespace lakegate::datafile {

// Gathers what a manifest records about one column of one file.
class ColumnMetrics {
 public:
  explicit ColumnMetrics(const Leaf& leaf) : leaf_(leaf) {}

  // Call with all of the column's values, and then with each of its finished chunks.
  void AddValues(const arrow::Array& values);
  Status AddChunk(const parquet::ColumnChunkMetaData& chunk);

  int64_t nan_count() const { return nan_count_; }

  void AppendTo(iceberg::DataFile& file) const;

 private:
  template <typename Real>
  void AddReals(const arrow::Array& values);
  void Widen(const iceberg::Value& value);
  bool is_real() const;

  const Leaf& leaf_;
  int64_t size_bytes_ = 0;
  int64_t value_count_ = 0;
  int64_t null_count_ = 0;
  int64_t nan_count_ = 0;
  bool bounds_known_ = true;
  iceberg::Value lower_;
  iceberg::Value upper_;
};

}  // namespace lakegate::datafile
