#include "ingest/decode/text_reader.h"

#include <deque>

#include <arrow/api.h>

#include "ingest/decode/allowance.h"
#include "ingest/decode/limits.h"
#include "ingest/decode/spool.h"

namespace lakegate::ingest {
namespace {

constexpr int64_t kMinChunkBytes = 64 * kKiB;
constexpr int64_t kMaxChunkBytes = 512 * kKiB;
constexpr int64_t kMaxChunksInFlight = 8;
// The text, its index, the decoded rows with room to grow, and a copy in the spool.
constexpr int64_t kMemoryPerTextByte = 6;
constexpr int64_t kMemoryPerRequestBytes = 16 * kKiB;
constexpr int64_t kMinBatchBytes = kMiB;

int64_t CountLines(std::string_view text, char line_end) {
  int64_t lines = 0;
  for (size_t at = text.find(line_end); at != text.npos; at = text.find(line_end, at + 1)) ++lines;
  return lines;
}

void Resize(std::string& text, size_t size) {
  text.reserve(size + kChunkPaddingBytes);
  text.resize_and_overwrite(size, [size](char*, size_t) { return size; });
}

void Adopt(std::string text, Chunk& chunk) {
  const size_t size = text.size();
  text.append(kChunkPaddingBytes, '\0');
  chunk.storage = std::make_shared<std::string>(std::move(text));
  chunk.text = {chunk.storage->data(), size};
}

// What one pass made of a chunk, or of its start.
struct Outcome {
  Status status;
  Progress progress;
  std::shared_ptr<arrow::RecordBatch> batch;
  Shape shape;
};

using NextChunk = std::function<Result<std::optional<Chunk>>()>;
using Parse = std::function<Outcome(const Chunk&)>;

// Parses chunks on the pool, a few ahead of the caller, and hands them back in order.
class Pipeline {
 public:
  struct Item {
    Chunk chunk;
    std::future<Outcome> outcome;
  };

  Pipeline(ThreadPool& cpu, int64_t window_bytes, NextChunk next, Parse parse)
      : cpu_(cpu), window_bytes_(window_bytes), next_(std::move(next)), parse_(std::move(parse)) {}
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() {
    for (const Item& item : items_) {
      if (item.outcome.valid()) item.outcome.wait();
    }
  }

  // Gives nothing at the end. After an outcome with no error or new field, moves past the rows that
  // it covers.
  Result<std::optional<std::pair<Chunk, Outcome>>> Next(char line_end) {
    LG_TRY(Fill());
    if (items_.empty()) return std::nullopt;
    Item& item = items_.front();
    Outcome outcome = item.outcome.valid() ? item.outcome.get() : parse_(item.chunk);
    const Chunk chunk = item.chunk;
    if (outcome.status && !outcome.progress.found_new_field)
      Advance(outcome.progress.offset, line_end);
    return std::pair(chunk, std::move(outcome));
  }

  const std::deque<Item>& unfinished() const { return items_; }

 private:
  Status Fill() {
    while (!ended_ && held_bytes_ < window_bytes_) {
      std::optional<Chunk> chunk = LG_TRY(next_());
      ended_ = !chunk || chunk->ends_body;
      if (!chunk) break;
      held_bytes_ += std::ssize(chunk->text);
      // A small body is parsed in less time than it takes to wake another thread.
      const bool is_small = ended_ && items_.empty() && held_bytes_ <= kMinChunkBytes;
      Item& item = items_.emplace_back(*chunk);
      if (!is_small) item.outcome = cpu_.Submit([this, chunk] { return parse_(*chunk); });
    }
    return {};
  }

  void Advance(size_t bytes, char line_end) {
    Chunk& chunk = items_.front().chunk;
    held_bytes_ -= static_cast<int64_t>(bytes);
    if (bytes == chunk.text.size()) {
      items_.pop_front();
      return;
    }
    chunk.first_line += CountLines(chunk.text.substr(0, bytes), line_end);
    chunk.text.remove_prefix(bytes);
    chunk.starts_body = false;
  }

