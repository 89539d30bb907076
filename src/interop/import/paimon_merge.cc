#include "interop/import/paimon_merge.h"

#include <arrow/api.h>

#include "base/text.h"
#include "datafile/arrow_value.h"
#include "interop/import/deleted_rows.h"
#include "interop/import/file_rows.h"

namespace lakegate::interop::imports {
namespace {

using iceberg::Field;
using iceberg::PositionSet;
using iceberg::TypeId;

constexpr size_t kMaxPasses = 4096;
// The memory of a map entry besides its key, and of each sequence value.
constexpr int64_t kEntryBytes = 160;
constexpr int64_t kValueBytes = 80;
constexpr int64_t kUpdateBefore = 1;
constexpr int64_t kDelete = 3;

struct Record {
  std::vector<iceberg::Value> sequence;
  int64_t arrival = 0;
  bool retracts = false;
  size_t file = 0;
  uint64_t row = 0;
};

class Merger {
 public:
  Merger(const Context& context, const Source& source, const PaimonMerge& merge,
         std::span<SourceFile> files)
      : context_(context), source_(source), merge_(merge), files_(files) {
    system_fields_ = {{INT32_MAX - 1, "_SEQUENCE_NUMBER", {TypeId::kLong}, true},
                      {INT32_MAX - 2, "_VALUE_KIND", {TypeId::kLong}, true}};
    schema_.fields = system_fields_;
    for (const auto* ids : {&merge.key_ids, &merge.sequence_ids}) {
      for (const int id : *ids) {
        if (schema_.FindField(id) != nullptr) continue;
        schema_.fields.push_back(*source.schema.FindField(id));
        schema_.fields.back().required = false;
      }
    }
  }

  Status Run() {
    for (const SourceFile& file : files_) {
      hidden_.push_back(file.load_deleted ? LG_TRY(WithContext(file.load_deleted(), file.uri))
                                          : PositionSet());
    }
    rows_.resize(files_.size());
    shown_.resize(files_.size());
    // Each pass takes the keys whose hash leaves one remainder. A pass that overflows is split in
    // two.
    std::vector<std::pair<size_t, size_t>> passes = {{0, 1}};
    while (!passes.empty()) {
      const auto [remainder, divisor] = passes.back();
      passes.pop_back();
      const Status status = Pass(remainder, divisor);
      if (status) continue;
      if (!is_full_ || divisor == kMaxPasses) return status;
      passes.emplace_back(remainder, 2 * divisor);
      passes.emplace_back(remainder + divisor, 2 * divisor);
    }
    for (size_t i = 0; i < files_.size(); ++i) {
      PositionSet deleted;
      deleted.addRange(0, rows_[i]);
      deleted -= shown_[i];
      files_[i].deletes_id.clear();
      SetDeleted(files_[i], std::move(deleted));
    }
    return {};
  }

 private:
  Status Pass(size_t remainder, size_t divisor) {
    winners_.clear();
    bytes_ = 0;
    is_full_ = false;
    for (size_t i = 0; i < files_.size(); ++i) {
      Layout layout = source_.layouts[files_[i].layout];
      layout.fields.insert(layout.fields.end(), system_fields_.begin(), system_fields_.end());
      rows_[i] = 0;
      const auto add = [&](const std::shared_ptr<arrow::RecordBatch>& batch) {
        return Add(i, *batch, remainder, divisor);
      };
      LG_TRY(WithContext(VisitRows(context_, files_[i], {schema_, layout}, add), files_[i].uri));
    }
    for (const auto& [key, record] : winners_) {
      if (!record.retracts) shown_[record.file].add(record.row);
    }
    return {};
  }

  arrow::ArrayVector ColumnsOf(const arrow::RecordBatch& batch, const std::vector<int>& ids) const {
    arrow::ArrayVector columns;
    for (const int id : ids) columns.push_back(batch.GetColumnByName(schema_.FindField(id)->name));
    return columns;
  }

  Status Add(size_t file, const arrow::RecordBatch& batch, size_t remainder, size_t divisor) {
    const arrow::Int64Array arrivals(batch.column_data(0));
    const arrow::Int64Array kinds(batch.column_data(1));
    const arrow::ArrayVector keys = ColumnsOf(batch, merge_.key_ids);
    const arrow::ArrayVector sequences = ColumnsOf(batch, merge_.sequence_ids);
    std::string key;
    for (int64_t i = 0; i < batch.num_rows(); ++i) {
      Record record{.arrival = arrivals.Value(i),
                    .retracts = kinds.Value(i) == kUpdateBefore || kinds.Value(i) == kDelete,
                    .file = file,
                    .row = rows_[file]++};
      if (hidden_[file].contains(record.row) || (record.retracts && merge_.ignores_deletes))
        continue;
      key.clear();
      for (const auto& column : keys) {
        if (column->IsNull(i)) return Unsupported("a null in a primary key");
        const std::string_view bytes = datafile::BytesAt(*column, i);
        key.append(std::to_string(bytes.size())).append(1, ':').append(bytes);
      }
      if (std::hash<std::string>()(key) % divisor != remainder) continue;
      for (const auto& column : sequences) record.sequence.push_back(datafile::ValueAt(*column, i));
      LG_TRY(Offer(key, std::move(record)));
    }
    return {};
  }

  Status Offer(const std::string& key, Record record) {
    const auto [known, is_new] = winners_.try_emplace(key);
    const bool keeps_first = merge_.engine == "first-row";
    if (merge_.engine != "deduplicate" && !keeps_first && (!is_new || record.retracts)) {
      return Unsupported(
          fmt::format("merging records with Paimon's {} engine", Excerpt(merge_.engine)),
          "run a full compaction with Paimon first");
    }
    if (is_new) bytes_ += kEntryBytes + std::ssize(key) + kValueBytes * std::ssize(record.sequence);
    if (is_new || IsLater(record, known->second) != keeps_first) known->second = std::move(record);
    is_full_ = bytes_ > context_.memory_bytes / 2;
    if (!is_full_) return {};
    return Fail(ErrorKind::kTooLarge, "a bucket has too many keys for this --memory-limit");
  }

  bool IsLater(const Record& a, const Record& b) const {
    for (size_t i = 0; i < a.sequence.size(); ++i) {
      const auto order = iceberg::Compare(a.sequence[i], b.sequence[i]);
      if (order == 0) continue;
      // Nulls come first in either direction.
      const bool has_null = iceberg::IsNull(a.sequence[i]) || iceberg::IsNull(b.sequence[i]);
      return (order > 0) != (merge_.is_descending && !has_null);
    }
    return a.arrival >= b.arrival;
  }

  const Context& context_;
  const Source& source_;
  const PaimonMerge& merge_;
  std::span<SourceFile> files_;
  std::vector<Field> system_fields_;
  iceberg::Schema schema_;
  // These have one element for each file.
  std::vector<uint64_t> rows_;
  std::vector<PositionSet> hidden_;
  std::vector<PositionSet> shown_;
  // These belong to the pass under way.
  std::unordered_map<std::string, Record> winners_;
  int64_t bytes_ = 0;
  bool is_full_ = false;
};

}  // namespace

Status MergeBucket(const Context& context, const Source& source, const PaimonMerge& merge,
                   std::span<SourceFile> files) {
  return Merger(context, source, merge, files).Run();
}

}  // namespace lakegate::interop::imports
