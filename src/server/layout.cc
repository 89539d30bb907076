#include "server/layout.h"

#include "base/units.h"
#include "scan/row_counter.h"
#include "server/file_tally.h"

namespace lakegate::server {
namespace {

using iceberg::DataFile;
using iceberg::TableMetadata;
using scan::JsonOrNull;
using scan::RowCount;
using scan::RowCounter;

constexpr int64_t kSizeBounds[] = {16 * kKiB, 64 * kKiB, 256 * kKiB, kMiB, 4 * kMiB,
                                   16 * kMiB, 64 * kMiB, 256 * kMiB, kGiB};
constexpr size_t kMaxPartitionsCounted = 200'000;

void AddPartitions(const std::unordered_map<std::string, FileTally>& partitions, Json& json) {
  std::vector<const std::pair<const std::string, FileTally>*> sorted;
  sorted.reserve(partitions.size());
  for (const auto& partition : partitions) sorted.push_back(&partition);
  std::ranges::sort(sorted, [](const auto* a, const auto* b) {
    return std::tie(b->second.bytes, a->first) < std::tie(a->second.bytes, b->first);
  });
  json["partition-count"] = sorted.size();
  json["median-partition-bytes"] = sorted.empty() ? 0 : sorted[sorted.size() / 2]->second.bytes;
  json["partitions"] = Json::array();
  for (const auto* partition : sorted | std::views::take(kMaxPartitionsShown)) {
    Json& item = json["partitions"].emplace_back();
    item["name"] = partition->first;
    item["files"] = partition->second.files;
    item["delete-files"] = partition->second.delete_files;
    item["rows"] = JsonOrNull(partition->second.rows);
    item["bytes"] = partition->second.bytes;
  }
}

}  // namespace

Result<Json> DescribeLayout(Lake& lake, const catalog::TableName& name) {
  const table::TablePtr version = LG_TRY(lake.tables().Load(name));
  const TableMetadata& table = version->metadata;
  std::vector<FileTally> sizes(std::size(kSizeBounds) + 1);
  std::unordered_map<std::string, FileTally> partitions;
  bool is_truncated = false;
  LG_TRY(VisitCurrentFiles(lake, table, [&](const DataFile& file) {
    if (file.content == iceberg::FileContent::kData)
      sizes[std::ranges::upper_bound(kSizeBounds, file.size_bytes) - kSizeBounds].Add(file);
    std::string partition = table.DescribePartition(file.spec_id, file.partition);
    if (partitions.size() < kMaxPartitionsCounted || partitions.contains(partition)) {
      partitions[std::move(partition)].Add(file);
    } else {
      is_truncated = true;
    }
  }));
  if (const iceberg::SnapshotPtr current = table.current_snapshot()) {
    RowCounter counter(lake.env().store, lake.env().manifests, table);
    LG_TRY(counter.Visit(*current, [&](const DataFile& file, RowCount rows) {
      const auto tally = partitions.find(table.DescribePartition(file.spec_id, file.partition));
      if (tally != partitions.end()) tally->second.rows = scan::Sum(tally->second.rows, rows);
    }));
  }
  Json json;
  json["target-file-bytes"] = version->settings.target_file_bytes;
  for (size_t i = 0; i < sizes.size(); ++i) {
    Json& item = json["file-sizes"].emplace_back();
    item["below-bytes"] = i < std::size(kSizeBounds) ? Json(kSizeBounds[i]) : Json();
    item["files"] = sizes[i].files;
    item["bytes"] = sizes[i].bytes;
  }
  AddPartitions(partitions, json);
  json["partitions-truncated"] = is_truncated;
  return json;
}

}  // namespace lakegate::server