  ThreadPool& cpu_;
  const int64_t window_bytes_;
  const NextChunk next_;
  const Parse parse_;
  std::deque<Item> items_;
  int64_t held_bytes_ = 0;
  bool ended_ = false;
};

class TextReader final : public BodyReader {
 public:
  TextReader(std::unique_ptr<BodySource> body, int64_t size_bytes,
             std::unique_ptr<TextFormat> format, const DecodeResources& resources)
      : cpu_(resources.cpu),
        body_(std::move(body)),
        format_(std::move(format)),
        chunk_bytes_(std::min(
            std::clamp(resources.memory.limit_bytes() / 256, kMinChunkBytes, kMaxChunkBytes),
            std::max(size_bytes + 1, kKiB))),
        window_bytes_(chunk_bytes_ * std::min<int64_t>(cpu_.size() + 1, kMaxChunksInFlight)),
        base_memory_bytes_(std::min(size_bytes, window_bytes_ + chunk_bytes_) * kMemoryPerTextByte +
                           kMemoryPerRequestBytes),
        allowance_(resources.memory),
        spool_(resources.spool_directory, window_bytes_) {}

  Status Start() {
    LG_TRY(allowance_.Ensure(base_memory_bytes_));
    std::string header(LG_TRY(format_->Start(body_->head(), body_->head_is_all())), '\0');
    LG_TRY(ReadFully(*body_, header));
    next_line_ += CountLines(header, format_->line_end());
    return {};
  }

  Result<bool> ReadKnown(const iceberg::Schema& schema, const RowSink& sink) override {
    const auto plan = LG_TRY(PlanFor(schema));
    Pipeline pipeline(cpu_, window_bytes_, [this] { return ReadChunk(); }, KnownDecoder(*plan));
    while (auto step = LG_TRY(pipeline.Next(format_->line_end()))) {
      auto& [chunk, outcome] = *step;
      if (outcome.progress.found_new_field) {
        for (const Pipeline::Item& item : pipeline.unfinished()) LG_TRY(Keep(item.chunk));
        return false;
      }
      LG_TRY(Deliver(chunk, outcome, sink, known_rows_));
    }
    return true;
  }

  Result<iceberg::Schema> Infer(const iceberg::Schema& schema, int last_column_id) override {
    const auto plan = LG_TRY(PlanFor(schema));
    Pipeline pipeline(cpu_, window_bytes_, Rest(), [&](const Chunk& chunk) {
      Outcome outcome;
      outcome.status = format_->Observe(chunk, plan->row, outcome.shape, outcome.progress);
      return outcome;
    });
    Shape row;
    int fields = 0;
    int64_t rows = known_rows_;
    while (auto step = LG_TRY(pipeline.Next(format_->line_end()))) {
      auto& [chunk, outcome] = *step;
      LG_TRY(Deliver(chunk, outcome, {}, rows));
      LG_TRY(row.Merge(outcome.shape, fields));
    }
    return Evolve(schema, row, last_column_id, untyped_);
  }

  std::vector<std::string> UntypedColumns() const override { return untyped_; }

  Status ReadRest(const iceberg::Schema& schema, const RowSink& sink) override {
    const auto plan = LG_TRY(PlanFor(schema));
    Pipeline pipeline(cpu_, window_bytes_, Rest(), Decoder(*plan));
    int64_t rows = known_rows_;
    while (auto step = LG_TRY(pipeline.Next(format_->line_end()))) {
      LG_TRY(Deliver(step->first, step->second, sink, rows));
    }
    return {};
  }

 private:
  struct Kept {
    Chunk chunk;  // Without its text.
    int64_t offset;
    size_t size;
  };

  Result<std::shared_ptr<const Plan>> PlanFor(const iceberg::Schema& schema) {
    auto plan = LG_TRY(Plan::For(schema));
    LG_TRY(format_->Settle(plan->row));
    return plan;
  }

  // A later row may give a type to a field whose value was skipped, which must then not be null.
  Parse KnownDecoder(const Plan& plan) const {
    return [decode = Decoder(plan)](const Chunk& chunk) {
      Outcome outcome = decode(chunk);
      const bool is_last = chunk.ends_body && outcome.progress.offset == chunk.text.size();
      outcome.progress.found_new_field |=
          outcome.status && outcome.progress.skipped_value && !is_last;
      return outcome;
    };
  }

  Parse Decoder(const Plan& plan) const {
    return [this, &plan](const Chunk& chunk) {
      Outcome outcome;
      Column rows(plan.row, format_->options());
      const int64_t max_bytes = std::max(kMinBatchBytes, 4 * std::ssize(chunk.text));
      outcome.status = format_->Decode(chunk, max_bytes, rows, outcome.progress);
      if (outcome.status && rows.length() > 0) {
        outcome.batch =
            arrow::RecordBatch::Make(plan.arrow_schema, rows.length(), rows.Finish()->child_data);
      }
      return outcome;
    };
  }

