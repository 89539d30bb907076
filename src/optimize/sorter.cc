#include "optimize/sorter.h"

#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <queue>

#include <arrow/api.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/util/byte_size.h>

#include "base/file_descriptor.h"
#include "base/units.h"
#include "base/unnamed_file.h"
#include "datafile/arrow_result.h"
#include "datafile/batches.h"

namespace lakegate::optimize {
namespace {

using datafile::FromArrow;

// This many runs of one size are merged into one, which bounds open files and memory.
constexpr size_t kFanIn = 32;
// A run is read back in this many batches.
constexpr int64_t kBatchesPerRun = 4 * kFanIn;
constexpr int64_t kArrayOverheadBytes = 400;
constexpr int64_t kMaxRunBytes = 256 * kMiB;

template <typename T>
auto OnDisk(T&& result) {
  return WithContext(FromArrow(std::forward<T>(result), ErrorKind::kUnavailable),
                     "spilling a sort");
}

arrow::BinaryArray KeysOf(const arrow::RecordBatch& batch) {
  return arrow::BinaryArray(batch.column_data(batch.num_columns() - 1));
}

// Gives the rows in the order named, in batches of about `batch_bytes`.
Status Emit(const Batch& batch, std::span<const uint32_t> rows, int64_t batch_bytes,
            const BatchSink& sink) {
  const int64_t batches = arrow::util::TotalBufferSize(*batch) / batch_bytes + 1;
  const size_t step = rows.size() / batches + 1;
  for (size_t done = 0; done < rows.size(); done += step) {
    LG_TRY(sink(
        LG_TRY(datafile::TakeRows(batch, rows.subspan(done, std::min(step, rows.size() - done))))));
  }
  return {};
}

std::vector<uint32_t> SortedRows(const arrow::BinaryArray& keys) {
  // Most comparisons end at a key's first bytes, which then need no look-up.
  std::vector<std::pair<uint64_t, uint32_t>> rows(keys.length());
  for (uint32_t row = 0; row < rows.size(); ++row) {
    uint64_t start = 0;
    keys.GetView(row).copy(reinterpret_cast<char*>(&start), sizeof start);
    rows[row] = {std::byteswap(start), row};
  }
  std::ranges::sort(rows, [&](const auto& a, const auto& b) {
    if (a.first != b.first) return a.first < b.first;
    return std::pair(keys.GetView(a.second), a.second) <
           std::pair(keys.GetView(b.second), b.second);
  });
  return std::views::values(rows) | std::ranges::to<std::vector>();
}

// A place in a run. The rows from `taken` up to `row` have been picked and not yet given out.
struct Cursor {
  std::shared_ptr<arrow::RecordBatchReader> reader;
  Batch batch;
  std::optional<arrow::BinaryArray> keys;
  int64_t taken = 0;
  int64_t row = 0;

