#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "base/clock.h"
#include "base/group_queue.h"
#include "state/audit.h"

namespace lakegate::access {

enum class Outcome { kDone, kRefused, kUnknown };

// A change, or an attempt at one. The log gets an entry for each of its subjects.
struct Event {
  std::string principal;
  std::string action;
  std::vector<std::string> subjects;
  std::string detail;
  Outcome outcome = Outcome::kDone;
};

// Stores the event in the transaction of the change itself, so that neither exists alone.
state::Step Recording(const Event& event, int64_t now_ms);

// Takes the events that have no transaction to be stored in, and forgets old entries.
// Thread-safe.
class AuditLog {
 public:
  AuditLog(state::Database& database, Clock& clock, int64_t retention_ms);
  // Stores the events that have been counted.
  ~AuditLog();

  // Returns once the log holds the event. Events that are alike within a minute share an entry. A
  // repeated ingestion or refusal only raises the count in memory, which is stored every second.
  // While the state takes no writes, events wait in memory. An event without subjects is ignored.
  void Record(const Event& event);

  Result<std::vector<state::AuditEntry>> List(const state::AuditQuery& query);

 private:
  struct Tally {
    state::AuditEntry entry;
    int64_t stored_requests = 0;
  };

  // Gives whether the event's entries have all been stored before.
  bool Count(const Event& event);
  // Stores the events that have been counted. After a failure the next call stores them.
  Status Flush();
  void Run(const std::stop_token& stop);

  state::Database& database_;
  Clock& clock_;
  const int64_t retention_ms_;

  // Held throughout a flush, so that an older count cannot replace a newer.
  std::mutex flushing_;
  std::mutex mutex_;
  std::map<std::string, Tally> tallies_;
  // How many of the tallies are refusals, by principal.
  std::map<std::string, int> refusals_;
  GroupQueue<const Event> recorders_;
  // Set from a failed flush until the thread has caught up. Meanwhile no caller waits for the
  // state.
  std::atomic<bool> is_behind_ = false;
  std::jthread thread_;
};

}  // namespace lakegate::access
