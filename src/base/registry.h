#pragma once

#include <map>
#include <memory>
#include <mutex>

namespace lakegate {

// One Value for each key that is in use, made on demand and gone once nobody holds it. Thread-safe.
// It must outlive what it hands out.
template <typename Key, typename Value>
class Registry {
 public:
  std::shared_ptr<Value> Hold(const Key& key) {
    std::unique_lock lock(mutex_);
    const auto slot = slots_.try_emplace(key).first;
    ++slot->second.holders;
    lock.unlock();
    return std::shared_ptr<Value>(&slot->second.value, [this, slot](Value*) {
      const std::lock_guard release(mutex_);
      if (--slot->second.holders == 0) slots_.erase(slot);
    });
  }

 private:
  struct Slot {
    Value value;
    int holders = 0;
  };

  std::mutex mutex_;
  std::map<Key, Slot> slots_;
};

}  // namespace lakegate
