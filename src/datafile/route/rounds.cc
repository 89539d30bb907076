#include "datafile/route/rounds.h"

#include <mutex>

#include <arrow/api.h>

#include "base/guarded.h"
#include "datafile/batches.h"

namespace lakegate::datafile {
namespace {

constexpr int64_t kArrayOverheadBytes = 400;

}  // namespace

// Run by the pool or by the one who waits for it, whichever comes first.
struct Rounds::Job {
  std::once_flag once;
  Batch rows;
  Status status;
};

Rounds::~Rounds() {
  if (job_) std::call_once(job_->once, [] {});
}

Status Rounds::Add(const Batch& batch) {
  const int64_t rows = batch->num_rows();
  const int64_t bytes =
      SizeOfRows(*batch) + rows * kRoutingBytesPerRow + batch->num_columns() * kArrayOverheadBytes;
  const int64_t parts = bytes / max_bytes_ + 1;
  const int64_t step = (rows + parts - 1) / parts;
  for (int64_t done = 0; done < rows; done += step) {
    gathered_.push_back(step == rows ? batch : batch->Slice(done, step));
    gathered_bytes_ += bytes * gathered_.back()->num_rows() / rows;
    if (gathered_bytes_ < max_bytes_ / 2) continue;
    Batch round = LG_TRY(ConcatenateRows(std::exchange(gathered_, {})));
    gathered_bytes_ = 0;
    LG_TRY(Wait());
    job_ = std::make_shared<Job>();
    job_->rows = std::move(round);
    cpu_.Post([this, job = job_] { std::call_once(job->once, [&] { Run(*job); }); });
  }
  return {};
}

Result<Rounds::Batch> Rounds::Finish() {
  LG_TRY(Wait());
  gathered_bytes_ = 0;
  if (gathered_.empty()) return nullptr;
  return ConcatenateRows(std::exchange(gathered_, {}));
}

void Rounds::Run(Job& job) {
  job.status = Guarded([&] { return work_(std::exchange(job.rows, nullptr)); });
}

Status Rounds::Wait() {
  const std::shared_ptr<Job> job = std::exchange(job_, nullptr);
  if (!job) return {};
  std::call_once(job->once, [&] { Run(*job); });
  return job->status;
}

}  // namespace lakegate::datafile
