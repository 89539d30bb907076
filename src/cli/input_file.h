#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/file_descriptor.h"
#include "base/result.h"

namespace lakegate::cli {

// Bytes that can be sent more than once. What is appended to the file after Open is left out.
class InputFile {
 public:
  // Reads the whole file, to hash it. "-" is standard input, which like any other pipe is copied to
  // a temporary file. Errors do not name the path.
  static Result<InputFile> Open(const std::string& path);

  // Fills the buffer, which must end within size_bytes.
  Result<size_t> ReadAt(int64_t offset, std::span<char> buffer) const;

  int64_t size_bytes() const { return size_bytes_; }
  // 128 bits, in hexadecimal.
  const std::string& content_hash() const { return content_hash_; }

 private:
  FileDescriptor file_;
  int64_t size_bytes_ = 0;
  std::string content_hash_;
};

}  // namespace lakegate::cli
