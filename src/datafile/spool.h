#pragma once

#include <cstdint>
#include <string>

#include "base/byte_stream.h"
#include "base/file_descriptor.h"
#include "storage/object_store.h"

namespace lakegate::datafile {

// Bytes kept for a second pass: in memory up to `memory_bytes`, then in an unnamed file. At
// most 64 GiB.
class Spool final : public ByteSink, public storage::ObjectReader {
 public:
  Spool(std::string directory, int64_t memory_bytes)
      : directory_(std::move(directory)), memory_bytes_(memory_bytes) {}

  Status Write(std::string_view bytes) override;
  Status WriteAll(ByteSource& source);

  int64_t size() const override { return size_; }
  Status ReadAt(int64_t offset, std::span<char> buffer) override;

 private:
  Status OpenFile();
  Status WriteToFile(std::string_view bytes);
  std::unexpected<Error> Fault(int code) const;

  const std::string directory_;
  const int64_t memory_bytes_;
  int64_t size_ = 0;
  std::string memory_;
  FileDescriptor file_;
};

}  // namespace lakegate::datafile
