#include "access/limiter.h"

#include <cmath>

#include "access/limits.h"
#include "access/measuring.h"
#include "access/principals.h"
#include "base/units.h"
#include "cluster/cluster.h"
#include "state/namespaces.h"
#include "table/environment.h"

namespace lakegate::access {
namespace {

// How much of its rate an idle subject saves up. It also covers the delay of other nodes' counts.
constexpr int64_t kBurstMs = 2 * kSecondMs;
constexpr int64_t kMaxRetryAfterMs = kDayMs;
constexpr int64_t kFullRetryAfterMs = 10 * kSecondMs;
constexpr int64_t kUsageWindowMs = 5 * kSecondMs;
// Other nodes' counts after a longer gap are dropped, since the buckets have not saved up for so
// long.
constexpr int64_t kMaxSharingGapMs = 10 * kSecondMs;
// A node that has been silent starts its counts again under a new id, long before its old row is
// deleted.
constexpr int64_t kReporterIdleMs = kMinuteMs;
constexpr int64_t kTrafficKeptMs = kHourMs;
// Adding up stored bytes takes a hundredth of the time, however many tables there are, but never
// rests for longer than kMaxCountingRestMs.
constexpr int64_t kCountingRest = 100;
constexpr int64_t kMaxCountingRestMs = 15 * kSecondMs;

// The bucket's level may be negative. A bucket without a rate never makes anyone wait.
class TokenBucket {
 public:
  TokenBucket(std::optional<int64_t> per_second, int64_t now_ms)
      : per_ms_(static_cast<double>(per_second.value_or(0)) / kSecondMs),
        level_(per_ms_ * kBurstMs),
        filled_ms_(now_ms) {}

  // The time until the bucket holds `needed`.
  int64_t WaitMs(double needed, int64_t now_ms) {
    if (per_ms_ == 0) return 0;
    Fill(now_ms);
    constexpr double kRoundingError = 1e-6;
    const double wait_ms = std::ceil((needed - level_ - kRoundingError) / per_ms_);
    return static_cast<int64_t>(std::clamp<double>(wait_ms, 0, kMaxRetryAfterMs));
  }

  void Take(int64_t amount, int64_t now_ms) {
    Fill(now_ms);
    level_ -= static_cast<double>(amount);
  }

 private:
  void Fill(int64_t now_ms) {
    const auto elapsed_ms = static_cast<double>(now_ms - std::exchange(filled_ms_, now_ms));
    level_ = std::min(per_ms_ * kBurstMs, level_ + per_ms_ * elapsed_ms);
  }

  const double per_ms_;
  double level_;
  int64_t filled_ms_;
};

}  // namespace

struct Meter {
  using Traffic = Limiter::Traffic;

  static void Add(const Traffic& more, Traffic& sum) {
    sum.requests += more.requests;
    sum.bytes += more.bytes;
    sum.refusals += more.refusals;
  }

  Meter(const state::Limit& limit, int64_t now_ms)
      : usage{limit},
        requests(limit.requests_per_second, now_ms),
        bytes(limit.bytes_per_second, now_ms),
        window_ms(now_ms) {}

  // Takes traffic that any node has let in.
  void Take(const Traffic& traffic, int64_t now_ms) {
    requests.Take(traffic.requests, now_ms);
    bytes.Take(traffic.bytes, now_ms);
    usage.refusals += traffic.refusals;
    Add(traffic, window);
  }

  void TakeOwn(const Traffic& traffic, int64_t now_ms) {
    Take(traffic, now_ms);
    Add(traffic, unreported);
  }

  void CloseWindow(int64_t now_ms) {
    if (now_ms - window_ms < kUsageWindowMs) return;
    const double seconds = static_cast<double>(now_ms - std::exchange(window_ms, now_ms)) / 1000;
    usage.requests_per_second = static_cast<double>(window.requests) / seconds;
    usage.bytes_per_second = static_cast<double>(window.bytes) / seconds;
    window = {};
  }

  bool is_full() const {
    return usage.limit.stored_bytes && usage.stored.bytes >= *usage.limit.stored_bytes;
  }

