#include "access/audit.h"

#include <array>
#include <atomic>
#include <condition_variable>

#include "access/secrets.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

namespace lakegate::access {
namespace {

constexpr size_t kMaxTextBytes = 1000;
// Beyond these limits, events are counted without their subject and detail.
constexpr size_t kMaxTallies = 10'000;
constexpr int kMaxRefusalsPerPrincipal = 100;
constexpr std::string_view kOtherSubjects = "(others)";
constexpr int64_t kForgottenAtOnce = 10'000;
constexpr int kTicksPerSweep = 60;

constexpr std::array<std::string_view, 3> kOutcomes = {"done", "refused", "unknown"};

// Ids rise, so that one node's entries of one millisecond keep their order.
state::AuditEntry NewEntry(const Event& event, std::string_view subject, std::string_view detail,
                           int64_t now_ms) {
  static std::atomic<int64_t> next_id = RandomId();
  return {now_ms,
          next_id++,
          event.principal,
          event.action,
          Excerpt(subject, kMaxTextBytes),
          Excerpt(detail, kMaxTextBytes),
          std::string(kOutcomes.at(std::to_underlying(event.outcome)))};
}

std::string KeyOf(const Event& event, std::string_view subject, std::string_view detail) {
  std::string key(1, static_cast<char>(event.outcome));
  for (const std::string_view part : {std::string_view(event.principal), {event.action}, subject})
    key.append(part.substr(0, kMaxTextBytes)).push_back('\0');
  return key.append(detail.substr(0, kMaxTextBytes));
}

}  // namespace

state::Step Recording(const Event& event, int64_t now_ms) {
  std::vector<state::AuditEntry> entries;
  entries.reserve(event.subjects.size());
  for (const std::string& subject : event.subjects)
    entries.push_back(NewEntry(event, subject, event.detail, now_ms));
  return [entries = std::move(entries)](state::Sql& sql) -> Status {
    for (const state::AuditEntry& entry : entries) LG_TRY(SaveAuditEntry(sql, entry));
    return {};
  };
}

AuditLog::AuditLog(state::Database& database, Clock& clock, int64_t retention_ms)
    : database_(database),
      clock_(clock),
      retention_ms_(retention_ms),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

AuditLog::~AuditLog() {
  thread_.request_stop();
  thread_.join();
  if (const Status flushed = Flush(); !flushed)
    LogError("the audit log's last entries are lost: {}", flushed.error().message);
}

void AuditLog::Record(const Event& event) {
  const bool is_frequent = event.outcome == Outcome::kRefused || event.action == "ingest";
  if (event.subjects.empty() || (Count(event) && is_frequent) || is_behind_) return;
  // Each caller of a group has counted its event already, so one flush stores them all. The
  // number of request threads bounds the queue.
  recorders_.Run(event, {.group_size = SIZE_MAX, .waiting = SIZE_MAX}, [this](auto /*group*/) {
    // The log's own thread retries, and reports a failure that lasts.
    if (!is_behind_ && !Flush()) is_behind_ = true;
  });
}

bool AuditLog::Count(const Event& event) {
  const bool is_refusal = event.outcome == Outcome::kRefused;
  bool is_stored = true;
  for (std::string_view subject : event.subjects) {
    std::string_view detail = event.detail;
    std::string key = KeyOf(event, subject, detail);
    const std::lock_guard lock(mutex_);
    auto found = tallies_.find(key);
    if (found == tallies_.end() &&
        (tallies_.size() >= kMaxTallies ||
         (is_refusal && refusals_[event.principal] >= kMaxRefusalsPerPrincipal))) {
      subject = kOtherSubjects;
      detail = "";
      key = KeyOf(event, subject, detail);
      found = tallies_.find(key);
    }
    is_stored = is_stored && found != tallies_.end() && found->second.stored_requests > 0;
    if (found != tallies_.end()) {
      ++found->second.entry.requests;
      continue;
    }
    tallies_.emplace(std::move(key), Tally{NewEntry(event, subject, detail, clock_.NowMs())});
    if (is_refusal) ++refusals_[event.principal];
  }
  return is_stored;
}

Status AuditLog::Flush() {
  const std::lock_guard flushing(flushing_);
  std::vector<std::pair<Tally*, state::AuditEntry>> changed;
  std::unique_lock lock(mutex_);
  for (auto& [key, tally] : tallies_) {
    if (tally.entry.requests > tally.stored_requests) changed.emplace_back(&tally, tally.entry);
  }
  lock.unlock();
  if (!changed.empty()) {
    LG_TRY(database_.Write([&](state::Sql& sql) -> Status {
      for (const auto& [tally, entry] : changed) LG_TRY(SaveAuditEntry(sql, entry));
      return {};
    }));
  }

  lock.lock();
  for (const auto& [tally, entry] : changed) tally->stored_requests = entry.requests;
  const int64_t now_ms = clock_.NowMs();
  for (auto next = tallies_.begin(); next != tallies_.end();) {
    auto& [entry, stored_requests] = next->second;
    if (entry.time_ms + kMinuteMs > now_ms) {
      ++next;
    } else if (entry.requests > stored_requests) {
      // Requests that were counted during the write start the next minute's entry.
      entry.requests -= std::exchange(stored_requests, 0);
      entry.time_ms = now_ms;
      ++next;
    } else {
      const bool is_refusal = next->first[0] == static_cast<char>(Outcome::kRefused);
      if (is_refusal && --refusals_[entry.principal] == 0) refusals_.erase(entry.principal);
      next = tallies_.erase(next);
    }
  }
  return {};
}

Result<std::vector<state::AuditEntry>> AuditLog::List(const state::AuditQuery& query) {
  LG_TRY(Flush());
  return database_.Read([&](state::Sql& sql) { return ListAuditEntries(sql, query); });
}

void AuditLog::Run(const std::stop_token& stop) {
  std::mutex mutex;
  std::condition_variable_any never;
  std::unique_lock lock(mutex);
  bool has_more = false;
  for (int64_t tick = 0; !stop.stop_requested(); ++tick) {
    Status status = Flush();
    is_behind_ = !status;
    if (status && (has_more || tick % kTicksPerSweep == 0)) {
      const int64_t cutoff_ms = clock_.NowMs() - retention_ms_;
      const auto forget = [&](state::Sql& sql) {
        return ForgetAuditEntries(sql, cutoff_ms, kForgottenAtOnce);
      };
      status = database_.Write(forget).transform(
          [&](int64_t count) { has_more = count == kForgottenAtOnce; });
    }
    if (!status) LogWarning("the audit log is behind: {}", status.error().message);
    never.wait_for(lock, stop, std::chrono::seconds(status ? 1 : 5), [] { return false; });
  }
}

}  // namespace lakegate::access
