#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "ingest/gateway.h"

namespace lakegate::ingest {

// Ingests a client's record batches in order, each under its own sequence number. A thread of its
// own accepts what has gathered as one body, while the caller receives more. So small batches share
// a staged object, and a fast stream fills large files.
class BatchStream {
 public:
  struct Target {
    catalog::TableName table;
    // The sender's sequence is that of the first batch, with or without a producer.
    Terms terms;
    Source source;
    StringMap options;  // As in BodyFormat.
  };
  // Gets each batch's outcome in order, on the stream's thread. Nothing follows an error.
  using Listener = std::function<void(int64_t sequence, const Result<Acknowledgement>&)>;

  // `memory` is for the batches that wait.
  BatchStream(Gateway& gateway, MemoryBudget& memory, Target target,
              std::shared_ptr<arrow::Schema> schema, Listener listener);
  ~BatchStream();

  // Blocks while too much waits. Fails if the batch is malformed, or an earlier one has failed.
  // With `must_copy` its buffers are not held, for they keep other bytes in memory too.
  Status Push(const arrow::RecordBatch& batch, bool must_copy);

  // Waits until all that was pushed is durable, and gives the totals with the last ticket.
  Result<Acknowledgement> Finish();

 private:
  class Group;

  struct Waiting {
    std::shared_ptr<arrow::RecordBatch> batch;
    std::string hash;
    int64_t size_bytes = 0;
    MemoryBudget::Reservation memory;
  };

  // Null if none waits by then, or none will.
  const Waiting* Front(std::optional<Deadline> deadline);
  Waiting Pop();

  Status Work();
  void AwaitBulk();
  Status SkipResends();
  Status AcceptGroup();
  void Acknowledge(const Acknowledgement& accepted);

  Gateway& gateway_;
  MemoryBudget& memory_;
  const Target target_;
  const std::shared_ptr<arrow::Schema> schema_;
  const Listener listener_;

  // The worker's own, until it ends.
  Sender sender_;  // With the number of the first batch that is not acknowledged.
  Acknowledgement total_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Waiting> waiting_;
  int64_t waiting_bytes_ = 0;
  bool closed_ = false;
  Status status_;
  std::thread worker_;
};

}  // namespace lakegate::ingest
