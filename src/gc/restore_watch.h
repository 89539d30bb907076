#pragma once

#include <cstdint>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "gc/context.h"
#include "gc/losses.h"
#include "state/holds.h"

namespace lakegate::gc {

// Notices that the state has been restored from a backup, and then puts a state::Hold on every
// table. Thread-safe, and safe beside other nodes.
//
// Soon after any table changes, the state's mark gets a higher number, which is then copied to
// <warehouse>/_lakegate/<id>-<0 or 1>.json as {"version": 1, "number": N}. The two files take
// turns, so a crash leaves one whole. Storage is always read before the number rises, so the state
// cannot catch up unnoticed. A backup that lacks only what came after the last number shows in that
// it is another database than the one that gave the mark.
class RestoreWatch {
 public:
  // Make it before the first commit of this process.
  RestoreWatch(const Context& context, std::string warehouse);
  // Raises the mark to cover the last changes.
  ~RestoreWatch();

  // Succeeds once the holds that a restore calls for are in place. Call it before deleting.
  Status Confirm();
  // Does what Confirm does, raises the mark after changes, and lifts the holds of tables that lost
  // nothing. Call it often.
  Status Tick();

 private:
  Result<state::Mark> EnsureMark();
  Status Compare(bool marks_changes);
  Status Copy(const state::Mark& mark, int slot);
  Status CheckHolds();
  std::string UriOf(const state::Mark& mark, int slot) const;

  const Context& context_;
  const std::string warehouse_;
  const int64_t started_ms_;
  std::mutex mutex_;
  // The number that was last compared with storage, or -1.
  int64_t compared_number_ = -1;
  bool copy_failed_ = false;
  // Only Tick uses these.
  int64_t next_tick_ms_ = 0;
  // Held tables whose storage failed. They wait until the other held tables have been checked.
  std::set<int64_t> passed_over_;
  // One search of the warehouse serves all the holds that began up to this time.
  std::vector<Stray> strays_;
  int64_t strays_cover_ms_ = 0;
};

}  // namespace lakegate::gc
