#include "decode/columnar_reader.h"

#include <arrow/api.h>
#include <arrow/array/validate.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/byte_size.h>

#include "base/text.h"
#include "datafile/arrow_io.h"
#include "datafile/arrow_result.h"
#include "datafile/spool.h"
#include "decode/arrow_json.h"
#include "decode/arrow_shape.h"
#include "decode/batch_body.h"
#include "decode/batch_sources.h"
#include "decode/conform.h"
#include "decode/data_frames.h"
#include "decode/evolve.h"
#include "decode/metered_pool.h"
#include "decode/rescue_batch.h"
#include "decode/utf8.h"

namespace lakegate::decode {
namespace {

using datafile::Spool;
using BatchPtr = std::shared_ptr<arrow::RecordBatch>;
using datafile::FromArrow;

constexpr int64_t kMaxSpoolMemoryBytes = kMiB;
constexpr int64_t kMemoryPerBodyByte = 4;
constexpr int64_t kMemoryPerColumnarRequestBytes = 64 * kKiB;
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

// Checks all the text at once, where Arrow would check each value. False also in doubt.
template <typename Offset>
bool IsValidText(const arrow::ArrayData& data, std::shared_ptr<arrow::DataType> binary) {
  arrow::ArrayData bytes = data;
  bytes.type = std::move(binary);
  if (data.length == 0 || !arrow::internal::ValidateArrayFull(bytes).ok() || !data.buffers[2])
    return false;
  const std::span offsets(data.GetValues<Offset>(1), data.length + 1);
  const char* text = data.buffers[2]->data_as<char>();
  const std::string_view all(text + offsets.front(), text + offsets.back());
  if (IsAscii(all)) return true;
  const auto splits_character = [&](Offset at) {
    return at < offsets.back() && (text[at] & 0xC0) == 0x80;
  };
  size_t error_offset = 0;
  return CheckUtf8(all, error_offset) && std::ranges::none_of(offsets, splits_character);
}

bool IsValidText(const arrow::ArrayData& data) {
  if (data.type->id() == arrow::Type::STRING) return IsValidText<int32_t>(data, arrow::binary());
  return data.type->id() == arrow::Type::LARGE_STRING &&
         IsValidText<int64_t>(data, arrow::large_binary());
}

// Before any arrow::Array is made, since its constructors abort on some malformed data.
Status Validate(const arrow::RecordBatch& batch) {
  if (batch.num_rows() < 0 || batch.num_rows() > kMaxBatchRows) {
    return Invalid("a batch claims {} rows; the limit is {}", batch.num_rows(), kMaxBatchRows);
  }
  for (int i = 0; i < batch.num_columns(); ++i) {
    if (IsValidText(*batch.column_data(i))) continue;
    LG_TRY(WithContext(FromArrow(arrow::internal::ValidateArrayFull(*batch.column_data(i))),
                       fmt::format("column \"{}\"", Excerpt(batch.column_name(i)))));
  }
  return FromArrow(batch.Validate());
}

class ColumnarReader final : public BodyReader {
 public:
  ColumnarReader(std::unique_ptr<BodySource> body, int64_t size_bytes, ColumnarFormat format,
                 TextOptions options, const DecodeResources& resources, RowPolicy policy)
      : policy_(std::move(policy)),
        body_(std::move(body)),
        size_bytes_(size_bytes),
        spool_bytes_(std::min(size_bytes, kMaxSpoolMemoryBytes)),
        format_(format),
        options_(std::move(options)),
        allowance_(resources.memory),
        spool_(std::make_shared<Spool>(resources.spool_directory, spool_bytes_)) {}

  // `batches` stand in for the body of an Arrow stream.
  Status Start(std::shared_ptr<BatchBody> batches = nullptr) {
    batches_ = std::move(batches);
    LG_TRY(allowance_.Ensure(spool_bytes_ * kMemoryPerBodyByte + kMemoryPerColumnarRequestBytes));
    if (format_ != ColumnarFormat::kArrowStream) LG_TRY(spool_->WriteAll(*body_));
    LG_TRY(Rewind());
    shape_ = LG_TRY(ShapeOf(*source_->schema()));
    return {};
  }

  Result<bool> ReadKnown(const iceberg::Schema& schema, const RowSink& sink) override {
    if (Evolve(schema, shape_, 0, policy_).schema.fields != schema.fields ||
        HasDoubts(*LG_TRY(Plan::For(schema))))
      return false;
    if (stream_) stream_->StopKeeping();
    if (batches_) batches_->StopKeeping();
    LG_TRY(ReadRest(schema, sink));
    finished_ = true;
    return true;
  }

