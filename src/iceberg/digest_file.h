#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file_descriptor.h"
#include "base/lru_cache.h"

namespace lakegate::iceberg {

// Some facts about the files of one manifest. A manifest never changes, so they stay true.
using Digest = std::vector<uint64_t>;

// The items of `hashes` that are also in `wanted`, with their repeats. Both must be sorted, and
// `wanted` must have no repeats.
Digest Among(std::span<const uint64_t> hashes, std::span<const uint64_t> wanted);

// A cache of digests in an unnamed file, so that their number is not bounded by memory. A failure
// of the disk is a miss. Thread-safe.
class DigestFile {
 public:
  // The digests in the file take at most this many times `memory_bytes`.
  static constexpr int64_t kDiskBytesPerByte = 256;

  // `memory_bytes` is for the index, at about 550 bytes for the paths of 5,000 files.
  DigestFile(std::string folder, int64_t memory_bytes);

  // Gives whether the digest was stored.
  bool Put(std::string_view key, const Digest& digest);
  std::optional<Digest> Get(std::string_view key);
  // Among, for a digest of sorted hashes. It reads about a kilobyte for each wanted hash.
  std::optional<Digest> GetAmong(std::string_view key, std::span<const uint64_t> wanted);

 private:
  struct Slot;

  std::optional<Digest> Read(const Slot& slot, size_t first, size_t count) const;

  const std::string folder_;
  std::mutex mutex_;
  FileDescriptor file_;  // Made before the first slot.
  int64_t end_ = 0;
  // The offsets of free slots, by the logarithm of their size.
  std::array<std::vector<int64_t>, 64> free_;
  LruCache<Slot> slots_;
};

}  // namespace lakegate::iceberg
