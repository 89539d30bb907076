#include "ingest/batch_stream.h"

#include <arrow/array/validate.h>
#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include "base/guarded.h"
#include "datafile/arrow_result.h"

namespace lakegate::ingest {
namespace {

using datafile::FromArrow;

constexpr int64_t kMaxWaitingBytes = 16 * kMiB;
constexpr int64_t kBytesPerColumn = 512;  // Beyond its buffers.
constexpr int64_t kMemoryWaitMs = 10 * kSecondMs;
// If this much has gathered the client is the faster side, and its group stays open for more: until
// the client pauses, or acknowledgements and other requests have waited long enough.
constexpr int64_t kBulkBytes = 4 * kMiB;
constexpr int64_t kPauseMs = 100;
constexpr int64_t kMaxGroupMs = 5 * kSecondMs;
constexpr size_t kMaxGroupBatches = 100'000;

// What is written can be read back. Arrow's writer hands over column buffers without a copy.
class Pipe final : public arrow::io::OutputStream, public ByteSource {
 public:
  bool empty() const { return buffers_.empty(); }
  int64_t written_bytes() const { return written_bytes_; }

  Result<size_t> Read(std::span<char> buffer) override {
    size_t count = 0;
    while (count < buffer.size() && !empty()) {
      const std::string_view front(*buffers_.front());
      const size_t copied = front.copy(buffer.data() + count, buffer.size() - count, offset_);
      count += copied;
      offset_ += copied;
      if (offset_ < front.size()) continue;
      buffers_.pop_front();
      offset_ = 0;
    }
    return count;
  }

  arrow::Status Write(const std::shared_ptr<arrow::Buffer>& data) override {
    if (data->size() > 0) buffers_.push_back(data);
    written_bytes_ += data->size();
    return arrow::Status::OK();
  }
  arrow::Status Write(const void* data, int64_t bytes) override {
    return Write(arrow::Buffer::FromString(std::string(static_cast<const char*>(data), bytes)));
  }
  arrow::Result<int64_t> Tell() const override { return written_bytes_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  std::deque<std::shared_ptr<arrow::Buffer>> buffers_;
  size_t offset_ = 0;
  int64_t written_bytes_ = 0;
};

// Its own message alone, which is the same wherever in a stream it comes.
Status WriteAlone(const arrow::RecordBatch& batch, Pipe& pipe) {
  return FromArrow(SerializeRecordBatch(batch, arrow::ipc::IpcWriteOptions::Defaults(), &pipe),
                   ErrorKind::kInvalid);
}

// Enough to write it safely. The reader of the body checks its values.
Status CheckLayout(const arrow::RecordBatch& batch) {
  for (const auto& column : batch.column_data())
    LG_TRY(FromArrow(arrow::internal::ValidateArray(*column), ErrorKind::kInvalid));
  return {};
}

}  // namespace

// Some batches as one Arrow IPC stream.
class BatchStream::Group final : public ByteSource {
 public:
  explicit Group(BatchStream& stream) : stream_(stream) {}

  // Gives the size of the body, unless it is left open.
  Result<std::optional<int64_t>> Start() {
    writer_ = LG_TRY(FromArrow(arrow::ipc::MakeStreamWriter(&pipe_, stream_.schema_)));
    std::unique_lock lock(stream_.mutex_);
    if (stream_.waiting_bytes_ >= kBulkBytes) return std::nullopt;
    const size_t count = stream_.waiting_.size();
    lock.unlock();
    while (deliveries.size() < count) LG_TRY(TakeBatch());
    LG_TRY(End());
    return pipe_.written_bytes();
  }

  Result<size_t> Read(std::span<char> buffer) override {
    while (pipe_.empty() && writer_) {
      memory_.clear();
      const bool is_full =
          !deliveries.empty() && (HasPassed(deadline_) || deliveries.size() == kMaxGroupBatches);
      LG_TRY(!is_full && stream_.Front(DeadlineIn(kPauseMs)) ? TakeBatch() : End());
    }
    return pipe_.Read(buffer);
  }

  // Turns a row of the body into a row of its batch, and counts it there.
  void Locate(DeadLetter& letter) {
    const auto index =
        std::ranges::lower_bound(rows_before_, letter.position) - rows_before_.begin() - 1;
    letter.position -= rows_before_[index];
    letter.sequence = stream_.sender_.sequence + index;
    --deliveries[index].rows;
    ++deliveries[index].dead_letters;
  }

  std::vector<Delivery> deliveries;

 private:
  Status TakeBatch() {
    Waiting next = stream_.Pop();
    memory_.push_back(std::move(next.memory));
    deliveries.push_back({std::move(next.hash), next.batch->num_rows()});
    rows_before_.push_back(std::exchange(rows_, rows_ + next.batch->num_rows()));
    return FromArrow(writer_->WriteRecordBatch(*next.batch), ErrorKind::kInvalid);
  }

  Status End() { return FromArrow(std::exchange(writer_, nullptr)->Close(), ErrorKind::kInvalid); }

