#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <optional>
#include <utility>

#include "base/result.h"
#include "base/thread_pool.h"
#include "base/units.h"
#include "decode/chunk_decoder.h"
#include "decode/text_format.h"

namespace lakegate::decode {

inline constexpr int64_t kMinChunkBytes = 64 * kKiB;
inline constexpr int64_t kMaxChunksInFlight = 8;

// Gives nothing at the end of the body.
using NextChunk = std::function<Result<std::optional<Chunk>>()>;

// Parses chunks on the pool, a few ahead of the caller, and hands them back in order.
class ChunkPipeline {
 public:
  using Parse = std::function<Outcome(const Chunk&)>;

  struct Item {
    Chunk chunk;
    std::future<Outcome> outcome;
  };

  ChunkPipeline(ThreadPool& cpu, const TextFormat& format, int64_t window_bytes, NextChunk next,
                Parse parse)
      : cpu_(cpu),
        format_(format),
        window_bytes_(window_bytes),
        next_(std::move(next)),
        parse_(std::move(parse)) {}
  ChunkPipeline(const ChunkPipeline&) = delete;
  ChunkPipeline& operator=(const ChunkPipeline&) = delete;
  ~ChunkPipeline() {
    for (const Item& item : items_) {
      if (item.outcome.valid()) item.outcome.wait();
    }
  }

  // Gives nothing at the end. After an outcome that is neither an error nor put off, moves past the
  // rows that it covers.
  Result<std::optional<std::pair<Chunk, Outcome>>> Next();

  const std::deque<Item>& unfinished() const { return items_; }

 private:
  Status Fill();

  // A few bytes of text can stand for a wide row of nulls, and then a batch is full long before its
  // chunk ends. The rest is cut into pieces of about one batch each, so that all threads share it.
  void Advance(size_t bytes);

  ThreadPool& cpu_;
  const TextFormat& format_;
  const int64_t window_bytes_;
  const NextChunk next_;
  const Parse parse_;
  std::deque<Item> items_;
  int64_t held_bytes_ = 0;
  bool ended_ = false;
};

}  // namespace lakegate::decode
