#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <string_view>
#include <utility>

namespace lakegate::datafile {

template <typename T>
T LoadUnaligned(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// Bytes that grow at the end without being zeroed first.
class ByteBuffer {
 public:
  // This many bytes past the room asked for may be read and written too, so that short values can
  // be moved in blocks of a fixed size.
  static constexpr size_t kPaddingBytes = 96;

  // The end, with room for `bytes` more. Call EndAt() with the end of what was written.
  char* Room(size_t bytes) {
    if (size_ + bytes + kPaddingBytes > capacity_) Grow(size_ + bytes + kPaddingBytes);
    return data_.get() + size_;
  }
  void EndAt(const char* end) { size_ = end - data_.get(); }

  void Append(std::string_view bytes) {
    char* end = Room(bytes.size());
    size_ += bytes.copy(end, bytes.size());
  }

  char* data() const { return data_.get(); }
  size_t size() const { return size_; }
  size_t capacity() const { return capacity_; }
  std::string_view view() const { return {data_.get(), size_}; }

 private:
  void Grow(size_t bytes) {
    capacity_ = std::max(bytes, capacity_ + capacity_ / 2);
    auto larger = std::make_unique_for_overwrite<char[]>(capacity_);
    view().copy(larger.get(), size_);
    data_ = std::move(larger);
  }

  std::unique_ptr<char[]> data_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace lakegate::datafile
