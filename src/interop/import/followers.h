#pragma once

#include <atomic>
#include <optional>
#include "base/json.h"
#include "base/scheduler.h"
#include "interop/import/source.h"
#include "table/committer.h"

namespace lakegate::interop::imports {

// Keeps the followed tables that this node leads current. See docs/reference/import.md.
class Followers {
 public:
  // The references must outlive it. Work under way is given up once `stopping` is set.
  Followers(table::Committer& committer, Scheduler& scheduler, int64_t memory_bytes,
            const std::atomic<bool>& stopping);

  void Start();
  // Waits for the work under way.
  void Stop();

 private:
  Result<TaskQueue::Next> Follow(int64_t table_id);

  table::Committer& committer_;
  Scheduler& scheduler_;
  ThreadPool cpu_;
  const Context context_;
  TaskQueue queue_;
  std::optional<Chore> sweep_;
};

// The "follows" of a table's description. Null unless the table follows a source.
Result<Json> DescribeFollowing(state::Sql& sql, int64_t table_id);

}  // namespace lakegate::interop::imports
