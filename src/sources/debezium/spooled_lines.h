#pragma once

#include <deque>
#include "base/byte_stream.h"
#include "base/units.h"
#include "datafile/spool.h"

namespace lakegate::sources::debezium {

// One table's lines of JSON, in order: runs of the spool, and then those still in memory.
class SpooledLines final : public ByteSource {
 public:
  static constexpr int64_t kMaxPendingBytes = 512 * kKiB;

  explicit SpooledLines(datafile::Spool& spool) : spool_(&spool) {}

  std::string& pending() { return pending_; }
  int64_t size() const { return spooled_bytes_ + std::ssize(pending_); }
  Status Spill();
  Status SpillIfLarge() { return std::ssize(pending_) < kMaxPendingBytes ? Status() : Spill(); }
  // Gives the lines so far these further members, each of which ends with a comma.
  Status AddMembers(std::string_view members);

  Result<size_t> Read(std::span<char> buffer) override;

 private:
  datafile::Spool* spool_;
  std::deque<std::pair<int64_t, size_t>> runs_;
  int64_t spooled_bytes_ = 0;
  std::string pending_;
  size_t pending_read_ = 0;
};

}  // namespace lakegate::sources::debezium
