#include "datafile/parquet_writer.h"

#include <deque>

#include <arrow/api.h>
#include <arrow/io/interfaces.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>

#include "base/units.h"
#include "datafile/arrow_io.h"
#include "datafile/arrow_result.h"
#include "datafile/column_metrics.h"
#include "datafile/filter_splice.h"
#include "datafile/nested_array.h"
#include "datafile/shred.h"

namespace lakegate::datafile {
namespace {

constexpr size_t kWriteBufferBytes = 64 * kKiB;
constexpr int64_t kDictionarySampleValues = 4096;
// Below this many values, waking another thread costs more than it saves.
constexpr int64_t kMinParallelValues = 32'768;
// What the footer and page index hold in memory for each column of a finished row group.
constexpr int64_t kChunkMetadataBytes = 2 * kKiB;
constexpr size_t kTrailerBytes = 8;  // The footer's length and the magic number.

// Gathers Parquet's many small writes. It keeps an error to itself until asked, since the library
// also writes from destructors.
class Output final : public ByteSink {
 public:
  explicit Output(std::unique_ptr<storage::ObjectWriter> object) : object_(std::move(object)) {}

  Status Write(std::string_view bytes) override {
    size_bytes_ += std::ssize(bytes);
    if (holding_ || buffer_.size() + bytes.size() <= kWriteBufferBytes) {
      buffer_ += bytes;
    } else {
      Send(std::exchange(buffer_, {}));
      Send(bytes);
    }
    return {};
  }

  // From now on everything stays in tail(), where it can be edited.
  void Hold() { holding_ = true; }
  std::string& tail() { return buffer_; }

  Result<int64_t> Finish() {
    Send(buffer_);
    LG_TRY(status_);
    LG_TRY(object_->Finish());
    return sent_bytes_;
  }

  void Discard() { object_.reset(); }
  const Status& status() const { return status_; }
  int64_t size_bytes() const { return size_bytes_; }

 private:
  void Send(std::string_view bytes) {
    if (status_ && object_ && !bytes.empty()) status_ = object_->Write(bytes);
    sent_bytes_ += std::ssize(bytes);
  }

  std::unique_ptr<storage::ObjectWriter> object_;
  std::string buffer_;
  bool holding_ = false;
  int64_t size_bytes_ = 0;
  int64_t sent_bytes_ = 0;
  Status status_;
};

// A dictionary of values that hardly repeat costs time and space.
bool SuitsDictionary(const arrow::Array& values) {
  std::vector<uint64_t> hashes;
  AppendHashes(*values.Slice(0, kDictionarySampleValues), hashes);
  const size_t sampled = hashes.size();
  KeepDistinct(hashes);
  return hashes.size() * 10 <= sampled * 9;
}

template <typename Work>
auto Catching(Work work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::exception& error) {
    return Fail(ErrorKind::kInternal, "writing Parquet: {}", error.what());
  }
}

class Writer final : public ParquetWriter {
 public:
  Writer(std::unique_ptr<storage::ObjectWriter> object, std::string uri, const FileLayout& layout,
         ThreadPool& cpu)
      : layout_(layout), cpu_(cpu), uri_(std::move(uri)), output_(std::move(object)) {
    for (const Leaf& leaf : layout.leaves) columns_.emplace_back(leaf);
  }

  ~Writer() override { output_.Discard(); }

  Status Write(const arrow::RecordBatch& batch) override {
    for (int64_t done = 0; done < batch.num_rows();) {
      const auto rows = batch.Slice(done, layout_.row_group_rows - group_rows_);
      LG_TRY(Catching([&] { return Encode(*rows); }));
      done += rows->num_rows();
      if (group_rows_ == layout_.row_group_rows || GroupBytes() >= layout_.row_group_bytes) {
        LG_TRY(EndRowGroup());
      }
    }
    return output_.status();
  }