  std::string WhyFull() const {
    return fmt::format(
        "{} stores {} and has reached its limit of {} ({}); delete rows or drop tables, or ask an "
        "admin to raise it",
        usage.limit.subject, FormatSize(usage.stored.bytes), FormatSize(*usage.limit.stored_bytes),
        kStoredLimit);
  }

  LimitUsage usage;
  TokenBucket requests;
  TokenBucket bytes;
  Traffic unreported;
  Traffic window;
  int64_t window_ms;
};

std::optional<Refusal> Meters::Admit(bool has_body) const {
  if (empty()) return std::nullopt;
  const std::lock_guard lock(limiter_->mutex_);
  const int64_t now_ms = limiter_->env_.clock.SteadyMs();
  // The refusal reports the longest wait.
  int64_t wait_ms = 0;
  Meter* exceeded = nullptr;
  bool is_for_bytes = false;
  for (const auto& meter : meters_) {
    const int64_t for_request_ms = meter->requests.WaitMs(1, now_ms);
    const int64_t for_bytes_ms = has_body ? meter->bytes.WaitMs(0, now_ms) : 0;
    if (std::max(for_request_ms, for_bytes_ms) <= wait_ms) continue;
    wait_ms = std::max(for_request_ms, for_bytes_ms);
    exceeded = meter.get();
    is_for_bytes = for_bytes_ms > for_request_ms;
  }
  if (exceeded == nullptr) {
    for (const auto& meter : meters_) meter->TakeOwn({.requests = 1}, now_ms);
    return std::nullopt;
  }
  const state::Limit& limit = exceeded->usage.limit;
  const std::string_view name = is_for_bytes ? kBytesLimit : kRequestsLimit;
  exceeded->TakeOwn({.refusals = 1}, now_ms);
  ++limiter_->refusals_[name];
  return Refusal{fmt::format("{} is over its limit of {} a second ({})", limit.subject,
                             is_for_bytes ? FormatSize(*limit.bytes_per_second)
                                          : fmt::format("{} request{}", *limit.requests_per_second,
                                                        limit.requests_per_second == 1 ? "" : "s"),
                             name),
                 wait_ms};
}

void Meters::CountBytes(int64_t bytes) const {
  if (empty()) return;
  const std::lock_guard lock(limiter_->mutex_);
  const int64_t now_ms = limiter_->env_.clock.SteadyMs();
  for (const auto& meter : meters_) meter->TakeOwn({.bytes = bytes}, now_ms);
}

int64_t Meters::BodyWaitMs() const {
  if (empty()) return 0;
  const std::lock_guard lock(limiter_->mutex_);
  const int64_t now_ms = limiter_->env_.clock.SteadyMs();
  int64_t wait_ms = 0;
  for (const auto& meter : meters_) wait_ms = std::max(wait_ms, meter->bytes.WaitMs(0, now_ms));
  return wait_ms;
}

std::optional<std::string> Meters::WhyFull() const {
  if (empty()) return std::nullopt;
  const std::lock_guard lock(limiter_->mutex_);
  const auto full = std::ranges::find_if(meters_, &Meter::is_full);
  if (full == meters_.end()) return std::nullopt;
  return (*full)->WhyFull();
}

std::optional<Refusal> Meters::RefuseGrowth() const {
  if (empty()) return std::nullopt;
  const std::lock_guard lock(limiter_->mutex_);
  const auto full = std::ranges::find_if(meters_, &Meter::is_full);
  if (full == meters_.end()) return std::nullopt;
  (*full)->TakeOwn({.refusals = 1}, limiter_->env_.clock.SteadyMs());
  ++limiter_->refusals_[kStoredLimit];
  return Refusal{(*full)->WhyFull(), kFullRetryAfterMs};
}

Limiter::Limiter(table::Environment& env)
    : env_(env), refusals_{{kRequestsLimit, 0}, {kBytesLimit, 0}, {kStoredLimit, 0}} {}

Limiter::~Limiter() = default;

Result<std::unique_ptr<Limiter>> Limiter::Open(table::Environment& env) {
  std::unique_ptr<Limiter> limiter(new Limiter(env));
  LG_TRY(limiter->Reload());
  LG_TRY(limiter->AddUpStoredBytes());
  return limiter;
}

void Limiter::Start(Scheduler& scheduler) {
  chores_.emplace_back(scheduler, "sharing traffic", kSecondMs, [this] { return ShareTraffic(); });
  chores_.emplace_back(scheduler, "stored bytes", kSecondMs, [this] { return CountStoredBytes(); });
}

Meters Limiter::Find(std::string_view principal, std::span<const catalog::Namespace> spaces) {
  Meters found;
  if (!is_on() || principal == kAdminName) return found;
  found.limiter_ = this;
  const auto add = [&](const MetersByName& meters, std::string_view name) {
    const auto meter = meters.find(name);
    if (meter != meters.end() && !std::ranges::contains(found.meters_, meter->second))
      found.meters_.push_back(meter->second);
  };
  const std::lock_guard lock(mutex_);
  add(by_principal_, principal);
  for (const catalog::Namespace& levels : spaces) {
    // The stored form is used because the catalog reads a level that holds the separator as several
    // levels.
    const std::string stored = catalog::ToStored(levels);
    for (std::string_view space = stored; !space.empty();) {
      add(by_space_, space);
      const size_t last = space.rfind(state::kLevelSeparator);
      space = space.substr(0, last == std::string_view::npos ? 0 : last);
    }
  }
  return found;
}

Status Limiter::Reload() {
  const std::lock_guard reloading(reloading_);
  if (LG_TRY(env_.database.Read(state::SumLimitIds)) == id_sum_) return {};
  const std::vector<state::Limit> limits = LG_TRY(env_.database.Read(state::ListLimits));

  const std::lock_guard lock(mutex_);
  const auto old_by_id = std::exchange(by_id_, {});
  const MetersByName old_by_space = std::exchange(by_space_, {});
  by_principal_.clear();
  id_sum_ = 0;
  for (const state::Limit& limit : limits) {
    const auto kept = old_by_id.find(limit.id);
    const auto meter = kept != old_by_id.end()
                           ? kept->second
                           : std::make_shared<Meter>(limit, env_.clock.SteadyMs());
    if (const auto old = old_by_space.find(limit.space); old != old_by_space.end())
      meter->usage.stored = old->second->usage.stored;
    by_id_[limit.id] = meter;
    (limit.space.empty() ? by_principal_[limit.subject] : by_space_[limit.space]) = meter;
    id_sum_ += limit.id;
  }
  is_on_ = !limits.empty();
  limits_stored_bytes_ = std::ranges::any_of(
      limits, [](const state::Limit& limit) { return limit.stored_bytes.has_value(); });
  count_at_ms_ = 0;
  return {};
}

Status Limiter::Change(const state::Step& change, const state::Step& also) {
  Status changed = env_.database.Write(change, also);
  if (!changed && !IsUnknownOutcome(changed)) return changed;
  may_be_stale_ = true;
  // The chores make up for a failure here.
  if (Reload()) std::ignore = AddUpStoredBytes();
  return changed;
}

Result<std::vector<LimitUsage>> Limiter::List() {
  LG_TRY(Reload());
  std::vector<LimitUsage> list;
  std::unique_lock lock(mutex_);
  list.reserve(by_id_.size());
  for (const auto& [id, meter] : by_id_) list.push_back(meter->usage);
  lock.unlock();
  std::ranges::sort(list, [](const LimitUsage& a, const LimitUsage& b) {
    return a.limit.subject < b.limit.subject;
  });
  return list;
}

std::map<std::string_view, int64_t> Limiter::refusals() const {
  const std::lock_guard lock(mutex_);
  return refusals_;
}

Status Limiter::Report(bool is_recent) {
  const int64_t now_ms = env_.clock.SteadyMs();
  if (now_ms - reported_ms_ > kReporterIdleMs) {
    reporter_id_ = 0;
    reported_.clear();
  }
  bool has_news = false;
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(reported_, [&](const auto& item) { return !by_id_.contains(item.first); });
    for (const auto& [id, meter] : by_id_) {
      const Traffic traffic = std::exchange(meter->unreported, {});
      if (!is_recent || traffic.requests + traffic.bytes + traffic.refusals == 0) continue;
      Meter::Add(traffic, reported_[id]);
      has_news = true;
    }
  }
  if (!has_news) return {};
  // The counts are running totals, so a reader that misses a report loses nothing.
  std::vector<int64_t> counts;
  for (const auto& [id, traffic] : reported_)
    counts.insert(counts.end(), {id, traffic.requests, traffic.bytes, traffic.refusals});
  const std::string text = ToText(Json{{"counts", counts}});
  const bool is_first = reporter_id_ == 0;
  if (is_first) reporter_id_ = env_.random.PositiveId();
  reported_ms_ = now_ms;
  return env_.database.Write([&](state::Sql& sql) -> Status {
    if (is_first) LG_TRY(ForgetTraffic(sql, env_.clock.NowMs() - kTrafficKeptMs));
    return SaveTraffic(sql, reporter_id_, text, env_.clock.NowMs());
  });
}

