#include "datafile/table_writer.h"

#include <atomic>

#include <arrow/api.h>
#include <arrow/compute/api_vector.h>

#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "datafile/arrow_result.h"
#include "datafile/instant.h"
#include "datafile/parquet_writer.h"
#include "datafile/partitioner.h"

namespace lakegate::datafile {
namespace {

using BatchPtr = std::shared_ptr<arrow::RecordBatch>;

constexpr int64_t kMinMemoryBytes = kMiB;
// Rows are gathered up to this size before they are partitioned, and again before they are encoded.
constexpr int64_t kMaxRoundBytes = 4 * kMiB;
constexpr int64_t kMaxRunBytes = kMiB;
constexpr int64_t kMinStepBytes = 4 * kKiB;
// A partition with this many rows in a round gets its own copy, which it can free on its own.
constexpr int64_t kMinOwnRows = 1024;
constexpr int64_t kArrayOverheadBytes = 400;
constexpr int64_t kPartitionOverheadBytes = 400;
constexpr int64_t kMemoryPerOpenFileBytes = 2 * kMiB;
constexpr int64_t kMaxOpenFiles = 128;
constexpr size_t kMaxFiles = 100'000;

// The bytes of `length` slots from `start`. Arrow's own count allocates, which small batches feel.
int64_t SizeOf(const arrow::ArrayData& array, int64_t start, int64_t length) {
  const arrow::Type::type id = array.type->id();
  int64_t bytes = length / 8 + length * std::max(0, array.type->byte_width());
  start += array.offset;
  if (length > 0 && (arrow::is_binary_like(id) || arrow::is_list_like(id))) {
    const auto* offsets = array.GetValues<int32_t>(1, start);
    bytes += 4 * length;
    start = offsets[0];
    length = offsets[length] - start;
    if (array.child_data.empty()) bytes += length;
  }
  for (const auto& child : array.child_data) bytes += SizeOf(*child, start, length);
  return bytes;
}

int64_t SizeOf(const arrow::RecordBatch& batch) {
  int64_t bytes = 0;
  for (const auto& column : batch.column_data()) bytes += SizeOf(*column, 0, column->length);
  return bytes;
}

Result<BatchPtr> Concatenate(const arrow::RecordBatchVector& batches) {
  if (batches.size() == 1) return batches[0];
  return FromArrow(arrow::ConcatenateRecordBatches(batches));
}

Result<BatchPtr> TakeRows(const BatchPtr& batch, std::span<const uint32_t> rows) {
  const auto indices = std::make_shared<arrow::UInt32Array>(
      rows.size(), arrow::Buffer::Wrap(rows.data(), rows.size()));
  const auto options = arrow::compute::TakeOptions::NoBoundsCheck();
  return LG_TRY(FromArrow(arrow::compute::Take(batch, indices, options))).record_batch();
}

std::string NewFileUri(const std::string& folder, bool spread, int64_t instant_ms, Random& random) {
  std::string prefix;
  if (spread) {
    const uint64_t bits = random.Next();
    prefix = std::format("{:04b}/{:04b}/{:04b}/{:08b}/", bits & 15, bits >> 4 & 15, bits >> 8 & 15,
                         bits >> 12 & 255);
  }
  return std::format("{}/{}{}-0_0-0-0_{}.parquet", folder, prefix, random.Uuid(),
                     InstantText(instant_ms));
}

// Rows that count against the writer's memory for as long as any partition refers to them.
class HeldRows {
 public:
  HeldRows(BatchPtr batch, std::atomic<int64_t>& total_bytes)
      : batch_(std::move(batch)), bytes_(SizeOf(*batch_)), total_bytes_(total_bytes) {
    total_bytes_ += bytes_;
  }
  HeldRows(const HeldRows&) = delete;
  HeldRows& operator=(const HeldRows&) = delete;
  ~HeldRows() { total_bytes_ -= bytes_; }

