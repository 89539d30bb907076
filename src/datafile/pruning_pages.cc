#include "datafile/pruning_pages.h"

#include <parquet/column_reader.h>

namespace lakegate::datafile {
namespace {

class NoPages final : public parquet::PageReader {
 public:
  std::shared_ptr<parquet::Page> NextPage() override { return nullptr; }
  void set_max_page_header_size(uint32_t /*size*/) override {}
};

bool Overlaps(const RowRanges& ranges, int64_t begin, int64_t end) {
  const auto first = std::ranges::upper_bound(ranges, begin, {}, &RowRange::end);
  return first != ranges.end() && first->begin < end;
}

}  // namespace

class PrunedFile::Group final : public parquet::RowGroupReader::Contents {
 public:
  Group(const PrunedFile& file, int group)
      : file_(file), group_(group), reader_(file.file_->RowGroup(group)) {}

  std::unique_ptr<parquet::PageReader> GetColumnPageReader(int column) override {
    const auto shown = file_.shown_.find({group_, column});
    if (shown == file_.shown_.end()) return std::make_unique<NoPages>();
    auto pages = reader_->GetColumnPageReader(column);
    if (shown->second.empty()) return pages;
    pages->set_data_page_filter(
        [&flags = shown->second, next = size_t{0}](const parquet::DataPageStats&) mutable {
          const size_t page = next++;
          return page < flags.size() && !flags[page];
        });
    return pages;
  }

  const parquet::RowGroupMetaData* metadata() const override { return reader_->metadata(); }
  const parquet::ReaderProperties* properties() const override { return &properties_; }

 private:
  const PrunedFile& file_;
  const int group_;
  const std::shared_ptr<parquet::RowGroupReader> reader_;
  const parquet::ReaderProperties properties_;
};

PrunedFile::PrunedFile(std::unique_ptr<parquet::ParquetFileReader> file) : file_(std::move(file)) {}

RowRanges PrunedFile::Show(int group, std::span<const int> columns, const RowRanges& wanted) {
  for (const int column : columns) shown_[{group, column}] = {};
  RowRanges all = {{0, metadata()->RowGroup(group)->num_rows()}};
  if (wanted == all) return all;

  std::vector<std::vector<int64_t>> starts;
  for (const int column : columns) starts.push_back(PageStarts(*file_, group, column));
  if (starts.empty() || std::ranges::any_of(starts, &std::vector<int64_t>::empty)) return all;
  std::vector<int64_t> cuts = starts.front();
  for (const std::vector<int64_t>& other : starts) {
    std::erase_if(cuts, [&](int64_t row) { return !std::ranges::binary_search(other, row); });
  }
  cuts.push_back(all.front().end);

  RowRanges rows;
  for (size_t i = 0; i + 1 < cuts.size(); ++i) {
    if (Overlaps(wanted, cuts[i], cuts[i + 1])) rows.push_back({cuts[i], cuts[i + 1]});
  }
  for (size_t i = 0; i < columns.size(); ++i) {
    std::vector<bool>& flags = shown_[{group, columns[i]}];
    for (const int64_t start : starts[i]) flags.push_back(Overlaps(rows, start, start + 1));
  }
  return rows;
}

std::shared_ptr<parquet::RowGroupReader> PrunedFile::GetRowGroup(int group) {
  return std::make_shared<parquet::RowGroupReader>(std::make_unique<Group>(*this, group));
}

}  // namespace lakegate::datafile
