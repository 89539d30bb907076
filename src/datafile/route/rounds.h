#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include <arrow/type_fwd.h>

#include "base/result.h"
#include "base/thread_pool.h"

namespace lakegate::datafile {

// What routing holds for each row, beside its values.
inline constexpr int64_t kRoutingBytesPerRow = 12;

// Joins and cuts batches into rounds of about half of `max_bytes` to all of it. Rounds are worked
// on in the pool, one at a time. One more may wait, so that the pool need not stop between them
// while the caller gathers the next. The caller may itself be a task of the pool.
class Rounds {
 public:
  using Batch = std::shared_ptr<arrow::RecordBatch>;

  Rounds(ThreadPool& cpu, int64_t max_bytes, std::function<Status(const Batch&)> work);
  Rounds(const Rounds&) = delete;
  // Waits for work that has started.
  ~Rounds();

  // Requires at least one row. Gives the error of an earlier round, if there is one.
  Status Add(const Batch& batch);

  // Waits for the work, and gives the rows that did not fill a round, or null.
  Result<Batch> Finish();

 private:
  class Worker;

  ThreadPool& cpu_;
  const int64_t max_bytes_;
  arrow::RecordBatchVector gathered_;
  int64_t gathered_bytes_ = 0;
  const std::shared_ptr<Worker> worker_;
};

}  // namespace lakegate::datafile
