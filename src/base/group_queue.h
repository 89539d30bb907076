#pragma once

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <span>
#include <vector>

namespace lakegate {

// Lets waiting callers share one expensive step. The caller at the front leads: it takes those
// behind it and works for all, while later arrivals form the next group. There is no timer.
template <typename Item>
class GroupQueue {
 public:
  struct Limits {
    size_t group_size;
    size_t waiting;
  };

  // Returns once some caller's `work`, which must not throw, has run on a group with this item.
  // False if the queue was full.
  template <typename Work>
  bool Run(Item& item, const Limits& limits, const Work& work) {
    std::unique_lock lock(mutex_);
    if (waiting_.size() >= limits.waiting) return false;
    Waiter self{&item};
    waiting_.push_back(&self);
    self.wake.wait(lock, [&] { return self.done || waiting_.front() == &self; });
    if (self.done) return true;

    std::vector<Item*> group(std::min(waiting_.size(), limits.group_size));
    for (size_t i = 0; i < group.size(); ++i) group[i] = waiting_[i]->item;
    lock.unlock();
    work(std::span<Item* const>(group));
    lock.lock();

    // The next leader wakes first: everyone else's latency waits on it.
    if (waiting_.size() > group.size()) waiting_[group.size()]->wake.notify_one();
    for (size_t i = 0; i < group.size(); ++i, waiting_.pop_front()) {
      waiting_.front()->done = true;
      waiting_.front()->wake.notify_one();
    }
    return true;
  }

 private:
  struct Waiter {
    Item* item;
    bool done = false;
    std::condition_variable wake;
  };

  std::mutex mutex_;
  std::deque<Waiter*> waiting_;
};

}  // namespace lakegate