  BatchStream& stream_;
  const Deadline deadline_ = DeadlineIn(kMaxGroupMs);
  Pipe pipe_;
  std::shared_ptr<arrow::ipc::RecordBatchWriter> writer_;  // Null once the body has its end.
  std::vector<MemoryBudget::Reservation> memory_;          // Of the batches in the pipe.
  std::vector<int64_t> rows_before_;
  int64_t rows_ = 0;
};

BatchStream::BatchStream(Gateway& gateway, MemoryBudget& memory, Target target,
                         std::shared_ptr<arrow::Schema> schema, Listener listener)
    : gateway_(gateway),
      memory_(memory),
      target_(std::move(target)),
      schema_(std::move(schema)),
      listener_(std::move(listener)),
      sender_(target_.terms.sender),
      worker_([this] {
        Status status = Guarded([&] { return Work(); });
        if (!status) listener_(sender_.sequence, std::unexpected(status.error()));
        const std::lock_guard lock(mutex_);
        status_ = std::move(status);
        waiting_.clear();
        changed_.notify_all();
      }) {}

BatchStream::~BatchStream() { std::ignore = Finish(); }

Status BatchStream::Push(std::shared_ptr<arrow::RecordBatch> batch) {
  LG_TRY(CheckLayout(*batch));
  Waiting next{.size_bytes = arrow::util::TotalBufferSize(*batch) +
                             (batch->num_columns() + 1) * kBytesPerColumn};
  if (!target_.terms.sender.producer.empty()) {
    Pipe pipe;
    LG_TRY(WriteAlone(*batch, pipe));
    next.hash = LG_TRY(HashingSource(pipe).Finish());
  }
  next.batch = std::move(batch);
  next.memory = LG_TRY(memory_.Reserve(next.size_bytes, kMemoryWaitMs));

  std::unique_lock lock(mutex_);
  if (!status_) return status_;
  waiting_bytes_ += next.size_bytes;
  waiting_.push_back(std::move(next));
  changed_.notify_all();
  changed_.wait(lock, [&] { return !status_ || waiting_bytes_ < kMaxWaitingBytes; });
  return status_;
}

Result<Acknowledgement> BatchStream::Finish() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
  lock.unlock();
  if (worker_.joinable()) worker_.join();
  return status_.transform([&] { return total_; });
}

const BatchStream::Waiting* BatchStream::Front(std::optional<Deadline> deadline) {
  std::unique_lock lock(mutex_);
  const auto is_settled = [&] { return closed_ || !waiting_.empty(); };
  if (deadline) {
    changed_.wait_until(lock, *deadline, is_settled);
  } else {
    changed_.wait(lock, is_settled);
  }
  return waiting_.empty() ? nullptr : &waiting_.front();
}

BatchStream::Waiting BatchStream::Pop() {
  const std::lock_guard lock(mutex_);
  Waiting front = std::move(waiting_.front());
  waiting_.pop_front();
  waiting_bytes_ -= front.size_bytes;
  changed_.notify_all();
  return front;
}

Status BatchStream::Work() {
  // A schema alone still makes its table.
  if (Front(std::nullopt) == nullptr) return AcceptGroup();
  if (!sender_.producer.empty()) LG_TRY(SkipResends());
  while (Front(std::nullopt) != nullptr) LG_TRY(AcceptGroup());
  return {};
}

Status BatchStream::SkipResends() {
  const commit::TablePtr table = LG_TRY(gateway_.Find(target_.table));
  while (const Waiting* front = Front(std::nullopt)) {
    Pipe pipe;
    LG_TRY(WriteAlone(*front->batch, pipe));
    HashingSource hashed(pipe);
    const auto again = LG_TRY(gateway_.AnswerResend(table ? table->id : 0, sender_, hashed));
    if (!again) break;
    Pop();
    Acknowledge(*again);
  }
  return {};
}

Status BatchStream::AcceptGroup() {
  Group group(*this);
  const BodyFormat format{"application/vnd.apache.arrow.stream", target_.options,
                          LG_TRY(group.Start())};
  Source source = target_.source;
  source.locate = std::bind_front(&Group::Locate, &group);
  Result<Prepared> decoded = gateway_.Prepare(target_.table, group, format, std::move(source));
  if (FailedWith(decoded, ErrorKind::kInvalid) && !group.deliveries.empty()) {
    return Invalid("counting rows from the start of batch {}: {}", sender_.sequence,
                   decoded.error().message);
  }
  Prepared prepared = LG_TRY(std::move(decoded));

  Terms terms = target_.terms;
  terms.sender = group.deliveries.empty() ? Sender() : sender_;
  terms.deliveries = group.deliveries;
  Acknowledgement accepted = LG_TRY(gateway_.Accept({&prepared, 1}, std::move(terms)));
  if (accepted.duplicate) {
    return Fail(ErrorKind::kUnavailable,
                "another stream of producer '{}' has just sent batch {}; send again from there",
                sender_.producer, sender_.sequence);
  }
  for (const Delivery& delivery : group.deliveries) {
    accepted.rows = delivery.rows;
    accepted.dead_letters = delivery.dead_letters;
    Acknowledge(accepted);
  }
  return {};
}

void BatchStream::Acknowledge(const Acknowledgement& accepted) {
  total_.rows += accepted.rows;
  total_.dead_letters += accepted.dead_letters;
  total_.table_id = accepted.table_id;
  total_.ticket = std::max(total_.ticket, accepted.ticket);
  listener_(sender_.sequence++, accepted);
}

}  // namespace lakegate::ingest