  const arrow::RecordBatch& batch() const { return *batch_; }
  int64_t BytesOf(int64_t rows) const { return bytes_ * rows / batch_->num_rows(); }

 private:
  BatchPtr batch_;
  int64_t bytes_;
  std::atomic<int64_t>& total_bytes_;
};

struct PartitionState {
  struct Piece {
    std::shared_ptr<const HeldRows> rows;
    int64_t offset;
    int64_t length;
  };

  void Add(const std::shared_ptr<const HeldRows>& rows, int64_t offset, int64_t length) {
    waiting.emplace_back(rows, offset, length);
    waiting_bytes += rows->BytesOf(length);
  }

  iceberg::Partition partition;
  std::vector<Piece> waiting;
  int64_t waiting_bytes = 0;
  // Whether it is one of the few that may keep a file open between rounds.
  bool streams = false;
  std::unique_ptr<ParquetWriter> file;
  std::vector<iceberg::DataFile> finished;
};

class Writer final : public TableWriter {
 public:
  Writer(storage::ObjectStore& store, Random& random, ThreadPool& cpu,
         const iceberg::TableMetadata& table, const WriteOptions& options, FileLayout layout,
         Partitioner partitioner)
      : store_(store),
        random_(random),
        cpu_(cpu),
        options_(options),
        layout_(std::move(layout)),
        partitioner_(std::move(partitioner)),
        spec_id_(table.default_spec_id),
        memory_bytes_(std::max(options.memory_bytes, kMinMemoryBytes)),
        round_bytes_(std::min(memory_bytes_ / 8, kMaxRoundBytes)),
        run_bytes_(std::min(round_bytes_, kMaxRunBytes)),
        max_streams_(
            std::clamp<int64_t>(memory_bytes_ / kMemoryPerOpenFileBytes, 1, kMaxOpenFiles)),
        spread_(AsciiLower(table.Property("write.object-storage.enabled").value_or("")) == "true"),
        folder_(table.Property("write.data.path")
                    .value_or(table.location + (spread_ ? "/data" : "/base"))) {
    while (folder_.ends_with('/')) folder_.pop_back();
  }

  ~Writer() override {
    for (auto& [key, state] : partitions_) files_.append_range(state.finished);
    for (const iceberg::DataFile& file : files_) {
      const Status deleted = store_.Delete(file.path);
      if (!deleted) LogWarning("left the unused file {}: {}", file.path, deleted.error().message);
    }
  }

  Status Write(BatchPtr batch) override {
    LG_CHECK(batch->num_columns() == std::ssize(layout_.schema.fields));
    if (status_ && batch->num_rows() > 0) status_ = Accept(batch);
    return status_;
  }

  Result<std::vector<iceberg::DataFile>> Finish() override {
    if (status_) status_ = Distribute();
    if (status_) status_ = Flush(/*finishing=*/true);
    LG_TRY(status_);
    return std::exchange(files_, {});
  }

 private:
  Status Accept(const BatchPtr& batch) {
    const int64_t rows = batch->num_rows();
    const int64_t bytes = SizeOf(*batch) + batch->num_columns() * kArrayOverheadBytes;
    const int64_t step = std::max<int64_t>(1, rows / (bytes / round_bytes_ + 1));
    for (int64_t done = 0; done < rows; done += step) {
      incoming_.push_back(step == rows ? batch : batch->Slice(done, step));
      incoming_bytes_ += bytes * incoming_.back()->num_rows() / rows;
      if (incoming_bytes_ < round_bytes_ / 2) continue;
      LG_TRY(Distribute());
      LG_TRY(EncodeFullRuns());
      if (UsedBytes() > memory_bytes_) LG_TRY(Flush(/*finishing=*/false));
    }
    return {};
  }

