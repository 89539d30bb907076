#include "scan/table_scan.h"

#include "scan/open_file.h"
#include "scan/pieces.h"

namespace lakegate::scan {
namespace {

class SnapshotRows final : public RowStream {
 public:
  explicit SnapshotRows(BoundQuery query) : RowStream(std::move(query)) {}

  Result<PlanCounts> Open(const Environment& environment, Share share) {
    LG_TRY(Init(environment, false));
    has_staged_ = share.index == share.count - 1;
    if (query().snapshot == nullptr) return PlanCounts();
    planner_ = LG_TRY(
        Planner::Open(environment.manifests, *query().table, *query().snapshot, {query().filter}));
    const PlanCounts counts = LG_TRY(planner_->Visit(CheckTask));
    const auto boundary = [&](int index) {
      return static_cast<int64_t>(iceberg::Int128{counts.rows} * index / share.count);
    };
    is_whole_ = share.count == 1;
    begin_ = boundary(share.index);
    end_ = boundary(share.index + 1);
    return counts;
  }

 private:
  static Status CheckTask(const FileTask& task) {
    for (const auto& deletes : task.deletes) LG_TRY(CheckReadable(deletes->file));
    return CheckReadable(task.data.file);
  }

  Result<bool> Plan(std::deque<Piece>& pieces) override {
    if (!planner_ || next_manifest_ == planner_->data_manifests().size()) {
      if (std::exchange(has_staged_, false)) AddStagedPieces(query(), pieces);
      return !pieces.empty();
    }
    PlanCounts unused;
    const iceberg::ManifestFile& manifest = planner_->data_manifests()[next_manifest_++];
    for (FileTask& task : LG_TRY(planner_->TasksOf(manifest, unused))) {
      const int64_t first = std::exchange(rows_before_, rows_before_ + task.data.file.record_count);
      if (!is_whole_ && std::max(first, begin_) >= std::min(rows_before_, end_)) continue;
      RowSelection rows{.begin = std::max<int64_t>(0, begin_ - first)};
      if (end_ < rows_before_) rows.end = end_ - first;
      pieces.push_back(PieceOf(query(), std::move(task), std::move(rows)));
    }
    return true;
  }

  std::optional<Planner> planner_;
  size_t next_manifest_ = 0;
  bool has_staged_ = false;  // Whether staged rows are yet to come.
  // Rows are numbered through all the planned files.
  bool is_whole_ = true;
  int64_t begin_ = 0;
  int64_t end_ = 0;
  int64_t rows_before_ = 0;
};

}  // namespace

Result<TableScan> ScanTable(const Environment& environment, BoundQuery query, Share share) {
  auto rows = std::make_unique<SnapshotRows>(std::move(query));
  const PlanCounts counts = LG_TRY(rows->Open(environment, share));
  return TableScan{std::move(rows), counts};
}

}  // namespace lakegate::scan
