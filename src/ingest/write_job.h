#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "commit/environment.h"
#include "commit/table_version.h"
#include "datafile/table_writer.h"

namespace lakegate::ingest {

// Data files on their way into one table, pinned against deletion from before they are written.
// Unless Keep() was called, destroying the job deletes them and ends the pin.
class WriteJob {
 public:
  WriteJob(commit::Environment& env, ThreadPool& cpu, int64_t memory_bytes)
      : env_(env), cpu_(cpu), memory_bytes_(memory_bytes) {}
  WriteJob(const WriteJob&) = delete;
  ~WriteJob();

  // For rows of the table's current schema.
  Result<std::unique_ptr<datafile::TableWriter>> OpenWriter(const commit::TableVersion& table);
  Result<std::vector<iceberg::DataFile>> Finish(datafile::TableWriter& writer);

  // 0 until a writer has been opened.
  int64_t instant_ms() const { return instant_ms_; }
  int64_t memory_bytes() const { return memory_bytes_; }

  // A ticket or a commit names the files, or may.
  void Keep() { kept_ = true; }

 private:
  commit::Environment& env_;
  ThreadPool& cpu_;
  const int64_t memory_bytes_;
  int64_t table_id_ = 0;
  int64_t instant_ms_ = 0;
  std::vector<std::string> paths_;
  bool kept_ = false;
};

}  // namespace lakegate::ingest
