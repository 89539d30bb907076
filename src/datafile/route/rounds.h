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

// Joins and cuts batches into rounds of about half of `max_bytes` to all of it. Each round is
// worked on in the pool, one at a time, while the caller gathers the next. The caller may itself be
// a task of the pool.
class Rounds {
 public:
  using Batch = std::shared_ptr<arrow::RecordBatch>;

  Rounds(ThreadPool& cpu, int64_t max_bytes, std::function<Status(const Batch&)> work)
      : cpu_(cpu), max_bytes_(max_bytes), work_(std::move(work)) {}
  Rounds(const Rounds&) = delete;
  // Waits for work that has started.
  ~Rounds();

  // Requires at least one row. Gives the error of an earlier round, if there is one.
  Status Add(const Batch& batch);

  // Waits for the work, and gives the rows that did not fill a round, or null.
  Result<Batch> Finish();

 private:
  struct Job;

  void Run(Job& job);
  Status Wait();

  ThreadPool& cpu_;
  const int64_t max_bytes_;
  const std::function<Status(const Batch&)> work_;
  arrow::RecordBatchVector gathered_;
  int64_t gathered_bytes_ = 0;
  std::shared_ptr<Job> job_;
};

}  // namespace lakegate::datafile