  Status EndRowGroup() override {
    if (group_ == nullptr) return {};
    return Catching([&]() -> Status {
      std::exchange(group_, nullptr)->Close();
      group_rows_ = 0;
      for (size_t i = 0; i < columns_.size(); ++i) LG_TRY(EndFilter(i));
      return output_.status();
    });
  }

  Result<iceberg::DataFile> Finish() override {
    LG_CHECK(file_ != nullptr);
    LG_TRY(EndRowGroup());
    return Catching([&]() -> Result<iceberg::DataFile> {
      output_.Hold();
      file_->Close();
      if (filter_bytes_ > 0 || !chunks_with_nans_.empty()) SpliceFilters();
      iceberg::DataFile file = LG_TRY(Describe(*file_->metadata()));
      file.size_bytes = LG_TRY(output_.Finish());
      return file;
    });
  }

  int64_t size_bytes() const override {
    return output_.size_bytes() + GroupBytes() + filter_bytes_;
  }

  int64_t memory_bytes() const override {
    int64_t bytes = pool_.bytes_allocated() + kWriteBufferBytes + filter_bytes_ +
                    std::ssize(filters_) * kChunkMetadataBytes;
    for (const Column& column : columns_) bytes += column.hashes.capacity() * sizeof(uint64_t);
    return bytes;
  }

 private:
  struct Column {
    explicit Column(const Leaf& leaf) : metrics(leaf) {}

    ColumnMetrics metrics;
    int64_t earlier_nans = 0;      // In finished row groups.
    std::vector<uint64_t> hashes;  // Of the open row group, if the column has a bloom filter.
  };

  void Start(const std::vector<LeafValues>& sample) {
    parquet::WriterProperties::Builder builder;
    builder.memory_pool(&pool_)
        ->compression(layout_.codec)
        ->data_pagesize(layout_.page_bytes)
        ->max_rows_per_page(layout_.page_rows)
        ->dictionary_pagesize_limit(layout_.dictionary_bytes)
        ->set_size_statistics_level(parquet::SizeStatisticsLevel::None)
        ->enable_store_decimal_as_integer()
        ->enable_write_page_index();
    if (layout_.compression_level) builder.compression_level(*layout_.compression_level);
    parquet::SchemaDescriptor schema;
    schema.Init(layout_.parquet_schema);
    for (int i = 0; i < schema.num_columns(); ++i) {
      const auto path = schema.Column(i)->path();
      if (!SuitsDictionary(*sample[i].values)) builder.disable_dictionary(path);
      if (!layout_.leaves[i].parquet_statistics) builder.disable_statistics(path);
    }
    file_ = parquet::ParquetFileWriter::Open(AsArrowStream(output_), layout_.parquet_schema,
                                             builder.build());
  }

  Status Encode(const arrow::RecordBatch& batch) {
    const std::vector<LeafValues> leaves = LG_TRY(Shred(batch, layout_.schema));
    if (!file_) Start(leaves);
    if (group_ == nullptr) group_ = file_->AppendBufferedRowGroup();
    group_rows_ += batch.num_rows();
    const auto encode = [&](size_t i) { return EncodeColumn(i, leaves[i]); };
    if (batch.num_rows() * std::ssize(leaves) >= kMinParallelValues) {
      return cpu_.ForEach(leaves.size(), encode);
    }
    for (size_t i = 0; i < leaves.size(); ++i) LG_TRY(encode(i));
    return {};
  }

  Status EncodeColumn(size_t index, const LeafValues& leaf) {
    columns_[index].metrics.AddValues(*leaf.values);
    if (layout_.leaves[index].bloom) AppendHashes(*leaf.values, columns_[index].hashes);
    parquet::ArrowWriteContext context(&pool_, parquet::default_arrow_writer_properties().get());
    const ArrayPtr values = leaf.required ? WithoutNulls(leaf.values) : leaf.values;
    const auto& repetition = leaf.repetition_levels;
    return FromArrow(group_->column(static_cast<int>(index))
                         ->WriteArrow(leaf.definition_levels.data(),
                                      repetition.empty() ? nullptr : repetition.data(),
                                      std::ssize(leaf.definition_levels), *values, &context,
                                      !leaf.required));
  }

