#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>
#include <vector>

#include "datafile/byte_buffer.h"

namespace lakegate::datafile {

// Numbers distinct values from 0, in the order in which they come. One table takes integers of one
// width, or byte strings.
class ValueTable {
 public:
  template <std::unsigned_integral Integer>
  uint32_t Add(Integer value) {
    const uint64_t hash = (uint64_t{value} ^ uint64_t{value} >> 32) * 0x9E3779B97F4A7C15 >> 32;
    for (size_t slot = hash >> shift_;; slot = (slot + 1) & (slots_.size() - 1)) {
      const uint32_t held = slots_[slot];
      if (held == kFree) [[unlikely]] {
        plain_.Append({reinterpret_cast<const char*>(&value), sizeof value});
        return Enter(slot, hash);
      }
      if (LoadUnaligned<Integer>(plain_.data() + held * sizeof value) == value) return held;
    }
  }

  uint32_t Add(std::string_view value);

  uint32_t size() const { return hashes_.size(); }

  // In Parquet's plain encoding: all values, and one.
  std::string_view plain() const { return plain_.view(); }
  std::string_view plain(uint32_t number) const;

  int64_t memory_bytes() const;

 private:
  static constexpr uint32_t kFree = UINT32_MAX;
  static constexpr int kFirstSlotBits = 6;

  uint32_t Enter(size_t slot, uint32_t hash);

  std::vector<uint32_t> slots_ = std::vector<uint32_t>(1 << kFirstSlotBits, kFree);
  int shift_ = 32 - kFirstSlotBits;  // A hash's highest bits choose its slot.
  std::vector<uint32_t> hashes_;
  std::vector<size_t> starts_;  // Of byte strings in `plain_`.
  ByteBuffer plain_;
};

}  // namespace lakegate::datafile
