#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

namespace lakegate {

// A thread-safe cache of immutable values, bounded by the sizes that callers declare.
template <typename Value>
class LruCache {
 public:
  explicit LruCache(int64_t capacity_bytes) : capacity_bytes_(capacity_bytes) {}

  std::shared_ptr<const Value> Find(std::string_view key) {
    const std::lock_guard lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  // Keeps the value that is already there, if any.
  void Insert(std::string_view key, std::shared_ptr<const Value> value, int64_t bytes) {
    bytes += static_cast<int64_t>(key.size()) + kEntryOverheadBytes;
    std::list<Entry> evicted;  // Freed after the lock is released.
    const std::lock_guard lock(mutex_);
    if (bytes > capacity_bytes_ || index_.contains(key)) return;
    entries_.push_front({std::string(key), std::move(value), bytes});
    index_.emplace(entries_.front().key, entries_.begin());
    for (used_bytes_ += bytes; used_bytes_ > capacity_bytes_;) {
      used_bytes_ -= entries_.back().bytes;
      index_.erase(entries_.back().key);
      evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
    }
  }

  void Erase(std::string_view key) {
    std::list<Entry> erased;
    const std::lock_guard lock(mutex_);
    const auto found = index_.extract(key);
    if (found.empty()) return;
    used_bytes_ -= found.mapped()->bytes;
    erased.splice(erased.end(), entries_, found.mapped());
  }

 private:
  static constexpr int64_t kEntryOverheadBytes = 160;

  struct Entry {
    std::string key;
    std::shared_ptr<const Value> value;
    int64_t bytes;
  };

  const int64_t capacity_bytes_;
  std::mutex mutex_;
  int64_t used_bytes_ = 0;
  std::list<Entry> entries_;
  std::unordered_map<std::string_view, typename std::list<Entry>::iterator> index_;
};

}  // namespace lakegate
