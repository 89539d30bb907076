#include "keyed/region.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <bit>

#include "base/units.h"
#include "base/unnamed_file.h"

namespace lakegate::keyed {
namespace {

constexpr size_t kPageBytes = 4 * kKiB;
constexpr size_t kHugePageBytes = 2 * kMiB;

}  // namespace

void Region::Unmap::operator()(char* data) const { munmap(data, size_bytes); }

bool Region::GrowTo(size_t size) {
  const size_t held = data_ ? data_.get_deleter().size_bytes : 0;
  if (size <= held) return true;
  // Directories take the last of the room, so they waste none.
  const size_t largest_step = use_ == IndexSpace::Use::kDirectory ? kPageBytes : kHugePageBytes;
  const size_t step = std::clamp(std::bit_ceil(size), kPageBytes, largest_step);
  const size_t wanted = (size + step - 1) / step * step;
  MemoryBudget::Reservation memory = space_->TryReserve(static_cast<int64_t>(wanted - held), use_);
  if (!memory) return false;
  void* data =
      data_ ? mremap(data_.get(), held, wanted, MREMAP_MAYMOVE)
            : mmap(nullptr, wanted, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return false;
  if (wanted >= kHugePageBytes) madvise(data, wanted, MADV_HUGEPAGE);
  std::ignore = data_.release();
  data_ = {static_cast<char*>(data), Unmap{wanted}};
  memory_.push_back(std::move(memory));
  return true;
}

Status Region::Append(std::string_view bytes) {
  if (!is_spilled() && GrowTo(size_ + bytes.size())) {
    std::ranges::copy(bytes, data_.get() + size_);
    resident_ = size_ += bytes.size();
    return {};
  }
  if (!file_) {
    file_ = MakeUnnamedFile(space_->spool_directory, "index");
    // Most reads are small and at random. Both calls only save time, so they may fail.
    if (file_) posix_fadvise(file_.get(), 0, 0, POSIX_FADV_RANDOM);
    if (file_) fcntl(file_.get(), F_SETFL, O_NOATIME);
  }
  if (!file_ || !file_.WriteAll(bytes)) {
    return Fail(ErrorKind::kUnavailable, "cannot keep a key index in {}: {}",
                space_->spool_directory, ErrnoText(errno));
  }
  size_ += bytes.size();
  return {};
}

Status Region::ReadFile(size_t offset, size_t size, char* out) const {
  const int64_t count = file_.ReadAt(static_cast<int64_t>(offset), {out, size});
  if (count == static_cast<int64_t>(size)) return {};
  return Fail(ErrorKind::kUnavailable, "cannot read a key index in {}: {}", space_->spool_directory,
              ErrnoText(count < 0 ? errno : EIO));
}

Result<std::string_view> Region::ReadSpilled(size_t offset, size_t size,
                                             std::string& buffer) const {
  if (buffer.size() < size) buffer.resize(size);
  const size_t head = resident_ - std::min(offset, resident_);
  if (head > 0) std::copy_n(data_.get() + offset, head, buffer.data());
  LG_TRY(ReadFile(offset + head - resident_, size - head, buffer.data() + head));
  return std::string_view(buffer.data(), size);
}

Status Region::Recall() {
  if (!is_spilled() || !GrowTo(size_)) return {};
  LG_TRY(ReadFile(0, size_ - resident_, data_.get() + resident_));
  resident_ = size_;
  file_ = FileDescriptor();
  return {};
}

}  // namespace lakegate::keyed
