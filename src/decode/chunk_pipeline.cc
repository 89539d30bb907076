#include "decode/chunk_pipeline.h"

#include <algorithm>
#include <ranges>

namespace lakegate::decode {
namespace {

constexpr size_t kMinPieceBytes = 4 * kKiB;

}  // namespace

Result<std::optional<std::pair<Chunk, Outcome>>> ChunkPipeline::Next() {
  LG_TRY(Fill());
  if (items_.empty()) return std::nullopt;
  Item& item = items_.front();
  Outcome outcome = item.outcome.valid() ? item.outcome.get() : parse_(item.chunk);
  const Chunk chunk = item.chunk;
  if (outcome.status && !outcome.is_put_off) Advance(outcome.progress.offset);
  return std::pair(chunk, std::move(outcome));
}

Status ChunkPipeline::Fill() {
  while (!ended_ && held_bytes_ < window_bytes_) {
    std::optional<Chunk> chunk = LG_TRY(next_());
    ended_ = !chunk || chunk->ends_body;
    if (!chunk) break;
    held_bytes_ += std::ssize(chunk->text);
    items_.emplace_back(*std::move(chunk));
  }
  // A small body is parsed in less time than it takes to wake another thread.
  if (ended_ && items_.size() == 1 && held_bytes_ <= kMinChunkBytes) return {};
  for (Item& item :
       items_ | std::views::take(std::min<int64_t>(cpu_.size() + 1, kMaxChunksInFlight) + 1)) {
    if (!item.outcome.valid())
      item.outcome = cpu_.Submit([this, chunk = item.chunk] { return parse_(chunk); });
  }
  return {};
}

void ChunkPipeline::Advance(size_t bytes) {
  Chunk rest = std::move(items_.front().chunk);
  items_.pop_front();
  held_bytes_ -= static_cast<int64_t>(bytes);
  rest.whole_bytes = std::max(rest.whole_bytes, rest.text.size());
  rest.starts_body = false;
  const size_t piece_bytes = std::max(bytes - bytes / 8, kMinPieceBytes);
  for (ptrdiff_t place = 0; bytes < rest.text.size(); ++place) {
    rest.first_line += CountLines(rest.text.substr(0, bytes), format_.line_end());
    rest.text.remove_prefix(bytes);
    Chunk piece = rest;
    const size_t cut =
        rest.text.size() > piece_bytes ? format_.Cut(rest.text.substr(0, piece_bytes), false) : 0;
    if (cut > 0) {
      piece.Adopt(std::string(rest.text.substr(0, cut)));
      piece.ends_body = false;
    }
    bytes = piece.text.size();
    items_.insert(items_.begin() + place, Item{std::move(piece)});
  }
}

}  // namespace lakegate::decode
