#include "decode/text_reader.h"

#include <arrow/api.h>

#include "datafile/spool.h"
#include "decode/allowance.h"
#include "decode/chunk_decoder.h"
#include "decode/chunk_pipeline.h"
#include "decode/evolve.h"
#include "decode/limits.h"
#include "decode/widening.h"

namespace lakegate::decode {
namespace {

using datafile::Spool;

constexpr int64_t kMaxChunkBytes = 512 * kKiB;
// The text, its index, the decoded rows with room to grow, and a copy in the spool.
constexpr int64_t kMemoryPerTextByte = 6;
constexpr int64_t kMemoryPerRequestBytes = 16 * kKiB;

void Resize(std::string& text, size_t size) {
  text.reserve(size + kChunkPaddingBytes);
  text.resize_and_overwrite(size, [size](char*, size_t) { return size; });
}

class TextReader final : public BodyReader {
 public:
  TextReader(std::unique_ptr<BodySource> body, int64_t size_bytes,
             std::unique_ptr<TextFormat> format, const DecodeResources& resources, RowPolicy policy)
      : cpu_(resources.cpu),
        policy_(std::move(policy)),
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

  Status Reserve() { return allowance_.Ensure(base_memory_bytes_); }

  Result<bool> ReadKnown(const iceberg::Schema& schema, const RowSink& sink) override {
    const auto plan = LG_TRY(Plan::For(schema));
    LG_TRY(ReadHeader(plan->row));
    const ChunkDecoder decoder(*format_, *plan, policy_);
    ChunkPipeline pipeline(
        cpu_, *format_, window_bytes_, [this] { return ReadChunk(); },
        [&](const Chunk& chunk) { return decoder.DecodeKnown(chunk); });
    while (auto step = LG_TRY(pipeline.Next())) {
      auto& [chunk, outcome] = *step;
      if (outcome.is_put_off) {
        for (const ChunkPipeline::Item& item : pipeline.unfinished()) LG_TRY(Keep(item.chunk));
        return false;
      }
      LG_TRY(Deliver(chunk, outcome, sink, known_rows_));
      known_tally_.Add(outcome.findings.tally);
    }
    return true;
  }

  Result<iceberg::Schema> Infer(const iceberg::Schema& schema, int last_column_id) override {
    Evolved evolved = Evolve(schema, LG_TRY(Survey(schema)), last_column_id, policy_);
    untyped_ = std::move(evolved.untyped);
    checked_all_ = evolved.takes_all && policy_.adjusts && !policy_.bad_rows &&
                   schema.fields.empty() && !format_->options().date_order;
    return std::move(evolved.schema);
  }

  std::vector<std::string> UntypedColumns() const override { return untyped_; }

  WiderTypes WiderColumns() const override { return wider_; }
  Tally tally() const override {
    Tally both = known_tally_;
    both.Add(rest_tally_);
    return both;
  }
  std::string header() const override { return format_->header(); }
  StringMap habits() const override {
    constexpr const char* kOrders[] = {"dmy", "mdy", "ymd"};
    const TextOptions& options = format_->options();
    StringMap habits;
    if (options.shown_decimal_mark)
      habits["decimal"] = options.shown_decimal_mark == ',' ? "comma" : "point";
    if (options.shown_date_order)
      habits["date-order"] = kOrders[std::to_underlying(*options.shown_date_order)];
    return habits;
  }

  bool InferCheckedAll() const override { return checked_all_; }

  Status ReadRest(const iceberg::Schema& schema, const RowSink& sink) override {
    LG_TRY(ReadHeader({}));
    if (format_->has_habits() && !surveyed_) LG_TRY(Survey(schema));
    const auto plan = LG_TRY(Plan::For(schema));
    const ChunkDecoder decoder(*format_, *plan, policy_);
    ChunkPipeline pipeline(cpu_, *format_, window_bytes_, Rest(),
                           [&](const Chunk& chunk) { return decoder.DecodeRest(chunk); });
    int64_t rows = known_rows_;
    rest_tally_ = {};
    while (auto step = LG_TRY(pipeline.Next())) {
      LG_TRY(Deliver(step->first, step->second, sink, rows));
      rest_tally_.Add(step->second.findings.tally);
    }
    return {};
  }

