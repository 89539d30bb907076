#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "datafile/file_layout.h"
#include "datafile/parquet_writer.h"
#include "datafile/table_writer.h"

namespace lakegate::datafile {

// A partition's file that still takes rows.
struct OpenFile {
  iceberg::Partition partition;
  std::unique_ptr<ParquetWriter> writer;  // Null until there are rows.
};

// The files of one TableWriter: it names them, ends them at the target size, and deletes those
// that were never taken. Calls for different open files may run in parallel.
class FileSet {
 public:
  FileSet(storage::ObjectStore& store, Random& random, ThreadPool& cpu,
          const iceberg::TableMetadata& table, FileLayout layout, const WriteOptions& options);
  FileSet(const FileSet&) = delete;
  ~FileSet();

  // `row_bytes` is the mean size of the batch's rows.
  Status Write(OpenFile& file, const arrow::RecordBatch& batch, std::span<const uint32_t> rows,
               int64_t row_bytes);
  // Makes the file durable. Its partition's next rows start another.
  Status End(OpenFile& file);

  // Fails if so many files are more than one writer may make.
  static Status CheckCount(size_t files);

  // The files that have ended, by partition and then in the order of their rows.
  std::vector<iceberg::DataFile> Take();

  const FileLayout& layout() const { return layout_; }

 private:
  std::string NewUri();

  storage::ObjectStore& store_;
  Random& random_;
  ThreadPool& cpu_;
  const FileLayout layout_;
  const int64_t instant_ms_;
  const std::optional<int> sort_order_id_;
  const int spec_id_;
  const bool spread_;
  std::string folder_;

  std::mutex mutex_;
  std::multimap<std::string, iceberg::DataFile> ended_;  // By partition key.
};

}  // namespace lakegate::datafile