Status Limiter::Collect(bool is_recent) {
  std::map<int64_t, TrafficById> collected;
  for (const auto& [reporter_id, text] : LG_TRY(env_.database.Read(state::ListTraffic))) {
    const auto counts = LG_TRY(Get<std::vector<int64_t>>(LG_TRY(ParseJson(text)), "counts"));
    TrafficById& totals = collected[reporter_id];
    for (size_t i = 0; i + 3 < counts.size(); i += 4)
      totals[counts[i]] = {counts[i + 1], counts[i + 2], counts[i + 3]};
  }
  auto earlier = std::exchange(collected_, std::move(collected));
  if (!is_recent) return {};
  const std::lock_guard lock(mutex_);
  const int64_t now_ms = env_.clock.SteadyMs();
  for (const auto& [reporter_id, totals] : collected_) {
    if (reporter_id == reporter_id_) continue;
    for (const auto& [id, total] : totals) {
      const auto meter = by_id_.find(id);
      const Traffic& before = earlier[reporter_id][id];
      // Totals fall only if the state has been restored from a backup.
      if (meter == by_id_.end() || total.requests < before.requests || total.bytes < before.bytes)
        continue;
      meter->second->Take({total.requests - before.requests, total.bytes - before.bytes,
                           total.refusals - before.refusals},
                          now_ms);
    }
  }
  return {};
}

