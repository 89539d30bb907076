#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/units.h"

namespace lakegate {

// Bytes that are read once, in order.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  // Blocks until it has filled at least one byte. 0 means a clean end; a cut stream is an error.
  virtual Result<size_t> Read(std::span<char> buffer) = 0;
};

class ByteSink {
 public:
  virtual ~ByteSink() = default;
  virtual Status Write(std::string_view bytes) = 0;
};

class StringSource final : public ByteSource {
 public:
  explicit StringSource(std::string_view bytes) : rest_(bytes) {}

  Result<size_t> Read(std::span<char> buffer) override {
    const size_t count = rest_.copy(buffer.data(), buffer.size());
    rest_.remove_prefix(count);
    return count;
  }

 private:
  std::string_view rest_;
};

inline Result<std::string> ReadAll(ByteSource& source, int64_t max_bytes) {
  std::string bytes;
  size_t size = 0;
  while (true) {
    if (size == bytes.size()) bytes.resize(std::max<size_t>(4 * kKiB, 2 * size));
    const size_t count = LG_TRY(source.Read(std::span(bytes).subspan(size)));
    if (count == 0) break;
    size += count;
    if (std::cmp_greater(size, max_bytes)) {
      return Fail(ErrorKind::kTooLarge, "the body is larger than {}", FormatSize(max_bytes));
    }
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace lakegate
