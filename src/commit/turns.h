#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <optional>

#include "base/clock.h"

namespace lakegate::commit {

// A gate before one table's queue. It freezes the head for a writer that has just lost a race, so
// that its retry finds the table as it reloaded it. Only speed depends on this.
class Turns {
 public:
  // Every commit passes between these. `claim` identifies it across its retries.
  void Enter(std::optional<int64_t> claim);
  void Leave(std::optional<int64_t> claim);

  // Waits in line, runs `before`, and closes the gate to all but `claim` until that commit has
  // passed or `duration_ms` is over. The gate then stays open for as long as it was closed. Gives
  // up, with no turn, after a bounded wait.
  void Grant(int64_t claim, int64_t duration_ms, const std::function<void()>& before);

  // The claim that has the turn.
  std::optional<int64_t> Holder();
  // Whether forgetting this object would change nothing.
  bool IsIdle();

 private:
  // These require the mutex.
  bool IsClosed();
  void Open(Deadline now);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<int64_t> holder_;
  Deadline closed_at_;
  Deadline closed_until_;
  Deadline open_until_;
  int inside_ = 0;
  int at_gate_ = 0;
  std::list<int64_t> line_;
};

}  // namespace lakegate::commit