  PartitionState& StateOf(iceberg::Partition partition) {
    const auto [entry, is_new] = partitions_.try_emplace(iceberg::PartitionKey(partition));
    if (is_new) entry->second.partition = std::move(partition);
    return entry->second;
  }

  std::shared_ptr<const HeldRows> Hold(BatchPtr batch) {
    return std::make_shared<HeldRows>(std::move(batch), held_bytes_);
  }

  // Hands the incoming rows to their partitions.
  Status Distribute() {
    if (incoming_.empty()) return {};
    const BatchPtr batch = LG_TRY(Concatenate(std::exchange(incoming_, {})));
    incoming_bytes_ = 0;
    PartitionedRows split = LG_TRY(partitioner_.Apply(*batch));
    if (split.partitions.size() == 1) {
      StateOf(std::move(split.partitions[0])).Add(Hold(batch), 0, batch->num_rows());
      return {};
    }
    std::vector<std::vector<uint32_t>> rows_of(split.partitions.size());
    for (uint32_t row = 0; row < split.partition_of_row.size(); ++row) {
      rows_of[split.partition_of_row[row]].push_back(row);
    }
    // Small partitions share one copy, since each copy has a fixed cost for every column.
    std::vector<uint32_t> shared_rows;
    for (const auto& rows : rows_of) {
      if (std::ssize(rows) < kMinOwnRows) shared_rows.append_range(rows);
    }
    const auto shared = shared_rows.empty() ? nullptr : Hold(LG_TRY(TakeRows(batch, shared_rows)));
    int64_t offset = 0;
    for (size_t i = 0; i < rows_of.size(); ++i) {
      PartitionState& state = StateOf(std::move(split.partitions[i]));
      const int64_t length = std::ssize(rows_of[i]);
      if (length < kMinOwnRows) {
        state.Add(shared, std::exchange(offset, offset + length), length);
      } else {
        state.Add(Hold(LG_TRY(TakeRows(batch, rows_of[i]))), 0, length);
      }
    }
    return {};
  }

  Status EncodeFullRuns() {
    std::vector<PartitionState*> full;
    for (auto& [key, state] : partitions_) {
      if (state.waiting_bytes >= run_bytes_ && TryStreaming(state)) full.push_back(&state);
    }
    return cpu_.ForEach(full.size(), [&](size_t i) { return Encode(*full[i]); });
  }

  bool TryStreaming(PartitionState& state) {
    if (!state.streams && streams_ < max_streams_) {
      state.streams = true;
      ++streams_;
    }
    return state.streams;
  }

  int64_t UsedBytes() const {
    // A round is in memory three times over while it is being split.
    int64_t bytes = held_bytes_ + 3 * round_bytes_;
    for (const auto& [key, state] : partitions_) {
      bytes += kPartitionOverheadBytes + state.waiting.capacity() * sizeof(PartitionState::Piece);
      if (state.file) bytes += state.file->memory_bytes();
    }
    return bytes;
  }

  // Moves all rows to the store. The largest partitions keep their files open, unless `finishing`.
  Status Flush(bool finishing) {
    std::vector<PartitionState*> states;
    states.reserve(partitions_.size());
    for (auto& [key, state] : partitions_) states.push_back(&state);
    if (files_.size() + states.size() > kMaxFiles) {
      return Fail(ErrorKind::kTooLarge,
                  "these rows need more than {} files; partition the table more coarsely",
                  kMaxFiles);
    }
    std::ranges::stable_sort(states, std::greater(), &PartitionState::waiting_bytes);
    for (PartitionState* state : states) state->streams = !finishing && TryStreaming(*state);
    LG_TRY(cpu_.ForEach(states.size(), [&](size_t i) { return Empty(*states[i]); }));
    for (PartitionState* state : states) {
      for (iceberg::DataFile& file : state->finished) files_.push_back(std::move(file));
      state->finished.clear();
    }
    std::erase_if(partitions_, [](const auto& entry) { return !entry.second.file; });
    streams_ = std::ssize(partitions_);
    return {};
  }

