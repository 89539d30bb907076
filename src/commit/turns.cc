#include "commit/turns.h"

#include "base/units.h"

namespace lakegate::commit {
namespace {

constexpr int64_t kMaxWaitMs = 15 * kSecondMs;
constexpr size_t kMaxLine = 64;

Deadline Now() { return std::chrono::steady_clock::now(); }

}  // namespace

void Turns::Open(Deadline now) {
  holder_.reset();
  open_until_ = now + (now - closed_at_);
  changed_.notify_all();
}

bool Turns::IsClosed() {
  if (holder_ && HasPassed(closed_until_)) Open(closed_until_);
  return holder_.has_value();
}

void Turns::Enter(std::optional<int64_t> claim) {
  std::unique_lock lock(mutex_);
  ++at_gate_;
  while (IsClosed() && holder_ != claim) changed_.wait_until(lock, closed_until_);
  --at_gate_;
  ++inside_;
}

void Turns::Leave(std::optional<int64_t> claim) {
  const std::lock_guard lock(mutex_);
  --inside_;
  if (IsClosed() && holder_ == claim) Open(Now());
  if (!line_.empty()) changed_.notify_all();
}

void Turns::Grant(int64_t claim, int64_t duration_ms, const std::function<void()>& before) {
  const Deadline give_up = DeadlineIn(kMaxWaitMs);
  std::unique_lock lock(mutex_);
  if (line_.size() >= kMaxLine) return;
  const auto place = line_.insert(line_.end(), claim);
  // Commits that the last turn held up go first, so none waits through two turns.
  const auto is_next = [&] {
    return !IsClosed() && place == line_.begin() && at_gate_ == 0 && HasPassed(open_until_);
  };
  while (!is_next() && !HasPassed(give_up)) {
    const Deadline change = holder_                  ? closed_until_
                            : HasPassed(open_until_) ? give_up
                                                     : open_until_;
    changed_.wait_until(lock, std::min(change, give_up));
  }
  if (is_next()) {
    lock.unlock();
    before();
    lock.lock();
    holder_ = claim;
    closed_at_ = Now();
    closed_until_ = DeadlineIn(duration_ms);
    changed_.wait_until(lock, closed_until_, [this] { return inside_ == 0; });
  }
  line_.erase(place);
  changed_.notify_all();
}

std::optional<int64_t> Turns::Holder() {
  const std::lock_guard lock(mutex_);
  return IsClosed() ? holder_ : std::nullopt;
}

bool Turns::IsIdle() {
  const std::lock_guard lock(mutex_);
  return !IsClosed() && HasPassed(open_until_);
}

}  // namespace lakegate::commit