  Result<iceberg::Schema> Infer(const iceberg::Schema& schema, int last_column_id) override {
    Evolved evolved = Evolve(schema, finished_ ? Shape() : shape_, last_column_id, policy_);
    untyped_ = std::move(evolved.untyped);
    wider_.clear();
    if (!finished_ && policy_.may_widen) LG_TRY(FindWiderTypes(evolved.schema));
    return std::move(evolved.schema);
  }

  WiderTypes WiderColumns() const override { return wider_; }
  Tally tally() const override { return tally_; }

  std::vector<std::string> UntypedColumns() const override { return untyped_; }

  Status ReadRest(const iceberg::Schema& schema, const RowSink& sink) override {
    if (finished_) return {};
    const auto plan = LG_TRY(Plan::For(schema));
    if (std::exchange(started_, true)) LG_TRY(Rewind());
    int64_t rows = 0;
    tally_ = {};
    while (const BatchPtr batch = LG_TRY(Guarded([&] { return NextBatch(); }))) {
      batch_bytes_ = arrow::util::TotalBufferSize(*batch);
      arrow::RecordBatchVector good;
      if (batch->num_rows() > 0) LG_TRY(Sift(batch, rows, schema, *plan, good));
      if (!good.empty()) LG_TRY(sink(LG_TRY(Join(good, batch->num_rows()))));
      rows += batch->num_rows();
    }
    if (stream_ && !LG_TRY(stream_->AtEnd())) {
      return Invalid("bytes follow the end of the Arrow stream; send one stream in each request");
    }
    return {};
  }

 private:
  // Runs Arrow's code on the client's bytes, so that what fails in it is the client's fault.
  template <typename Work>
  auto Guarded(Work work, int64_t held_bytes = 0) -> decltype(work()) {
    const Meter meter(allowance_, spool_bytes_ + held_bytes);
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
                   format_ == ColumnarFormat::kParquet ? "Parquet"
                   : format_ == ColumnarFormat::kOrc   ? "ORC"
                                                       : "Arrow IPC",
                   result.error().message);
  }

  Status Rewind() {
    if (batches_) {
      batches_->Rewind();
      LG_TRY(RefuseRangeIndex(*batches_->schema()));
      source_ = LG_TRY(AsDataFrame(batches_, nullptr));
      return {};
    }
    source_ = LG_TRY(Guarded([&]() -> Result<BatchSource> {
      if (format_ == ColumnarFormat::kArrowStream) {
        stream_ = std::make_shared<StreamInput>(*spool_, *body_, size_bytes_);
        return OpenArrowStream(stream_, Meter::pool());
      }
      auto file = datafile::AsArrowFile(spool_, Meter::pool());
      if (format_ == ColumnarFormat::kArrowFile) return OpenArrowFile(file, Meter::pool());
      if (format_ == ColumnarFormat::kOrc) return OpenOrc(file, Meter::pool());
      return OpenParquet(std::move(file), Meter::pool());
    }));
    return {};
  }

  // Null at the end.
  Result<BatchPtr> NextBatch() {
    BatchPtr batch = LG_TRY(FromArrow(source_->Next()));
    if (batch) LG_TRY(Validate(*batch));
    return batch;
  }

  bool HasDoubts(const Plan& plan) const {
    return !DoubtfulColumns(*source_->schema(), plan, policy_).empty();
  }

  Result<BatchPtr> Fit(const arrow::RecordBatch& given, int64_t rows_before,
                       const iceberg::Schema& schema, const Plan& plan, Findings& findings) {
    const Findings before = findings;
    Result<BatchPtr> batch = Guarded(
        [&] { return Conform(given, plan, options_, rows_before, findings, Meter::pool()); },
        batch_bytes_);
    if (!FailedWith(batch, ErrorKind::kInvalid) || !HasDoubts(plan)) return batch;
    findings = before;
    // The rows are held as JSON too.
    Result<BatchPtr> rescued = Guarded(
        [&] {
          return ConformRescuing(given, schema, plan, options_, rows_before, findings,
                                 Meter::pool());
        },
        4 * batch_bytes_);
    return FailedWith(rescued, ErrorKind::kInvalid) && rescued.error().message.starts_with("column")
               ? batch
               : rescued;
  }

  Status FindWiderTypes(const iceberg::Schema& schema) {
    const auto plan = LG_TRY(Plan::For(schema));
    if (!HasDoubts(*plan)) return {};
    if (std::exchange(started_, true)) LG_TRY(Rewind());
    Findings findings{.pass = Pass::kTentative, .policy = &policy_};
    while (const BatchPtr batch = LG_TRY(Guarded([&] { return NextBatch(); }))) {
      batch_bytes_ = arrow::util::TotalBufferSize(*batch);
      // It is for ReadRest to say what is wrong with a row.
      if (batch->num_rows() > 0) std::ignore = Fit(*batch, 0, schema, *plan, findings);
    }
    wider_ = std::move(findings.wider);
    return {};
  }

