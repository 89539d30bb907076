#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "base/lru_cache.h"
#include "state/entries.h"
#include "table/draft.h"
#include "table/environment.h"
#include "table/runtime.h"
#include "table/table_version.h"
#include "table/turns.h"

namespace lakegate::table {

struct Change {
  // Edits the head. It holds up the table's other writers, so read files beforehand. It may run
  // more than once and on another thread; only its last run counts.
  std::function<Status(Draft&)> apply;
  // If set and true when the change's group forms, the change is dropped.
  std::function<bool()> is_abandoned;
  // See Turns.
  std::optional<int64_t> claim;
  // Whether it lands staged tickets, whose order is the publisher's care.
  bool publishes_tickets = false;
  // Whether it comes from the follower of a followed table, which takes no other writer.
  bool is_followers = false;
};

// The only code that changes a table. Changes that wait for one table share one metadata.json and
// one transaction, which swaps the table's pointer. Thread-safe, and safe beside other processes.
//
// Some changes, such as dropping a column, would make rows that a transaction holds unfit for the
// table. Such a change aborts open transactions, and fails beside a prepared one. A change that the
// replay of a ticket could undo fails with kInvalid while that ticket is set aside.
//
// After an unknown outcome a change may have landed. After any other error it has not and will not.
class Committer {
 public:
  Committer(Environment& env, int64_t cache_bytes);
  ~Committer();

  Environment& env() const { return env_; }
  Runtimes& runtimes() { return runtimes_; }

  // The version that the database points to now, or that `entry` did.
  Result<TablePtr> Head(int64_t table_id);
  Result<TablePtr> Load(const state::Entry& entry);
  // The same versions, cut down by OutlineOf. Far more outlines than whole versions stay in memory.
  Result<TablePtr> Outline(int64_t table_id);
  Result<TablePtr> Outline(const state::Entry& entry);

  // Gives the version in which the change landed. Also retires snapshots that are due.
  Result<TablePtr> Commit(int64_t table_id, const Change& change);

  // All or nothing. The changes are by table id.
  Status CommitTogether(const std::map<int64_t, Change>& changes);

  // Builds the first version from empty metadata. `insert` stores the table's entry.
  Result<TablePtr> Create(const Change& change,
                          const std::function<Status(state::Sql&, const TableVersion&)>& insert);

  std::shared_ptr<Turns> TurnsOf(int64_t table_id);

 private:
  struct CommitQueue;
  struct Member;
  struct Attempt;

  void CommitGroup(CommitQueue& queue, int64_t table_id, std::span<Member* const> group);
  // False if the group has to be built again.
  Result<bool> TryGroup(CommitQueue& queue, int64_t table_id, std::vector<Member*>& members,
                        bool& retire);
  static void Retire(CommitQueue& queue, Draft& draft);
  Status Land(std::span<Attempt> attempts);
  void Remember(const TablePtr& table);
  TablePtr RememberOutline(const TableVersion& table);

  Environment& env_;
  LruCache<TableVersion> heads_;
  LruCache<TableVersion> outlines_;
  Runtimes runtimes_;
};

}  // namespace lakegate::table