 private:
  struct Kept {
    Chunk chunk;  // Without its text.
    int64_t offset;
    size_t size;
  };

  // Does nothing after the first time.
  Status ReadHeader(const Node& known) {
    if (std::exchange(has_header_, true)) return {};
    std::string header(LG_TRY(format_->Start(body_->head(), body_->head_is_all(), known)), '\0');
    LG_TRY(ReadFully(*body_, header));
    next_line_ += CountLines(header, format_->line_end());
    return {};
  }

  // What the rest of the body shows beyond `schema`.
  Result<Shape> Survey(const iceberg::Schema& schema) {
    LG_TRY(ReadHeader({}));
    const auto plan = LG_TRY(Plan::For(schema));
    const ChunkDecoder decoder(*format_, *plan, policy_);
    ChunkPipeline pipeline(cpu_, *format_, window_bytes_, Rest(),
                           [&](const Chunk& chunk) { return decoder.Observe(chunk); });
    Shape row;
    int fields = 0;
    int64_t rows = known_rows_;
    wider_.clear();
    while (auto step = LG_TRY(pipeline.Next())) {
      auto& [chunk, outcome] = *step;
      LG_TRY(Deliver(chunk, outcome, {}, rows));
      row.Merge(outcome.shape, fields);
      for (const auto& [id, type] : outcome.findings.wider) NoteWider(id, type, wider_);
    }
    row.KeepAsText(format_->options());
    LG_TRY(format_->Conclude(plan->row, row));
    surveyed_ = true;
    return row;
  }

  // Passes on the rows of an outcome, or its error with the place in the body.
  Status Deliver(const Chunk& chunk, Outcome& outcome, const RowSink& sink, int64_t& rows) const {
    const int64_t rows_before = std::exchange(rows, rows + outcome.progress.rows);
    if (outcome.status) {
      for (BadRow& bad : outcome.bad_rows) {
        bad.row += rows_before;
        LG_TRY(policy_.bad_rows(std::move(bad)));
      }
      return outcome.batch ? sink(std::move(outcome.batch)) : Status();
    }
    const std::string_view before = chunk.text.substr(0, outcome.progress.offset);
    std::string place =
        fmt::format("line {}", chunk.first_line + CountLines(before, format_->line_end()));
    // Errors in strings are found before any row of the chunk is counted.
    if (format_->numbers_rows() && outcome.progress.rows > 0) {
      place += fmt::format(" (row {})", rows + 1);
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
    chunk.Adopt(std::move(text));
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
      chunk.Adopt(std::move(text));
      return chunk;
    };
  }

  ThreadPool& cpu_;
  const RowPolicy policy_;
  const std::unique_ptr<BodySource> body_;
  const std::unique_ptr<TextFormat> format_;
  const int64_t chunk_bytes_;
  const int64_t window_bytes_;
  const int64_t base_memory_bytes_;
  Allowance allowance_;

  std::string carried_;  // The start of the next chunk.
  int64_t next_line_ = 1;
  bool has_header_ = false;
  bool started_ = false;
  bool ended_ = false;

  int64_t known_rows_ = 0;  // Those that ReadKnown gave.
  Spool spool_;
  std::vector<Kept> kept_;
  std::vector<std::string> untyped_;
  WiderTypes wider_;
  Tally known_tally_;
  Tally rest_tally_;
  bool surveyed_ = false;
  bool checked_all_ = false;
};

}  // namespace

Result<std::unique_ptr<BodyReader>> OpenTextReader(std::unique_ptr<BodySource> body,
                                                   int64_t size_bytes,
                                                   std::unique_ptr<TextFormat> format,
                                                   const DecodeResources& resources,
                                                   RowPolicy policy) {
  auto reader = std::make_unique<TextReader>(std::move(body), size_bytes, std::move(format),
                                             resources, std::move(policy));
  LG_TRY(reader->Reserve());
  return reader;
}

}  // namespace lakegate::decode