  // Passes on the rows of an outcome, or its error with the place in the body.
  Status Deliver(const Chunk& chunk, Outcome& outcome, const RowSink& sink, int64_t& rows) const {
    rows += outcome.progress.rows;
    if (outcome.status) return outcome.batch ? sink(std::move(outcome.batch)) : Status();
    const std::string_view before = chunk.text.substr(0, outcome.progress.offset);
    std::string place =
        std::format("line {}", chunk.first_line + CountLines(before, format_->line_end()));
    // Errors in strings are found before any row of the chunk is counted.
    if (format_->numbers_rows() && outcome.progress.rows > 0) {
      place += std::format(" (row {})", rows + 1);
    }
    return WithContext(std::move(outcome.status), place);
  }

  Result<std::optional<Chunk>> ReadChunk() {
    if (ended_) return std::nullopt;
    std::string text = std::exchange(carried_, {});
    size_t cut = 0;
    while (true) {
      LG_TRY(ReadMore(text));
      cut = ended_ ? text.size() : format_->Cut(text, !started_);
      if (ended_ || cut > 0) break;
    }
    carried_ = text.substr(cut);
    text.resize(cut);
    Chunk chunk{.first_line = next_line_, .starts_body = !started_, .ends_body = ended_};
    started_ = true;
    if (!ended_) next_line_ += CountLines(text, format_->line_end());
    Adopt(std::move(text), chunk);
    return chunk;
  }

  // Requires that `text` holds no whole row.
  Status ReadMore(std::string& text) {
    const int64_t held = std::ssize(text);
    if (held > kMaxRowBytes) {
      return Fail(ErrorKind::kTooLarge,
                  "line {}: the row is larger than {}, or has a quote or bracket that is never "
                  "closed; split it",
                  next_line_, FormatSize(kMaxRowBytes));
    }
    const int64_t size = std::min(std::max(chunk_bytes_, 2 * held), kMaxRowBytes + 1);
    if (size > chunk_bytes_) LG_TRY(allowance_.Ensure(base_memory_bytes_ + 3 * size));
    Resize(text, size);
    text.resize(held + LG_TRY(ReadFully(*body_, std::span(text).subspan(held))));
    ended_ = std::ssize(text) < size;
    return {};
  }

  Status Keep(const Chunk& chunk) {
    Chunk place = chunk;
    place.storage.reset();
    place.text = {};
    kept_.emplace_back(place, spool_.size(), chunk.text.size());
    return spool_.Write(chunk.text);
  }

  // The chunks that ReadKnown left: first those kept already, then the body's, which are kept too.
  NextChunk Rest() {
    return [this, index = size_t{0}]() mutable -> Result<std::optional<Chunk>> {
      if (index++ >= kept_.size()) {
        std::optional<Chunk> chunk = LG_TRY(ReadChunk());
        if (chunk) LG_TRY(Keep(*chunk));
        return chunk;
      }
      const Kept& kept = kept_[index - 1];
      std::string text;
      Resize(text, kept.size);
      LG_TRY(spool_.ReadAt(kept.offset, text));
      Chunk chunk = kept.chunk;
      Adopt(std::move(text), chunk);
      return chunk;
    };
  }

  ThreadPool& cpu_;
  const std::unique_ptr<BodySource> body_;
  const std::unique_ptr<TextFormat> format_;
  const int64_t chunk_bytes_;
  const int64_t window_bytes_;
  const int64_t base_memory_bytes_;
  Allowance allowance_;

  std::string carried_;  // The start of the next chunk.
  int64_t next_line_ = 1;
  bool started_ = false;
  bool ended_ = false;

  int64_t known_rows_ = 0;  // Those that ReadKnown gave.
  Spool spool_;
  std::vector<Kept> kept_;
  std::vector<std::string> untyped_;
};

}  // namespace

Result<std::unique_ptr<BodyReader>> OpenTextReader(std::unique_ptr<BodySource> body,
                                                   int64_t size_bytes,
                                                   std::unique_ptr<TextFormat> format,
                                                   const DecodeResources& resources) {
  auto reader =
      std::make_unique<TextReader>(std::move(body), size_bytes, std::move(format), resources);
  LG_TRY(reader->Start());
  return reader;
}

}  // namespace lakegate::ingest
