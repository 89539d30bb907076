#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include <arrow/type_fwd.h>

#include "base/result.h"
#include "base/thread_pool.h"
#include "datafile/file_layout.h"
#include "iceberg/data_file.h"
#include "storage/object_store.h"

namespace lakegate::datafile {

// Writes one Parquet file. Not thread-safe, and of no further use after an error. Destroying it
// before Finish() succeeds discards the file.
class ParquetWriter {
 public:
  // `layout` must outlive the writer. Large batches are encoded on `cpu`. The store is first used
  // when a row group ends.
  static Result<std::unique_ptr<ParquetWriter>> Create(storage::ObjectStore& store, std::string uri,
                                                       const FileLayout& layout, ThreadPool& cpu);
  virtual ~ParquetWriter() = default;

  // Requires the Arrow form of the layout's schema. A row group ends when it is full.
  virtual Status Write(const arrow::RecordBatch& batch) = 0;
  // The same for some rows of a batch, given in ascending order.
  virtual Status Write(const arrow::RecordBatch& batch, std::span<const uint32_t> rows) = 0;

  // Compresses the rows that are not compressed yet, which is most of the work of ending a row
  // group.
  virtual Status EndPages() = 0;

  // Moves the open row group, if any, from memory to the store.
  virtual Status EndRowGroup() = 0;

  // Requires at least one row. Fills in all but the spec, partition and sort order.
  virtual Result<iceberg::DataFile> Finish() = 0;

  // Estimates: the size of the file if it ended now, the memory that the writer holds, and the
  // part of it that is rows for EndPages() to compress.
  virtual int64_t size_bytes() const = 0;
  virtual int64_t memory_bytes() const = 0;
  virtual int64_t open_page_bytes() const = 0;
};

}  // namespace lakegate::datafile