  // The functions below run in parallel, each on its own partition.

  Status Empty(PartitionState& state) {
    LG_TRY(Encode(state));
    if (!state.file) return {};
    LG_TRY(state.file->EndRowGroup());
    const bool keep = state.streams && state.file->memory_bytes() < memory_bytes_ / 4 / streams_;
    return keep ? Status() : EndFile(state);
  }

  Status Encode(PartitionState& state) {
    std::vector<PartitionState::Piece> pieces = std::exchange(state.waiting, {});
    state.waiting_bytes = 0;
    arrow::RecordBatchVector run;
    int64_t bytes = 0;
    for (PartitionState::Piece& piece : pieces) {
      run.push_back(piece.rows->batch().Slice(piece.offset, piece.length));
      bytes += piece.rows->BytesOf(piece.length);
      piece.rows.reset();
      if (bytes < run_bytes_ && &piece != &pieces.back()) continue;
      const BatchPtr batch = LG_TRY(Concatenate(std::exchange(run, {})));
      LG_TRY(EncodeRun(state, *batch, std::exchange(bytes, 0)));
    }
    return {};
  }

  // Goes in steps that are small beside the target sizes, so as not to overshoot them by much.
  Status EncodeRun(PartitionState& state, const arrow::RecordBatch& batch, int64_t bytes) {
    const int64_t step_bytes =
        std::max(std::min(layout_.target_file_bytes, layout_.row_group_bytes) / 4, kMinStepBytes);
    const int64_t step = std::max<int64_t>(1, batch.num_rows() / (bytes / step_bytes + 1));
    for (int64_t done = 0; done < batch.num_rows(); done += step) {
      if (!state.file) {
        std::string uri = NewFileUri(folder_, spread_, options_.instant_ms, random_);
        state.file = LG_TRY(ParquetWriter::Create(store_, std::move(uri), layout_, cpu_));
      }
      LG_TRY(state.file->Write(*batch.Slice(done, step)));
      if (state.file->size_bytes() >= layout_.target_file_bytes) LG_TRY(EndFile(state));
    }
    return {};
  }

  Status EndFile(PartitionState& state) const {
    iceberg::DataFile file = LG_TRY(std::exchange(state.file, nullptr)->Finish());
    file.spec_id = spec_id_;
    file.partition = state.partition;
    file.sort_order_id = options_.sort_order_id;
    state.finished.push_back(std::move(file));
    return {};
  }

  storage::ObjectStore& store_;
  Random& random_;
  ThreadPool& cpu_;
  const WriteOptions options_;
  const FileLayout layout_;
  const Partitioner partitioner_;
  const int spec_id_;
  const int64_t memory_bytes_;
  const int64_t round_bytes_;
  const int64_t run_bytes_;
  const int64_t max_streams_;
  const bool spread_;
  std::string folder_;

  Status status_;  // An error is final, so that Finish() cannot succeed with rows missing.
  arrow::RecordBatchVector incoming_;
  int64_t incoming_bytes_ = 0;
  std::atomic<int64_t> held_bytes_ = 0;
  int64_t streams_ = 0;
  std::map<std::string, PartitionState> partitions_;
  std::vector<iceberg::DataFile> files_;
};

}  // namespace

Result<std::unique_ptr<TableWriter>> TableWriter::Open(storage::ObjectStore& store, Random& random,
                                                       ThreadPool& cpu,
                                                       const iceberg::TableMetadata& table,
                                                       const iceberg::Schema& schema,
                                                       const WriteOptions& options) {
  FileLayout layout = LG_TRY(FileLayout::For(schema, table.properties));
  Partitioner partitioner = LG_TRY(Partitioner::For(table.spec(), schema));
  return std::make_unique<Writer>(store, random, cpu, table, options, std::move(layout),
                                  std::move(partitioner));
}

}  // namespace lakegate::datafile
