#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/memory_budget.h"
#include "decode/body_reader.h"
#include "ingest/stage/stager.h"
#include "ingest/write_job.h"

namespace lakegate::ingest {

// Holds a request's rows of one schema: in memory while they are few, and as Parquet files beyond.
class RowBuffer {
 public:
  // With no `table` the rows' schema is not committed yet, so no file can be written, and rows
  // beyond `max_bytes` are dropped. `schema` must outlive the buffer. `reserve` is told how much
  // the rows in memory take, and may refuse them.
  RowBuffer(WriteJob& job, MemoryBudget& writers, const iceberg::Schema& schema,
            table::TablePtr table, int64_t max_bytes, std::function<Status(int64_t bytes)> reserve)
      : job_(job),
        writers_(writers),
        schema_(schema),
        table_(std::move(table)),
        max_bytes_(max_bytes),
        reserve_(std::move(reserve)) {}

  decode::RowSink Sink();
  int64_t rows() const { return rows_; }
  bool dropped_rows() const { return dropped_rows_; }

  // Adds the rows to the submission.
  Status Finish(Submission& submission);

 private:
  Status Add(std::shared_ptr<arrow::RecordBatch> batch);
  Status Hold(std::shared_ptr<arrow::RecordBatch> batch);
  Status OpenWriter();

  WriteJob& job_;
  MemoryBudget& writers_;
  const iceberg::Schema& schema_;
  const table::TablePtr table_;
  const int64_t max_bytes_;
  const std::function<Status(int64_t)> reserve_;
  Batches batches_;
  int64_t rows_ = 0;
  std::vector<bool> is_present_;  // For each column.
  std::vector<int64_t> column_bytes_;
  int64_t buffer_bytes_ = 0;
  int64_t size_bytes_ = 0;  // What the rows take now, or once they are staged if that is more.
  bool dropped_rows_ = false;
  MemoryBudget::Reservation writer_memory_;
  std::unique_ptr<datafile::TableWriter> writer_;
};

// Gives a submission's rows the columns of the same names in `schema`, which is that of `epoch`.
// Fails if they are in files already, or do not fit.
Status ConformSlices(Submission& submission, const iceberg::Schema& schema, int64_t epoch,
                     const decode::RowCheck& check);

}  // namespace lakegate::ingest
