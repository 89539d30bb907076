#include "sources/replica/comparison.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <atomic>

#include "scan/table_scan.h"
#include "scan/value_text.h"
#include "sources/replica/table_reader.h"

namespace lakegate::sources::replica {
namespace {

constexpr int64_t kDeletesBytes = 32 * kMiB;

// It does not depend on the order of rows.
class Checksum {
 public:
  Checksum(const SourceTable& source, std::vector<iceberg::Field> fields)
      : source_(source), fields_(std::move(fields)) {
    fields_.push_back(
        {.name = std::string(decode::kRescuedColumn), .type = {iceberg::TypeId::kString}});
  }

  // Thread-safe.
  void Add(const arrow::RecordBatch& batch) {
    arrow::ArrayVector columns;
    for (const iceberg::Field& field : fields_)
      columns.push_back(batch.GetColumnByName(field.name));
    std::string text;
    uint64_t sum = 0;
    for (int64_t row = 0; row < batch.num_rows(); ++row) {
      text.clear();
      for (size_t i = 0; i < columns.size(); ++i, text += ',') {
        if (columns[i] == nullptr || columns[i]->IsNull(row)) continue;
        if (i == source_.columns.size() || !source_.columns[i].is_json) {
          scan::AppendJson(*columns[i], fields_[i].type, row, text);
        } else {
          const std::string_view json =
              static_cast<const arrow::StringArray&>(*columns[i]).GetView(row);
          text += ToText(ParseJson(json).value_or(Json(json)));
        }
      }
      sum += XXH3_64bits(text.data(), text.size());
    }
    sum_ += sum;
    rows_ += batch.num_rows();
  }

  int64_t rows() const { return rows_; }
  std::string text() const { return fmt::format("{:016x}", sum_.load()); }

 private:
  const SourceTable& source_;
  std::vector<iceberg::Field> fields_;
  std::atomic<int64_t> rows_ = 0;
  std::atomic<uint64_t> sum_ = 0;
};

}  // namespace

Result<Json> CompareTable(table::Environment& env, Snapshot& snapshot, const SourceTable& source,
                          const table::TablePtr& replica, const std::stop_token& stop) {
  const auto fields = LG_TRY(FieldsFor(source, replica->metadata.schema()));
  Checksum theirs(source, fields);
  LG_TRY(ReadTable(snapshot, source, fields, replica->metadata.last_column_id + 1,
                   [&](size_t, const RowBuilder&, const auto& batch) {
                     theirs.Add(*batch);
                     return Status();
                   }));
  Checksum ours(source, fields);
  scan::DeleteLoader deletes(env.store, kDeletesBytes);
  const scan::TableScan scan = LG_TRY(scan::ScanTable(
      {env.store, env.manifests, deletes}, LG_TRY(scan::Bind({replica, &replica->metadata}, {}))));
  while (const auto batch = LG_TRY(scan.rows->Next())) {
    if (stop.stop_requested()) return Fail(ErrorKind::kUnavailable, "the check was interrupted");
    ours.Add(*batch);
  }
  return Json{{"rows", ours.rows()},
              {"source-rows", theirs.rows()},
              {"checksum", ours.text()},
              {"source-checksum", theirs.text()},
              {"equal", ours.rows() == theirs.rows() && ours.text() == theirs.text()}};
}

}  // namespace lakegate::sources::replica
