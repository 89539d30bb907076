#include "ingest/batch_stream.h"

#include <arrow/array/validate.h>
#include <arrow/buffer.h>
#include <arrow/device.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/util/align_util.h>
#include <arrow/util/byte_size.h>

#include "base/guarded.h"
#include "base/log_context.h"
#include "datafile/arrow_result.h"
#include "decode/batch_body.h"

namespace lakegate::ingest {
namespace {

using datafile::FromArrow;
using BatchPtr = std::shared_ptr<arrow::RecordBatch>;

constexpr int64_t kMaxWaitingBytes = 16 * kMiB;
constexpr int64_t kBytesPerColumn = 512;  // Beyond its buffers.
constexpr int64_t kMemoryWaitMs = 10 * kSecondMs;
// If this much has gathered the client is the faster side, and its group stays open for more: until
// the client pauses, or acknowledgements and other requests have waited long enough.
constexpr int64_t kBulkBytes = 4 * kMiB;
constexpr int64_t kFirstWaitMs = 20;
constexpr int64_t kPauseMs = 100;
constexpr int64_t kMaxGroupMs = 5 * kSecondMs;
constexpr size_t kMaxGroupBatches = 100'000;

// What is written can be read back. Arrow's writer hands over column buffers without a copy.
class Pipe final : public arrow::io::OutputStream, public ByteSource {
 public:
  Result<size_t> Read(std::span<char> buffer) override {
    size_t count = 0;
    while (count < buffer.size() && !buffers_.empty()) {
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

// Writes the batch as a stream of its own, so that its column names and dictionaries count towards
// its hash, and its place in the client's stream does not.
Status WriteAlone(const arrow::RecordBatch& batch, Pipe& pipe) {
  const auto writer = LG_TRY(FromArrow(
      arrow::ipc::MakeStreamWriter(&pipe, batch.schema()->RemoveMetadata()), ErrorKind::kInvalid));
  return FromArrow(writer->WriteRecordBatch(batch), ErrorKind::kInvalid);
}

// Checks enough to hash it safely; its reader checks the values. A batch lies anywhere in its gRPC
// message, so numbers and offsets may have to move. Text does not.
Result<BatchPtr> CheckAndAlign(const arrow::RecordBatch& batch, bool must_copy) {
  arrow::ArrayDataVector columns = batch.column_data();
  for (auto& column : columns) {
    LG_TRY(FromArrow(arrow::internal::ValidateArray(*column), ErrorKind::kInvalid));
    column = LG_TRY(
        FromArrow(must_copy ? column->CopyTo(arrow::default_cpu_memory_manager())
                            : arrow::util::EnsureAlignment(column, arrow::util::kValueAlignment,
                                                           arrow::default_memory_pool())));
  }
  return arrow::RecordBatch::Make(batch.schema(), batch.num_rows(), std::move(columns));
}

}  // namespace

// The batches that are accepted together: those that have gathered, and in a bulk load those that
// follow. A group that may be read twice, for new columns, holds its batches and so takes no more.
class BatchStream::Group final : public decode::BatchBody {
 public:
  explicit Group(BatchStream& stream) : stream_(stream) {
    const std::lock_guard lock(stream.mutex_);
    gathered_ = stream.waiting_.size();
    if (stream.waiting_bytes_ < kBulkBytes) size_bytes_ = stream.waiting_bytes_;
  }

  // None for a bulk load.
  std::optional<int64_t> size_bytes() const { return size_bytes_; }

  std::shared_ptr<arrow::Schema> schema() const override { return stream_.schema_; }
  void Rewind() override { next_ = 0; }
  void StopKeeping() override { keeping_ = false; }
  void EndEarly() override { ended_ = true; }

  arrow::Status ReadNext(BatchPtr* batch) override {
    if (!keeping_) {
      held_.clear();
      next_ = 0;
    }
    if (next_ == held_.size() && HasMore()) TakeBatch();
    *batch = next_ < held_.size() ? held_[next_++].batch : nullptr;
    return arrow::Status::OK();
  }

  // Turns a row of the group into a row of its batch, and counts it there.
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
  bool HasMore() {
    if (ended_) return false;
    if (deliveries.size() < gathered_) return true;
    if (size_bytes_ || keeping_) return false;
    return !HasPassed(deadline_) && deliveries.size() < kMaxGroupBatches &&
           stream_.Front(DeadlineIn(kPauseMs)) != nullptr;
  }

  void TakeBatch() {
    Waiting& next = held_.emplace_back(stream_.Pop());
    deliveries.push_back({std::move(next.hash), next.batch->num_rows()});
    rows_before_.push_back(std::exchange(rows_, rows_ + next.batch->num_rows()));
  }

  BatchStream& stream_;
  const Deadline deadline_ = DeadlineIn(kMaxGroupMs);
  size_t gathered_ = 0;
  std::optional<int64_t> size_bytes_;
  bool keeping_ = true;
  bool ended_ = false;
  std::vector<Waiting> held_;
  size_t next_ = 0;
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
      worker_([this, request = RequestScope::Current()] {
        const RequestScope scope(request);
        Status status = Guarded([&] { return Work(); });
        if (!status) listener_(sender_.sequence, std::unexpected(status.error()));
        const std::lock_guard lock(mutex_);
        status_ = std::move(status);
        waiting_.clear();
        changed_.notify_all();
      }) {}

BatchStream::~BatchStream() { std::ignore = Finish(); }

Status BatchStream::Push(const arrow::RecordBatch& batch, bool must_copy) {
  Waiting next{LG_TRY(CheckAndAlign(batch, must_copy))};
  next.size_bytes =
      arrow::util::TotalBufferSize(*next.batch) + (batch.num_columns() + 1) * kBytesPerColumn;
  if (!target_.terms.sender.producer.empty()) {
    Pipe pipe;
    LG_TRY(WriteAlone(*next.batch, pipe));
    next.hash = LG_TRY(HashingSource(pipe).Finish());
  }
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
  AwaitBulk();
  while (Front(std::nullopt) != nullptr) LG_TRY(AcceptGroup());
  return {};
}

// Without this wait, a bulk load's first batch would be staged alone, be written twice, and make
// files of its own.
void BatchStream::AwaitBulk() {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, DeadlineIn(kFirstWaitMs),
                      [&] { return closed_ || waiting_bytes_ >= kBulkBytes; });
}

Status BatchStream::SkipResends() {
  const table::TablePtr table = LG_TRY(gateway_.Find(target_.table));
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
  const auto group = std::make_shared<Group>(*this);
  const decode::BodyFormat format{.options = target_.options,
                                  .size_bytes = group->size_bytes(),
                                  .takes_table_options = true,
                                  .batches = group};
  Source source = target_.source;
  source.locate = std::bind_front(&Group::Locate, group);
  StringSource no_bytes("");
  Result<Prepared> decoded = gateway_.Prepare(target_.table, no_bytes, format, std::move(source));
  if (FailedWith(decoded, ErrorKind::kInvalid) && !group->deliveries.empty()) {
    return Invalid("counting rows from the start of batch {}: {}", sender_.sequence,
                   decoded.error().message);
  }
  Prepared prepared = LG_TRY(std::move(decoded));

  Terms terms = target_.terms;
  terms.sender = group->deliveries.empty() ? Sender{.author = sender_.author} : sender_;
  terms.deliveries = group->deliveries;
  Acknowledgement accepted = LG_TRY(gateway_.Accept({&prepared, 1}, std::move(terms)));
  if (accepted.duplicate) {
    return Fail(ErrorKind::kUnavailable,
                "another stream of producer '{}' has just sent batch {}; send again from there",
                sender_.producer, sender_.sequence);
  }
  for (const Delivery& delivery : group->deliveries) {
    accepted.rows = delivery.rows;
    accepted.dead_letters = delivery.dead_letters;
    Acknowledge(accepted);
    accepted.tally = {};
  }
  return {};
}

void BatchStream::Acknowledge(const Acknowledgement& accepted) {
  total_.rows += accepted.rows;
  total_.tally.Add(accepted.tally);
  total_.dead_letters += accepted.dead_letters;
  total_.table_id = accepted.table_id;
  total_.ticket = std::max(total_.ticket, accepted.ticket);
  listener_(sender_.sequence++, accepted);
}

}  // namespace lakegate::ingest
