#include "ingest/decode/columnar_reader.h"

#include <arrow/api.h>
#include <arrow/array/validate.h>
#include <arrow/io/interfaces.h>

#include "base/text.h"
#include "datafile/arrow_io.h"
#include "datafile/arrow_result.h"
#include "ingest/decode/batch_sources.h"
#include "ingest/decode/conform.h"
#include "ingest/decode/metered_pool.h"
#include "ingest/decode/spool.h"

namespace lakegate::ingest {
namespace {

using BatchPtr = std::shared_ptr<arrow::RecordBatch>;
using datafile::FromArrow;

constexpr int64_t kMaxSpoolMemoryBytes = kMiB;
constexpr int64_t kMemoryPerBodyByte = 4;
constexpr int64_t kMemoryPerRequestBytes = 64 * kKiB;
constexpr int64_t kMaxBatchRows = INT32_MAX;

// An Arrow stream's bytes: those in the spool, then the body's. Arrow takes the end of its input
// for the end of the stream, but here only the end marker may be, so a short read is an error.
class StreamInput final : public arrow::io::InputStream {
 public:
  StreamInput(Spool& spool, ByteSource& body, int64_t max_bytes)
      : spool_(spool), body_(body), max_bytes_(max_bytes) {}

  // Until this is called, what is read from the body is added to the spool.
  void StopKeeping() { keeping_ = false; }

  Result<bool> AtEnd() {
    char byte = 0;
    return position_ >= spool_.size() && LG_TRY(body_.Read({&byte, 1})) == 0;
  }

  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }
  arrow::Result<int64_t> Tell() const override { return position_; }

  arrow::Result<int64_t> Read(int64_t bytes, void* out) override {
    const Status read = Fill({static_cast<char*>(out), static_cast<size_t>(bytes)});
    if (!read) return datafile::ToArrow(read.error());
    return bytes;
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t bytes) override {
    if (bytes < 0 || bytes > max_bytes_ - position_) return datafile::ToArrow(Truncated().error());
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> buffer,
                          arrow::AllocateBuffer(bytes, Meter::pool()));
    ARROW_RETURN_NOT_OK(Read(bytes, buffer->mutable_data()));
    return buffer;
  }

 private:
  static Status Truncated() {
    return Invalid(
        "the Arrow stream is truncated: it ends before its end-of-stream marker; close "
        "the writer before sending");
  }

  Status Fill(std::span<char> buffer) {
    const int64_t kept = std::clamp<int64_t>(spool_.size() - position_, 0, std::ssize(buffer));
    if (kept > 0) LG_TRY(spool_.ReadAt(position_, buffer.first(kept)));
    const std::span<char> fresh = buffer.subspan(kept);
    if (LG_TRY(ReadFully(body_, fresh)) < fresh.size()) return Truncated();
    position_ += std::ssize(buffer);
    return keeping_ ? spool_.Write({fresh.data(), fresh.size()}) : Status();
  }

  Spool& spool_;
  ByteSource& body_;
  const int64_t max_bytes_;
  int64_t position_ = 0;
  bool keeping_ = true;
};

// Before any arrow::Array is made, since its constructors abort on some malformed data.
Status Validate(const arrow::RecordBatch& batch) {
  if (batch.num_rows() < 0 || batch.num_rows() > kMaxBatchRows) {
    return Invalid("a batch claims {} rows; the limit is {}", batch.num_rows(), kMaxBatchRows);
  }
  for (int i = 0; i < batch.num_columns(); ++i) {
    LG_TRY(WithContext(FromArrow(arrow::internal::ValidateArrayFull(*batch.column_data(i))),
                       std::format("column \"{}\"", Excerpt(batch.column_name(i)))));
  }
  return FromArrow(batch.Validate());
}

class ColumnarReader final : public BodyReader {
 public:
  ColumnarReader(std::unique_ptr<BodySource> body, int64_t size_bytes, ColumnarFormat format,
                 TextOptions options, const DecodeResources& resources)
      : body_(std::move(body)),
        size_bytes_(size_bytes),
        spool_bytes_(std::min(size_bytes, kMaxSpoolMemoryBytes)),
        format_(format),
        options_(std::move(options)),
        allowance_(resources.memory),
        spool_(std::make_shared<Spool>(resources.spool_directory, spool_bytes_)) {}

