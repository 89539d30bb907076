#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/result.h"
#include "datafile/spool.h"

namespace lakegate::datafile {

// Rows of one schema that are set aside in numbered buckets: in memory while they are few, and then
// in a temporary file. With no directory they all stay in memory.
class ParkedRows {
 public:
  using Batch = std::shared_ptr<arrow::RecordBatch>;

  ParkedRows(size_t buckets, const std::string& directory, int64_t memory_bytes);

  // `rows_of_buckets` says for each bucket which rows of the batch it gets.
  Status Add(const Batch& batch, const std::vector<std::vector<uint32_t>>& rows_of_buckets);

  // Empties a bucket into `sink`, in order. The sink may add rows again.
  Status Take(size_t bucket, const std::function<Status(const Batch&)>& sink);

  int64_t rows(size_t bucket) const { return buckets_[bucket].rows; }
  // What a bucket's rows will take in memory.
  int64_t memory_bytes(size_t bucket) const { return buckets_[bucket].memory_bytes; }
  // Of all that was ever added.
  int64_t size_bytes() const { return spool_.size(); }

 private:
  struct Piece {
    int64_t offset;
    int64_t size_bytes;
  };
  struct Bucket {
    std::vector<Piece> pieces;
    int64_t rows = 0;
    int64_t memory_bytes = 0;
  };

  std::vector<Bucket> buckets_;
  std::shared_ptr<arrow::Schema> schema_;
  Spool spool_;
};

}  // namespace lakegate::datafile
