#include "base/memory_budget.h"

#include "base/clock.h"
#include "base/units.h"

namespace lakegate {

void MemoryBudget::Release::operator()(MemoryBudget* budget) const {
  const std::lock_guard lock(budget->mutex_);
  budget->used_bytes_ -= bytes;
  budget->WakeFirst();
}

Result<MemoryBudget::Reservation> MemoryBudget::Reserve(int64_t bytes, int64_t wait_ms) {
  if (bytes > limit_bytes_) {
    return Fail(ErrorKind::kTooLarge,
                "this needs {} of memory and its share of --memory-limit is {}", FormatSize(bytes),
                FormatSize(limit_bytes_));
  }
  std::unique_lock lock(mutex_);
  const auto fits = [&] { return used_bytes_ + bytes <= limit_bytes_; };
  if (!waiting_.empty() || !fits()) {
    const auto place = waiting_.emplace(waiting_.end());
    const bool admitted = place->wait_until(lock, DeadlineIn(wait_ms),
                                            [&] { return place == waiting_.begin() && fits(); });
    waiting_.erase(place);
    WakeFirst();
    if (!admitted) {
      return Fail(ErrorKind::kOverloaded, "the server's memory is in use; send this again shortly");
    }
  }
  used_bytes_ += bytes;
  return Reservation(this, Release{bytes});
}

int64_t MemoryBudget::used_bytes() const {
  const std::lock_guard lock(mutex_);
  return used_bytes_;
}

void MemoryBudget::WakeFirst() {
  if (!waiting_.empty()) waiting_.front().notify_one();
}

}  // namespace lakegate