  Status Start() {
    LG_TRY(allowance_.Ensure(spool_bytes_ * kMemoryPerBodyByte + kMemoryPerRequestBytes));
    if (format_ != ColumnarFormat::kArrowStream) LG_TRY(spool_->WriteAll(*body_));
    LG_TRY(Rewind());
    shape_ = LG_TRY(ShapeOf(*source_->schema()));
    return {};
  }

  Result<bool> ReadKnown(const iceberg::Schema& schema, const RowSink& sink) override {
    if (LG_TRY(Infer(schema, 0)).fields != schema.fields) return false;
    if (stream_) stream_->StopKeeping();
    LG_TRY(ReadRest(schema, sink));
    finished_ = true;
    return true;
  }

  Result<iceberg::Schema> Infer(const iceberg::Schema& schema, int last_column_id) override {
    return Evolve(schema, finished_ ? Shape() : shape_, last_column_id, untyped_);
  }

  std::vector<std::string> UntypedColumns() const override { return untyped_; }

  Status ReadRest(const iceberg::Schema& schema, const RowSink& sink) override {
    if (finished_) return {};
    const auto plan = LG_TRY(Plan::For(schema));
    if (std::exchange(started_, true)) LG_TRY(Rewind());
    int64_t rows = 0;
    while (BatchPtr batch = LG_TRY(Guarded([&] { return NextBatch(*plan, rows); }))) {
      rows += batch->num_rows();
      if (batch->num_rows() > 0) LG_TRY(sink(std::move(batch)));
    }
    if (stream_ && !LG_TRY(stream_->AtEnd())) {
      return Invalid("bytes follow the end of the Arrow stream; send one stream in each request");
    }
    return {};
  }

 private:
  // Runs Arrow's code on the client's bytes, so that what fails in it is the client's fault.
  template <typename Work>
  auto Guarded(Work work) -> decltype(work()) {
    const Meter meter(allowance_, spool_bytes_);
    decltype(work()) result;
    try {
      result = work();
    } catch (const std::exception& error) {
      result = Fail(ErrorKind::kInternal, "{}", Excerpt(error.what(), 300));
    }
    if (result) return result;
    LG_TRY(meter.status());
    if (result.error().kind != ErrorKind::kInternal) return result;
    return Invalid("the body is not valid {}; it may be truncated or corrupt: {}",
                   format_ == ColumnarFormat::kParquet ? "Parquet" : "Arrow IPC",
                   result.error().message);
  }

  Status Rewind() {
    source_ = LG_TRY(Guarded([&]() -> Result<BatchSource> {
      if (format_ == ColumnarFormat::kArrowStream) {
        stream_ = std::make_shared<StreamInput>(*spool_, *body_, size_bytes_);
        return OpenArrowStream(stream_, Meter::pool());
      }
      auto file = datafile::AsArrowFile(spool_, Meter::pool());
      if (format_ == ColumnarFormat::kArrowFile) return OpenArrowFile(file, Meter::pool());
      return OpenParquet(std::move(file), Meter::pool());
    }));
    return {};
  }

  // Null at the end.
  Result<BatchPtr> NextBatch(const Plan& plan, int64_t rows_before) {
    const BatchPtr batch = LG_TRY(FromArrow(source_->Next()));
    if (!batch) return nullptr;
    LG_TRY(Validate(*batch));
    return Conform(*batch, plan, options_, rows_before, Meter::pool());
  }

  const std::unique_ptr<BodySource> body_;
  const int64_t size_bytes_;
  const int64_t spool_bytes_;
  const ColumnarFormat format_;
  const TextOptions options_;
  Allowance allowance_;
  const std::shared_ptr<Spool> spool_;
  std::shared_ptr<StreamInput> stream_;
  BatchSource source_;
  Shape shape_;
  std::vector<std::string> untyped_;
  bool started_ = false;
  bool finished_ = false;  // By ReadKnown.
};

}  // namespace

Result<std::unique_ptr<BodyReader>> OpenColumnarReader(std::unique_ptr<BodySource> body,
                                                       int64_t size_bytes, ColumnarFormat format,
                                                       TextOptions options,
                                                       const DecodeResources& resources) {
  auto reader = std::make_unique<ColumnarReader>(std::move(body), size_bytes, format,
                                                 std::move(options), resources);
  LG_TRY(reader->Start());
  return reader;
}

}  // namespace lakegate::ingest
