#include "datafile/spool.h"

#include <unistd.h>

#include "base/units.h"
#include "base/unnamed_file.h"

namespace lakegate::datafile {
namespace {

constexpr int64_t kMaxSpoolBytes = 64 * kGiB;

}  // namespace

Status Spool::Write(std::string_view bytes) {
  size_ += std::ssize(bytes);
  if (size_ > kMaxSpoolBytes) {
    return Fail(ErrorKind::kTooLarge, "the body is larger than {}; send it in parts",
                FormatSize(kMaxSpoolBytes));
  }
  if (size_ <= memory_bytes_) {
    memory_ += bytes;
    return {};
  }
  if (!file_) {
    LG_TRY(OpenFile());
    LG_TRY(WriteToFile(std::exchange(memory_, {})));
  }
  return WriteToFile(bytes);
}

Status Spool::WriteAll(ByteSource& source) {
  std::string buffer(32 * kKiB, '\0');
  while (const size_t count = LG_TRY(source.Read(buffer))) LG_TRY(Write({buffer.data(), count}));
  return {};
}

Status Spool::ReadAt(int64_t offset, std::span<char> buffer) {
  LG_CHECK(offset >= 0 && offset + std::ssize(buffer) <= size_);
  if (!file_) {
    memory_.copy(buffer.data(), buffer.size(), offset);
    return {};
  }
  const int64_t count = file_.ReadAt(offset, buffer);
  if (count < std::ssize(buffer)) return Fault(count < 0 ? errno : EIO);
  return {};
}

Status Spool::OpenFile() {
  file_ = MakeUnnamedFile(directory_, "spool");
  if (!file_) return Fault(errno);
  return {};
}

Status Spool::WriteToFile(std::string_view bytes) {
  if (!file_.WriteAll(bytes)) return Fault(errno);
  return {};
}

std::unexpected<Error> Spool::Fault(int code) const {
  return Fail(ErrorKind::kUnavailable, "cannot keep rows in a temporary file in {}: {}", directory_,
              ErrnoText(code));
}

}  // namespace lakegate::datafile