Status Limiter::ShareTraffic() {
  if (!env_.cluster.is_shared() && !is_on() && !may_be_stale_) return {};
  LG_TRY(Reload());
  if (!is_on()) return {};
  if (env_.cluster.is_shared()) {
    const auto is_recent = [&] {
      return shared_ms_ && env_.clock.SteadyMs() - *shared_ms_ <= kMaxSharingGapMs;
    };
    LG_TRY(Report(is_recent()));
    LG_TRY(Collect(is_recent()));
    shared_ms_ = env_.clock.SteadyMs();
  }
  const std::lock_guard lock(mutex_);
  const int64_t now_ms = env_.clock.SteadyMs();
  for (const auto& [id, meter] : by_id_) meter->CloseWindow(now_ms);
  return {};
}

Result<bool> Limiter::AddUpStoredBytes() {
  if (!limits_stored_bytes_) return false;
  const std::lock_guard adding_up(adding_up_);
  auto sums = LG_TRY(env_.database.Read(state::SumStoredBytes));
  bool has_unmeasured = false;
  const std::lock_guard lock(mutex_);
  for (const auto& [space, meter] : by_space_) {
    meter->usage.stored = sums[meter->usage.limit.subject];
    has_unmeasured |= meter->usage.stored.unmeasured_tables > 0;
  }
  return has_unmeasured;
}

Status Limiter::CountStoredBytes() {
  const int64_t began_ms = env_.clock.SteadyMs();
  if (began_ms < count_at_ms_) return {};
  const bool has_unmeasured = LG_TRY(AddUpStoredBytes());
  if (has_unmeasured && env_.cluster.DoesChores()) {
    measured_id_ = LG_TRY(MeasureTables(env_, measured_id_));
    LG_TRY(AddUpStoredBytes());
    if (measured_id_ != 0) return {};
  }
  const int64_t took_ms = env_.clock.SteadyMs() - began_ms;
  count_at_ms_ = began_ms + std::min(kCountingRest * took_ms, kMaxCountingRestMs);
  return {};
}

}  // namespace lakegate::access
