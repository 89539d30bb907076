#include "server/describe.h"

#include "base/metrics_report.h"
#include "interop/import/followers.h"
#include "interop/mirror/follower.h"
#include "interop/mirror/status.h"
#include "optimize/partitions.h"
#include "scan/row_counter.h"
#include "state/holds.h"
#include "state/staging.h"
#include "table/followed.h"
#include "table/history/recall.h"
#include "table/statistics.h"

namespace lakegate::server {
namespace {

constexpr int64_t kMaxSetAsideShown = 100;

void AddShape(const iceberg::TableMetadata& table, Json& json) {
  json["columns"] = json["partitioning"] = Json::array();
  for (const iceberg::Field& field : table.schema().fields) {
    Json& column = json["columns"].emplace_back();
    column["name"] = field.name;
    column["type"] = ToString(field.type);
    column["required"] = field.required;
  }
  for (const iceberg::PartitionField& field : table.spec().fields) {
    using Kind = iceberg::Transform::Kind;
    if (field.transform.kind == Kind::kVoid) continue;
    const std::string source = table.schema().PathOf(field.source_id);
    json["partitioning"].push_back(field.transform.kind == Kind::kIdentity
                                       ? source
                                       : fmt::format("{}({})", ToString(field.transform), source));
  }
}

// Not from the summary, whose totals some engines leave out.
Status AddSize(Lake& lake, const table::TableVersion& table, Json& json) {
  const auto statistics = LG_TRY(lake.env().statistics->Of(lake.env().manifests, table));
  json["size-bytes"] = static_cast<int64_t>(statistics->bytes);
  json["data-files"] = statistics->data_files;
  json["delete-files"] = statistics->delete_files;
  return {};
}

Status AddStaged(state::Sql& sql, int64_t table_id, Json& json) {
  const state::Backlog backlog = LG_TRY(BacklogOf(sql, table_id));
  json["staged"]["rows"] = backlog.rows;
  json["staged"]["batches"] = backlog.tickets;
  json["set-aside"] = Json::array();
  for (const state::Ticket& ticket : LG_TRY(ListTickets(sql, table_id, true, kMaxSetAsideShown))) {
    Json& item = json["set-aside"].emplace_back();
    item["ticket"] = ticket.number;
    item["rows"] = ticket.rows;
    item["reason"] = ticket.set_aside;
  }
  if (!json["set-aside"].empty()) {
    json["warnings"].push_back(
        "acknowledged rows are set aside; remove the cause and run `lakegate replay`");
  }
  if (const auto hold = LG_TRY(FindHold(sql, table_id)); hold && hold->checked_ms != 0)
    json["warnings"].push_back(state::kHoldNotice);
  return {};
}

// Requires that `json` has the mirrors.
void AddIdleRules(Lake& lake, const table::TableVersion& version, Json& json) {
  const iceberg::TableMetadata& table = version.metadata;
  for (const auto& mirror : json["mirrors"].items()) {
    if (const auto reason = interop::WhyNoMirror(mirror.key(), lake.env(), table)) {
      json["warnings"].push_back(
          fmt::format("the {} mirror cannot show the table: {}", mirror.key(), *reason));
    }
  }
  const iceberg::Partition any(table.spec().fields.size(), iceberg::Value(int64_t{0}));
  if (optimize::HasPartitionRules(version.settings) &&
      !optimize::PeriodOf(table.spec(), table.PartitionTypes(table.spec()), any)) {
    json["warnings"].push_back(
        "the table is not partitioned by time, so lakegate.partitions.* expire none of its new "
        "rows; use `lakegate set TABLE --partition-by 'day(COLUMN)'`");
  }
}

}  // namespace

Result<Json> Describe(Lake& lake, const catalog::TableName& name) {
  const table::TablePtr version = LG_TRY(lake.tables().Load(name));
  const iceberg::TableMetadata& table = version->metadata;
  Json json;
  json["name"] = ToString(name);
  json["uuid"] = table.uuid;
  json["location"] = table.location;
  json["format-version"] = table.format_version;
  json["properties"] = table.properties;
  json["snapshots"] = table.snapshots.size();
  json["current-snapshot-id"] =
      table.current_snapshot() ? Json(table.current_snapshot()->id) : Json();
  json["warnings"] = Json::array();
  const table::Reach reach = LG_TRY(ReachOf(lake.env(), *version));
  const auto time_or_null = [](std::optional<int64_t> ms) {
    return ms ? Json(FormatTime(*ms)) : Json();
  };
  json["history"] = {{"retain", FormatDuration(version->settings.history_ms())},
                     {"from", time_or_null(reach.from_ms)},
                     {"every-commit-from", time_or_null(reach.dense_from_ms)},
                     {"bytes", reach.bytes}};
  const metrics::Counts counts = metrics::ReadActivity(version->id).table.counts;
  json["input"] = {{"rows", counts.rows},
                   {"rescued", counts.rescued_rows},
                   {"cut-times", counts.cut_times},
                   {"dead-letters", counts.dead_letters},
                   {"refused-bodies", counts.refused_bodies}};
  if (version->settings.is_rewriting)
    json["warnings"].push_back(
        "an erasure or retype has not finished; if its job has failed, run it again");
  AddShape(table, json);
  json["rows"] = scan::JsonOrNull(scan::RowCounter(lake.env().store, lake.env().manifests, table)
                                      .Count(table.current_snapshot()));
  if (const Status sized = AddSize(lake, *version, json); !sized)
    json["warnings"].push_back(sized.error().message);
  LG_TRY(
      lake.env().database.Read([&](state::Sql& sql) { return AddStaged(sql, version->id, json); }));
  json["follows"] = LG_TRY(lake.env().database.Read(
      [&](state::Sql& sql) { return interop::imports::DescribeFollowing(sql, version->id); }));
  if (const Json* error = Member(json["follows"], "error"))
    json["warnings"].push_back("the table has fallen behind its source: " +
                               error->get<std::string>());
  if (json["follows"].is_null() && table.Property(table::kFollowsProperty) &&
      !table::IsNativePaimon(table)) {
    json["warnings"].push_back(
        fmt::format("this copy of a followed table is not kept current; remove {} to write to it",
                    table::kFollowsProperty));
  }
  json["mirrors"] =
      LG_TRY(interop::DescribeMirrors(lake.env().database, *version, lake.env().clock.NowMs()));
  AddIdleRules(lake, *version, json);
  if (version->settings.cleans_up() &&
      std::ssize(table.snapshots) >= version->settings.snapshots_max) {
    json["warnings"].push_back(
        "the table is at lakegate.snapshots.max, so snapshots may retire under a long MERGE");
  }
  return json;
}

}  // namespace lakegate::server