  int64_t GroupBytes() const {
    if (group_ == nullptr) return 0;
    int64_t bytes = group_->total_compressed_bytes() + group_->total_compressed_bytes_written();
    for (int i = 0; i < group_->num_columns(); ++i) {
      bytes += group_->column(i)->estimated_buffered_value_bytes();
    }
    return bytes;
  }

  Status EndFilter(size_t index) {
    const int64_t nans = columns_[index].metrics.nan_count();
    if (std::exchange(columns_[index].earlier_nans, nans) < nans)
      chunks_with_nans_.insert(filters_.size());
    std::string& filter = filters_.emplace_back();
    const std::optional<BloomSettings>& settings = layout_.leaves[index].bloom;
    if (!settings) return {};
    std::vector<uint64_t> hashes = std::exchange(columns_[index].hashes, {});
    KeepDistinct(hashes);
    filter = LG_TRY(BuildFilter(hashes, *settings));
    filter_bytes_ += std::ssize(filter);
    return {};
  }

  // Puts the filters between the page indexes and the footer.
  void SpliceFilters() {
    std::string& tail = output_.tail();
    const std::string trailer = tail.substr(tail.size() - kTrailerBytes);
    uint32_t footer_bytes = 0;
    std::memcpy(&footer_bytes, trailer.data(), sizeof footer_bytes);
    std::string footer = tail.substr(tail.size() - kTrailerBytes - footer_bytes, footer_bytes);
    tail.resize(tail.size() - kTrailerBytes - footer_bytes);
    int64_t offset = output_.size_bytes() - kTrailerBytes - footer_bytes;
    std::vector<std::optional<FilterLocation>> locations(filters_.size());
    for (size_t i = 0; i < filters_.size(); ++i) {
      if (filters_[i].empty()) continue;
      locations[i] = {offset, std::ssize(filters_[i])};
      offset += std::ssize(filters_[i]);
      tail += filters_[i];
    }
    footer = AddFiltersToFooter(footer, locations, chunks_with_nans_);
    footer_bytes = footer.size();
    tail += footer;
    tail.append(reinterpret_cast<const char*>(&footer_bytes), sizeof footer_bytes);
    tail += trailer.substr(sizeof footer_bytes);
  }

  Result<iceberg::DataFile> Describe(const parquet::FileMetaData& metadata) {
    iceberg::DataFile file{.path = uri_, .record_count = metadata.num_rows()};
    for (int g = 0; g < metadata.num_row_groups(); ++g) {
      const auto group = metadata.RowGroup(g);
      file.split_offsets.push_back(group->file_offset());
      for (int i = 0; i < group->num_columns(); ++i) {
        LG_TRY(columns_[i].metrics.AddChunk(*group->ColumnChunk(i)));
      }
    }
    for (const Column& column : columns_) column.metrics.AppendTo(file);
    return file;
  }

  const FileLayout& layout_;
  ThreadPool& cpu_;
  const std::string uri_;
  Output output_;
  arrow::ProxyMemoryPool pool_{arrow::default_memory_pool()};
  std::deque<Column> columns_;
  std::vector<std::string> filters_;   // For each column of each finished row group; may be empty.
  std::set<size_t> chunks_with_nans_;  // By position in `filters_`.
  int64_t filter_bytes_ = 0;
  std::unique_ptr<parquet::ParquetFileWriter> file_;
  parquet::RowGroupWriter* group_ = nullptr;
  int64_t group_rows_ = 0;
};

}  // namespace

Result<std::unique_ptr<ParquetWriter>> ParquetWriter::Create(storage::ObjectStore& store,
                                                             std::string uri,
                                                             const FileLayout& layout,
                                                             ThreadPool& cpu) {
  auto object = LG_TRY(store.Create(uri));
  return std::make_unique<Writer>(std::move(object), std::move(uri), layout, cpu);
}

}  // namespace lakegate::datafile
