#include "server/lifecycle_preview.h"

#include "base/text.h"
#include "base/units.h"
#include "optimize/partitions.h"
#include "scan/row_counter.h"
#include "server/file_tally.h"
#include "state/garbage.h"
#include "table/retention.h"

namespace lakegate::server {
namespace {

using iceberg::DataFile;
using iceberg::TableMetadata;
using optimize::Period;
using scan::JsonOrNull;
using scan::RowCounter;

constexpr std::string_view kRules[] = {
    "lakegate.partitions.max-age", "lakegate.partitions.max-count", "lakegate.partitions.max-bytes",
    "lakegate.snapshots.target",   "lakegate.snapshots.min-age",    "lakegate.snapshots.max"};

Result<Json> PreviewPartitions(Lake& lake, const TableMetadata& table,
                               const table::Settings& settings) {
  std::map<int, std::vector<iceberg::Type>> types;
  const auto period_of = [&](const DataFile& file) {
    const iceberg::PartitionSpec& spec = *table.FindSpec(file.spec_id);
    if (!types.contains(file.spec_id)) types[file.spec_id] = table.PartitionTypes(spec);
    return optimize::PeriodOf(spec, types[file.spec_id], file.partition);
  };
  std::map<Period, FileTally> periods;
  LG_TRY(VisitCurrentFiles(lake, table, [&](const DataFile& file) {
    if (const auto period = period_of(file)) periods[*period].Add(file);
  }));
  std::map<Period, int64_t> bytes;
  for (const auto& [period, tally] : periods) {
    if (tally.files > 0) bytes[period] = tally.bytes;
  }
  const std::set<Period> expired =
      optimize::PlanPartitionExpiry(bytes, settings, lake.env().clock.NowMs());

  FileTally lost;
  std::set<std::string> names;
  const auto is_expired = [&](const DataFile& file) {
    const auto period = period_of(file);
    return period && expired.contains(*period);
  };
  if (!expired.empty()) {
    lost.rows = RowCounter(lake.env().store, lake.env().manifests, table)
                    .Count(table.current_snapshot(), is_expired);
    LG_TRY(VisitCurrentFiles(lake, table, [&](const DataFile& file) {
      if (!is_expired(file)) return;
      lost.Add(file);
      names.insert(table.DescribePartition(file.spec_id, file.partition));
    }));
  }
  Json json;
  json["partitions"] = names.size();
  json["files"] = lost.files + lost.delete_files;
  json["rows"] = JsonOrNull(lost.rows);
  json["bytes"] = lost.bytes;
  json["names"] = Json::array();
  for (const std::string& name : names | std::views::take(kMaxPartitionsShown))
    json["names"].push_back(name);
  if (!expired.empty())
    json["cut-off"] = FormatTime(std::ranges::max(expired, {}, &Period::end_ms).end_ms);
  if (bytes.empty()) json["note"] = "no file lies in a time partition, so none expires";
  return json;
}

Result<Json> PreviewSnapshots(Lake& lake, const table::TablePtr& table,
                              const table::Settings& settings) {
  size_t retired = 0;
  if (settings.gc_enabled) {
    table::Draft draft(lake.env(), table);
    retired = LG_TRY(RetireSnapshots(draft, settings)).snapshot_ids.size();
  }
  return Json{{"snapshots", retired}, {"kept", table->metadata.snapshots.size() - retired}};
}

}  // namespace

Result<Json> PreviewLifecycle(Lake& lake, const catalog::TableName& name, const StringMap& rules) {
  const table::TablePtr table = LG_TRY(lake.LoadWhole(name));
  StringMap properties = table->metadata.properties;
  for (const auto& [key, value] : rules) {
    if (!std::ranges::contains(kRules, std::string_view(key))) {
      return Invalid("there is no parameter '{}'; there are {}", Excerpt(key),
                     Join(std::vector<std::string>(std::begin(kRules), std::end(kRules)), ", "));
    }
    properties.erase(key);
    if (!value.empty()) properties[key] = value;
  }
  LG_TRY(table::CheckProperties(table->metadata.properties, properties));
  const table::Settings settings = table::SettingsOf(properties);
  Json json;
  json["partitions"] = LG_TRY(PreviewPartitions(lake, table->metadata, settings));
  json["snapshots"] = LG_TRY(PreviewSnapshots(lake, table, settings));
  json["automatic"] = settings.automatic_maintenance;
  json["needs-worker"] = !lake.options().run_maintenance;
  return json;
}

}  // namespace lakegate::server
