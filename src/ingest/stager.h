#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <string>
#include <vector>

#include "base/group_queue.h"
#include "base/registry.h"
#include "commit/environment.h"
#include "commit/table_version.h"
#include "ingest/sender.h"
#include "ingest/staged_object.h"

namespace lakegate::ingest {

// One request's rows, decoded and ready to be made durable.
struct Submission {
  commit::TablePtr table;
  // That of the first version against which any of the rows were decoded.
  int64_t epoch = 0;
  Sender sender;
  std::string body_hash;
  std::vector<Slice> slices;
  int64_t rows = 0;
  int64_t size_bytes = 0;  // Of the slices of rows, in memory.
  int64_t instant_ms = 0;  // Of the write job behind the slices of files, if any.
};

// Makes rows durable. Requests that wait for one table share one object and one transaction, which
// also advances their producers. Thread-safe.
class Stager {
 public:
  explicit Stager(commit::Environment& env) : env_(env) {}

  // After kUnknownOutcome the rows may have been accepted. After any other error they have not.
  Result<Acknowledgement> Stage(const Submission& submission);

  // Nothing is staged for the table while the result lives. Take several in order of id.
  std::shared_ptr<void> Pause(int64_t table_id);

 private:
  struct Member {
    const Submission& submission;
    std::string slices;
    Result<Acknowledgement> result;
  };
  struct Lane {
    GroupQueue<Member> queue;
    // Shared by groups, and taken whole by a pause. The gate keeps new groups from starving that.
    std::mutex gate;
    std::shared_mutex staging;
  };

  void StageGroup(Lane& lane, std::span<Member* const> group);
  Status Accept(state::Sql& sql, std::span<Member* const> group, const std::string& uri,
                bool& used);

  commit::Environment& env_;
  Registry<int64_t, Lane> lanes_;
};

}  // namespace lakegate::ingest
