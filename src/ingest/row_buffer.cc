#include "ingest/row_buffer.h"

#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include "datafile/batches.h"
#include "decode/conform.h"
#include "decode/limits.h"

namespace lakegate::ingest {
namespace {

constexpr int64_t kWriterWaitMs = 10 * kSecondMs;
// Beyond its buffers. It counts when batches have a row or two.
constexpr int64_t kBytesPerArray = 400;
constexpr int64_t kMinOverheadToJoinBytes = 256 * kKiB;

// Publishing gives a missing column its initial default, and widening its write default. The
// changes of a keyed table keep every column, since `_unchanged` goes by the staged names.
void NotePresentColumns(const arrow::RecordBatch& batch, const iceberg::Schema& schema,
                        std::vector<bool>& is_present) {
  if (is_present.empty()) {
    const bool keeps_all =
        std::ssize(schema.fields) < decode::kManyFields ||
        std::ranges::contains(schema.fields, decode::kFirstMarkId, &iceberg::Field::id);
    for (const iceberg::Field& field : schema.fields) {
      // The first column stays so that there is one.
      is_present.push_back(keeps_all || is_present.empty() || !field.initial_default.empty() ||
                           !field.write_default.empty());
    }
  }
  const arrow::ArrayDataVector& columns = batch.column_data();
  LG_CHECK(columns.size() == is_present.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    if (columns[i]->GetNullCount() < columns[i]->length) is_present[i] = true;
  }
}

// Encodes rows of `schema` for staging. If many columns are null throughout, it leaves them out.
Result<Slice> EncodePresentColumns(const Batches& batches, const iceberg::Schema& schema) {
  if (std::ssize(schema.fields) < decode::kManyFields) return EncodeRows(batches);
  std::vector<bool> is_present;
  for (const auto& batch : batches) NotePresentColumns(*batch, schema, is_present);
  std::vector<int> present;
  arrow::FieldVector fields;
  for (int i = 0; i < std::ssize(is_present); ++i) {
    if (!is_present[i]) continue;
    present.push_back(i);
    fields.push_back(batches[0]->schema()->field(i));
  }
  // The whole schema is serialized only once, which outweighs a few columns of nulls.
  if (present.size() > is_present.size() / 4 * 3) return EncodeRows(batches);
  const auto narrow_schema = arrow::schema(std::move(fields));
  Batches narrow;
  for (const auto& batch : batches) {
    arrow::ArrayDataVector columns;
    for (const int i : present) columns.push_back(batch->column_data()[i]);
    narrow.push_back(
        arrow::RecordBatch::Make(narrow_schema, batch->num_rows(), std::move(columns)));
  }
  return EncodeRows(narrow);
}

}  // namespace

decode::RowSink RowBuffer::Sink() {
  return [this](std::shared_ptr<arrow::RecordBatch> batch) { return Add(std::move(batch)); };
}

Status RowBuffer::Add(std::shared_ptr<arrow::RecordBatch> batch) {
  if (batch->num_rows() == 0 || dropped_rows_) return {};
  rows_ += batch->num_rows();
  if (writer_) return writer_->Write(std::move(batch));
  LG_TRY(Hold(std::move(batch)));
  if (size_bytes_ <= max_bytes_) return reserve_(size_bytes_);

  Batches held = std::exchange(batches_, {});
  dropped_rows_ = table_ == nullptr;
  if (dropped_rows_) return {};
  LG_TRY(OpenWriter());
  for (auto& rows : held) LG_TRY(writer_->Write(std::move(rows)));
  return {};
}

Status RowBuffer::Hold(std::shared_ptr<arrow::RecordBatch> batch) {
  NotePresentColumns(*batch, schema_, is_present_);
  column_bytes_.resize(is_present_.size());
  int64_t present_bytes = 0;
  int64_t null_bytes = 0;  // The absent columns share their zeros.
  for (size_t i = 0; i < column_bytes_.size(); ++i) {
    column_bytes_[i] += datafile::SizeOfRows(*batch->column_data()[i]);
    if (is_present_[i]) {
      present_bytes += column_bytes_[i];
    } else {
      null_bytes = std::max(null_bytes, column_bytes_[i]);
    }
  }
  buffer_bytes_ += arrow::util::TotalBufferSize(*batch);
  size_bytes_ = std::max(buffer_bytes_, present_bytes + null_bytes);
  batches_.push_back(std::move(batch));

  // Joining copies the rows, so it waits until it frees more than it copies.
  const int64_t overhead_bytes =
      (std::ssize(batches_) - 1) * std::ssize(is_present_) * kBytesPerArray;
  if (size_bytes_ > max_bytes_ || overhead_bytes < std::max(size_bytes_, kMinOverheadToJoinBytes))
    return {};
  batches_ = {LG_TRY(datafile::ConcatenateRows(batches_))};
  buffer_bytes_ = arrow::util::TotalBufferSize(*batches_[0]);
  return {};
}

// The writer of a wide table takes the shares of several others: what one file needs, and up to two
// shares so that a few partitions can have open files.
Status RowBuffer::OpenWriter() {
  constexpr int64_t kFewPartitions = 8;
  int64_t bytes = datafile::WantedWriterBytes(schema_);
  if (!table_->metadata.spec().fields.empty())
    bytes = std::max(bytes, std::min(kFewPartitions * bytes, 2 * job_.memory_bytes()));
  bytes = std::clamp(bytes, job_.memory_bytes(), writers_.limit_bytes());
  writer_memory_ = LG_TRY(writers_.Reserve(bytes, kWriterWaitMs));
  writer_ = LG_TRY(job_.OpenWriter(*table_, bytes - job_.memory_bytes()));
  return {};
}

Status RowBuffer::Finish(Submission& submission) {
  LG_CHECK(!dropped_rows_);
  submission.rows += rows_;
  if (writer_) {
    submission.slices.push_back(
        LG_TRY(EncodeFiles(table_->metadata, LG_TRY(job_.Finish(*writer_)))));
    submission.instant_ms = job_.instant_ms();
  } else if (!batches_.empty()) {
    submission.slices.push_back(LG_TRY(EncodePresentColumns(batches_, schema_)));
    submission.size_bytes += size_bytes_;
  }
  return {};
}

Status ConformSlices(Submission& submission, const iceberg::Schema& schema, int64_t epoch,
                     const decode::RowCheck& check) {
  const auto too_late = [] {
    return Fail(ErrorKind::kOverloaded,
                "a column has changed its type while the request was read; send it again");
  };
  if (submission.instant_ms != 0) return too_late();
  const auto plan = LG_TRY(decode::Plan::For(schema));
  const decode::RowPolicy exact;
  decode::Findings findings{.policy = &exact};
  for (Slice& slice : submission.slices) {
    Batches batches = LG_TRY(DecodeRows(slice));
    for (auto& batch : batches) {
      auto conformed =
          decode::Conform(*batch, *plan, {}, 0, findings, arrow::default_memory_pool());
      if (!conformed || (check && !LG_TRY(check(**conformed)).empty())) return too_late();
      batch = *std::move(conformed);
    }
    slice = LG_TRY(EncodePresentColumns(batches, schema));
  }
  submission.epoch = epoch;
  return {};
}

}  // namespace lakegate::ingest
