#pragma once

#include <cstdint>
#include <mutex>
#include <random>
#include <string>

namespace lakegate {

// Ids and file names. Thread-safe. Not for secrets.
class Random {
 public:
  // Seeded by the operating system.
  Random();
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t Next();
  // In [0, bound).
  uint64_t Below(uint64_t bound) { return Next() % bound; }
  int64_t PositiveId();
  // Version 4, in its usual text form.
  std::string Uuid();

 private:
  std::mutex mutex_;
  std::mt19937_64 engine_;
};

}  // namespace lakegate
