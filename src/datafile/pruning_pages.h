#pragma once

#include <map>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <parquet/file_reader.h>

#include "datafile/pruning.h"

namespace lakegate::datafile {

// Arrow's reader cannot be told to skip pages, so it is shown a file that lacks them.
class PrunedFile final : public parquet::ParquetFileReader::Contents {
 public:
  // At first every row group is hidden.
  explicit PrunedFile(std::unique_ptr<parquet::ParquetFileReader> file);

  parquet::ParquetFileReader& whole() { return *file_; }

  // Shows the pages of a row group that `wanted` needs in `columns`, the leaves of one top-level
  // field, and gives the rows on them. The leaves must stay in step, so they skip only between
  // rows where all of them start a page.
  RowRanges Show(int group, std::span<const int> columns, const RowRanges& wanted);

  void Close() override { file_->Close(); }
  std::shared_ptr<parquet::RowGroupReader> GetRowGroup(int group) override;
  std::shared_ptr<parquet::FileMetaData> metadata() const override { return file_->metadata(); }
  std::shared_ptr<parquet::PageIndexReader> GetPageIndexReader() override { return nullptr; }
  parquet::BloomFilterReader& GetBloomFilterReader() override {
    return file_->GetBloomFilterReader();
  }

 private:
  class Group;

  std::unique_ptr<parquet::ParquetFileReader> file_;
  // By row group and column, a flag for each data page. Pages beyond the flags are shown.
  std::map<std::pair<int, int>, std::vector<bool>> shown_;
};

}  // namespace lakegate::datafile
