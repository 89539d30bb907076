#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace lakegate {

class FileDescriptor {
 public:
  explicit FileDescriptor(int fd = -1) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

  // On failure errno gives the reason, and some of the bytes may have been written.
  bool WriteAll(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = write(fd_, bytes.data(), bytes.size());
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) return false;
      bytes.remove_prefix(count);
    }
    return true;
  }

  // Gives the number of bytes read, which fills the buffer unless the file ends first. On failure
  // it gives -1, and errno gives the reason.
  int64_t ReadAt(int64_t offset, std::span<char> buffer) const {
    int64_t done = 0;
    while (!buffer.empty()) {
      const ssize_t count = pread(fd_, buffer.data(), buffer.size(), offset + done);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) return -1;
      if (count == 0) break;
      buffer = buffer.subspan(count);
      done += count;
    }
    return done;
  }

 private:
  int fd_;
};

inline std::string ErrnoText(int code) { return std::generic_category().message(code); }

}  // namespace lakegate