  // False at the end.
  Result<bool> NextBatch() {
    batch = LG_TRY(OnDisk(reader->Next()));
    taken = row = 0;
    if (batch != nullptr) keys.emplace(batch->column_data(batch->num_columns() - 1));
    return batch != nullptr;
  }
};

// `picks` names the cursor of each row, and is turned into row numbers.
Status EmitPicked(std::vector<Cursor>& cursors, std::vector<uint32_t>& picks, int64_t batch_bytes,
                  const BatchSink& sink) {
  arrow::RecordBatchVector slices;
  std::vector<uint32_t> next_row;
  uint32_t rows = 0;
  for (Cursor& cursor : cursors) {
    next_row.push_back(rows);
    if (cursor.row == cursor.taken) continue;
    slices.push_back(cursor.batch->Slice(cursor.taken, cursor.row - cursor.taken));
    rows += slices.back()->num_rows();
    cursor.taken = cursor.row;
  }
  for (uint32_t& pick : picks) pick = next_row[pick]++;
  const Batch picked = LG_TRY(FromArrow(arrow::ConcatenateRecordBatches(slices)));
  return Emit(picked, std::exchange(picks, {}), batch_bytes, sink);
}

}  // namespace

// A run is in memory twice while it is put together, beside its rows' order.
Sorter::Sorter(std::string spill_folder, int64_t memory_bytes)
    : spill_folder_(std::move(spill_folder)),
      run_bytes_(std::clamp(memory_bytes / 2, kBatchesPerRun, kMaxRunBytes)) {}

Status Sorter::Add(const arrow::RecordBatch& rows, const std::shared_ptr<arrow::Array>& keys) {
  if (rows.num_rows() == 0) return {};
  constexpr int64_t kOrderBytesPerRow = 20;
  held_.push_back(LG_TRY(FromArrow(rows.AddColumn(rows.num_columns(), "key", keys))));
  held_bytes_ += arrow::util::TotalBufferSize(*held_.back()) +
                 rows.num_columns() * kArrayOverheadBytes + rows.num_rows() * kOrderBytesPerRow;
  return held_bytes_ < run_bytes_ ? Status() : SpillHeld();
}

Status Sorter::SortHeld(const BatchSink& sink) {
  if (held_.empty()) return {};
  held_bytes_ = 0;
  const Batch all = LG_TRY(FromArrow(arrow::ConcatenateRecordBatches(std::exchange(held_, {}))));
  return Emit(all, SortedRows(KeysOf(*all)), run_bytes_ / kBatchesPerRun, sink);
}

Status Sorter::Spill(int merges, const std::function<Status(const BatchSink&)>& produce) {
  const FileDescriptor file = MakeUnnamedFile(spill_folder_, "sort");
  if (!file) {
    return Fail(ErrorKind::kUnavailable, "cannot spill a sort to {}: {}", spill_folder_,
                ErrnoText(errno));
  }
  const int fd = file.get();
  const auto output = LG_TRY(OnDisk(arrow::io::FileOutputStream::Open(dup(fd))));
  std::shared_ptr<arrow::ipc::RecordBatchWriter> writer;
  LG_TRY(produce([&](const Batch& batch) -> Status {
    if (!writer) writer = LG_TRY(OnDisk(arrow::ipc::MakeStreamWriter(output, batch->schema())));
    return OnDisk(writer->WriteRecordBatch(*batch));
  }));
  if (!writer) return {};
  LG_TRY(OnDisk(writer->Close()));
  LG_TRY(OnDisk(output->Close()));
  auto input = LG_TRY(OnDisk(arrow::io::ReadableFile::Open(dup(fd))));
  LG_TRY(OnDisk(input->Seek(0)));
  runs_.push_back({std::move(input), merges});
  return {};
}

Status Sorter::SpillHeld() {
  LG_TRY(Spill(0, [&](const BatchSink& sink) { return SortHeld(sink); }));
  while (runs_.size() >= kFanIn && runs_[runs_.size() - kFanIn].merges == runs_.back().merges) {
    LG_TRY(
        Spill(runs_.back().merges + 1, [&](const BatchSink& sink) { return Merge(kFanIn, sink); }));
  }
  return {};
}

// Takes the last `count` runs.
Status Sorter::Merge(size_t count, const BatchSink& sink) {
  using Head = std::pair<std::string_view, uint32_t>;
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads;
  std::vector<Cursor> cursors(count);
  for (uint32_t i = 0; i < count; ++i) {
    const Run& run = runs_[runs_.size() - count + i];
    cursors[i].reader = LG_TRY(OnDisk(arrow::ipc::RecordBatchStreamReader::Open(run.file)));
    if (LG_TRY(cursors[i].NextBatch())) heads.emplace(cursors[i].keys->GetView(0), i);
  }
  runs_.resize(runs_.size() - count);
  std::vector<uint32_t> picks;
  while (!heads.empty()) {
    const uint32_t i = heads.top().second;
    heads.pop();
    picks.push_back(i);
    Cursor& cursor = cursors[i];
    if (++cursor.row == cursor.batch->num_rows()) {
      LG_TRY(EmitPicked(cursors, picks, run_bytes_ / kBatchesPerRun, sink));
      if (!LG_TRY(cursor.NextBatch())) continue;
    }
    heads.emplace(cursor.keys->GetView(cursor.row), i);
  }
  return {};
}

Status Sorter::Finish(const BatchSink& sink) {
  const auto without_key = [&](const Batch& batch) -> Status {
    return sink(LG_TRY(FromArrow(batch->RemoveColumn(batch->num_columns() - 1))));
  };
  if (runs_.empty()) return SortHeld(without_key);
  LG_TRY(SpillHeld());
  return Merge(runs_.size(), without_key);
}

}  // namespace lakegate::optimize
