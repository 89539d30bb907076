#include "query/memory.h"

#include <sys/prctl.h>
#include <atomic>
#include <cstdlib>
#include <new>

namespace lakegate::query {
namespace {

std::atomic<int64_t> charged_bytes = 0;
std::atomic<int64_t> max_charged_bytes = INT64_MAX;
std::atomic<size_t> max_block_bytes = SIZE_MAX;

[[maybe_unused]] bool IsSqlThread() {
  char name[16] = {};
  prctl(PR_GET_NAME, name);
  return std::string_view(name) == kThreadName;
}

}  // namespace

bool Charge(int64_t bytes) {
  const int64_t charged = charged_bytes += bytes;
  if (charged <= max_charged_bytes || bytes <= 0) return true;
  charged_bytes -= bytes;
  return false;
}

duckdb::unique_ptr<duckdb::Allocator> CountingAllocator() {
  using duckdb::Allocator;
  using Data = duckdb::PrivateAllocatorData;
  const auto allocate = [](Data* data, duckdb::idx_t size) {
    return Charge(static_cast<int64_t>(size)) ? Allocator::DefaultAllocate(data, size) : nullptr;
  };
  const auto free = [](Data* data, duckdb::data_ptr_t bytes, duckdb::idx_t size) {
    Charge(-static_cast<int64_t>(size));
    Allocator::DefaultFree(data, bytes, size);
  };
  const auto reallocate = [](Data* data, duckdb::data_ptr_t bytes, duckdb::idx_t old_size,
                             duckdb::idx_t size) {
    return Charge(static_cast<int64_t>(size - old_size))
               ? Allocator::DefaultReallocate(data, bytes, old_size, size)
               : nullptr;
  };
  return duckdb::make_uniq<Allocator>(allocate, free, reallocate, nullptr);
}

void LimitMemory(int64_t limit_bytes) {
  // Whatever the first allocator has given out is returned to it, so it has to stay.
  static const auto kFirst =
      std::exchange(duckdb::Allocator::DefaultAllocatorReference(),
                    duckdb::shared_ptr<duckdb::Allocator>(CountingAllocator()));
  max_charged_bytes = limit_bytes + limit_bytes / 4;
  max_block_bytes = limit_bytes / 4;
}

}  // namespace lakegate::query

// Some of DuckDB's functions build their results in standard containers. The sanitizers need their
// own operator.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
// NOLINTNEXTLINE(misc-new-delete-overloads): the standard delete frees what malloc gives.
void* operator new(size_t size) {
  const bool is_refused = size > lakegate::query::max_block_bytes.load(std::memory_order_relaxed) &&
                          lakegate::query::IsSqlThread();
  void* block = is_refused ? nullptr : std::malloc(std::max(size, 1UZ));
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
#endif
