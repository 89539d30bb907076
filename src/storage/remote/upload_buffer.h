#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/file_descriptor.h"
#include "base/result.h"

namespace lakegate::storage {

// What all uploads share.
struct UploadSpace {
  const std::string spool_directory;
  std::atomic<int64_t> free_memory_bytes;
};

// Bytes that are kept until storage has confirmed them, so that they can be sent again. They move
// to an unnamed file once they outgrow `max_memory_bytes` or the shared memory is used up.
class UploadBuffer {
 public:
  UploadBuffer(UploadSpace& space, int64_t max_memory_bytes)
      : space_(space), max_memory_bytes_(max_memory_bytes) {}
  UploadBuffer(const UploadBuffer&) = delete;
  UploadBuffer& operator=(const UploadBuffer&) = delete;
  ~UploadBuffer();

  int64_t size() const { return size_; }

  // An error is final.
  Status Append(std::string_view bytes);
  // Ends the appending. The view lasts as long as the buffer.
  Result<std::string_view> Seal();

 private:
  bool Reserve(int64_t bytes);
  Status Spill();
  Status WriteToFile(std::string_view bytes);

  UploadSpace& space_;
  const int64_t max_memory_bytes_;
  Status status_;
  int64_t size_ = 0;
  int64_t reserved_bytes_ = 0;
  std::vector<char> memory_;
  FileDescriptor file_;
  void* mapping_ = nullptr;
};

}  // namespace lakegate::storage