  // Finds bad rows by halving the batch until each stands alone.
  Status Sift(const BatchPtr& given, int64_t rows_before, const iceberg::Schema& schema,
              const Plan& plan, arrow::RecordBatchVector& good) {
    const int64_t count = given->num_rows();
    Findings findings{.policy = &policy_};
    Result<BatchPtr> batch = Fit(*given, rows_before, schema, plan, findings);
    if (batch) tally_.Add(findings.tally);
    if (batch) return Check(*given, *batch, rows_before, good);
    if (!policy_.bad_rows || batch.error().kind != ErrorKind::kInvalid)
      return std::unexpected(batch.error());
    if (count > 1) {
      LG_TRY(Sift(given->Slice(0, count / 2), rows_before, schema, plan, good));
      return Sift(given->Slice(count / 2), rows_before + count / 2, schema, plan, good);
    }
    std::string_view reason = batch.error().message;
    if (reason.starts_with("row ")) reason.remove_prefix(reason.find(": ") + 2);
    return SetAside(*given, {0, std::string(reason)}, rows_before);
  }

  Status Check(const arrow::RecordBatch& given, const BatchPtr& batch, int64_t rows_before,
               arrow::RecordBatchVector& good) {
    std::vector<RefusedRow> refused;
    if (policy_.check) refused = LG_TRY(policy_.check(*batch));
    int64_t first = 0;
    for (RefusedRow& row : refused) {
      if (!policy_.bad_rows) return Invalid("row {}: {}", rows_before + row.index + 1, row.reason);
      if (row.index > first) good.push_back(batch->Slice(first, row.index - first));
      first = row.index + 1;
      LG_TRY(SetAside(given, std::move(row), rows_before));
    }
    if (first < batch->num_rows()) good.push_back(first == 0 ? batch : batch->Slice(first));
    return {};
  }

  // A slice would keep all of its batch in memory.
  Result<BatchPtr> Join(const arrow::RecordBatchVector& parts, int64_t given_rows) {
    if (parts[0]->num_rows() == given_rows) return parts[0];
    return Guarded([&] { return FromArrow(arrow::ConcatenateRecordBatches(parts, Meter::pool())); },
                   2 * batch_bytes_);
  }

  Status SetAside(const arrow::RecordBatch& given, RefusedRow row, int64_t rows_before) {
    std::string json = LG_TRY(Guarded([&] { return RowAsJson(given, row.index); }, batch_bytes_));
    return policy_.bad_rows({.row = rows_before + row.index + 1,
                             .bytes = std::move(json),
                             .reason = std::move(row.reason)});
  }

  const RowPolicy policy_;
  const std::unique_ptr<BodySource> body_;
  const int64_t size_bytes_;
  const int64_t spool_bytes_;
  const ColumnarFormat format_;
  const TextOptions options_;
  Allowance allowance_;
  const std::shared_ptr<Spool> spool_;
  std::shared_ptr<StreamInput> stream_;
  std::shared_ptr<BatchBody> batches_;
  BatchSource source_;
  Shape shape_;
  std::vector<std::string> untyped_;
  WiderTypes wider_;
  Tally tally_;
  int64_t batch_bytes_ = 0;  // Of the batch in hand.
  bool started_ = false;
  bool finished_ = false;  // By ReadKnown.
};

}  // namespace

Result<std::unique_ptr<BodyReader>> OpenColumnarReader(std::unique_ptr<BodySource> body,
                                                       int64_t size_bytes, ColumnarFormat format,
                                                       TextOptions options,
                                                       const DecodeResources& resources,
                                                       RowPolicy policy) {
  auto reader = std::make_unique<ColumnarReader>(std::move(body), size_bytes, format,
                                                 std::move(options), resources, std::move(policy));
  LG_TRY(reader->Start());
  return reader;
}

Result<std::unique_ptr<BodyReader>> OpenBatchReader(std::shared_ptr<BatchBody> batches,
                                                    int64_t size_bytes, TextOptions options,
                                                    const DecodeResources& resources,
                                                    RowPolicy policy) {
  auto reader = std::make_unique<ColumnarReader>(nullptr, size_bytes, ColumnarFormat::kArrowStream,
                                                 std::move(options), resources, std::move(policy));
  LG_TRY(reader->Start(std::move(batches)));
  return reader;
}

}  // namespace lakegate::decode
