#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/result.h"
#include "base/thread_pool.h"
#include "datafile/column_metrics.h"
#include "datafile/encode/page_values.h"
#include "datafile/file_layout.h"
#include "datafile/shred.h"

namespace parquet {
class ColumnChunkMetaDataBuilder;
class PageWriter;
}  // namespace parquet

namespace lakegate::datafile {

// Turns one column of a file into compressed pages, and holds them until their row group ends.
// Every column's pages end at multiples of the page row limit, so that readers can skip them
// together.
class ChunkEncoder {
 public:
  // `layout` must outlive the encoder.
  ChunkEncoder(const FileLayout& layout, int leaf);

  // For a top-level column. Requires no nulls if it is required.
  void Add(const arrow::ArrayData& array, std::span<const uint32_t> rows);
  // For a column within a struct, list or map.
  void Add(const LeafValues& leaf);
  void EndPage();

  // Compresses the pages that have ended, in parallel.
  Status Compress(ThreadPool& cpu);

  struct Written {
    int64_t raw_bytes = 0;
    std::string filter;  // Empty if the column has no bloom filter.
  };

  // Writes the chunk and starts the next. Requires that all rows are in compressed pages. May
  // throw, as Parquet's library does.
  Result<Written> WriteTo(parquet::PageWriter& writer,
                          parquet::ColumnChunkMetaDataBuilder& metadata);

  const ColumnMetrics& metrics() const { return metrics_; }
  // Estimates: the chunk's size if it ended now, the memory that EndPage() frees, and all of it.
  int64_t size_bytes() const;
  int64_t open_bytes() const;
  int64_t memory_bytes() const;

 private:
  struct Page {
    PageValues::Page values;  // Its bytes go once they are compressed.
    size_t start = 0;         // In those bytes.
    size_t raw_bytes = 0;
    int64_t first_row = 0;
    int64_t levels = 0;
    int64_t nulls = 0;
    std::string compressed;
  };

  int64_t StepRows() const;
  void EndStep(int64_t rows, int64_t levels, int64_t values);
  void PrependLevels(Page& page);

  const FileLayout& layout_;
  const Leaf& leaf_;
  const int16_t max_definition_;
  const int16_t max_repetition_;
  const ValueForm form_;
  PageValues values_;
  ColumnMetrics metrics_;

  // The levels of the open page. A top-level column has one bit for each row instead, and not even
  // that while all its rows are null or none is.
  std::vector<uint8_t> validity_;
  std::vector<uint32_t> definition_;
  std::vector<uint32_t> repetition_;
  int64_t levels_ = 0;
  int64_t nulls_ = 0;
  int64_t first_row_ = 0;

  int64_t rows_ = 0;
  std::vector<Page> pages_;
  size_t compressed_pages_ = 0;
  int64_t compressed_bytes_ = 0;
  int64_t bound_bytes_ = 0;
};

}  // namespace lakegate::datafile
