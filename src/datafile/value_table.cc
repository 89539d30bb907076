#include "datafile/value_table.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace lakegate::datafile {
namespace {

// A collision costs a mispredicted branch, so the table is kept sparse.
constexpr size_t kMinSlotsPerValue = 4;

std::string_view StringAt(const char* plain) {
  return {plain + sizeof(uint32_t), LoadUnaligned<uint32_t>(plain)};
}

}  // namespace

uint32_t ValueTable::Add(std::string_view value) {
  const auto hash = static_cast<uint32_t>(XXH3_64bits(value.data(), value.size()));
  for (size_t slot = hash >> shift_;; slot = (slot + 1) & (slots_.size() - 1)) {
    const uint32_t held = slots_[slot];
    if (held == kFree) [[unlikely]] {
      const uint32_t length = value.size();
      starts_.push_back(plain_.size());
      plain_.Append({reinterpret_cast<const char*>(&length), sizeof length});
      plain_.Append(value);
      return Enter(slot, hash);
    }
    if (hashes_[held] == hash && StringAt(plain_.data() + starts_[held]) == value) return held;
  }
}

uint32_t ValueTable::Enter(size_t slot, uint32_t hash) {
  slots_[slot] = size();
  hashes_.push_back(hash);
  if (hashes_.size() * kMinSlotsPerValue > slots_.size()) {
    slots_.assign(2 * slots_.size(), kFree);
    --shift_;
    for (uint32_t number = 0; number < size(); ++number) {
      slot = hashes_[number] >> shift_;
      while (slots_[slot] != kFree) slot = (slot + 1) & (slots_.size() - 1);
      slots_[slot] = number;
    }
  }
  return size() - 1;
}

std::string_view ValueTable::plain(uint32_t number) const {
  if (starts_.empty()) {
    const size_t width = plain_.size() / size();
    return {plain_.data() + number * width, width};
  }
  const char* start = plain_.data() + starts_[number];
  return {start, sizeof(uint32_t) + StringAt(start).size()};
}

int64_t ValueTable::memory_bytes() const {
  return (slots_.capacity() + hashes_.capacity()) * sizeof(uint32_t) +
         starts_.capacity() * sizeof(size_t) + plain_.capacity();
}

}  // namespace lakegate::datafile
