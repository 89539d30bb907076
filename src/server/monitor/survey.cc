#include "server/monitor/survey.h"

#include "base/units.h"
#include "interop/mirror/status.h"
#include "state/holds.h"
#include "state/staging.h"

namespace lakegate::server {
namespace {

// Longer than the longest pause between two tries of an automatic task.
constexpr int64_t kFailureLifetimeMs = 2 * kHourMs;
constexpr int64_t kMaxHeldTables = 1000;

int64_t WaitingSinceMs(const interop::MirrorLag& mirror, const Survey& previous, int64_t now_ms) {
  if (!mirror.has_work) return 0;
  const auto table = previous.tables.find(mirror.table_id);
  if (table == previous.tables.end()) return now_ms;
  for (const MirrorState& seen : table->second.mirrors) {
    const bool is_same = seen.format == mirror.format && seen.revision == mirror.revision;
    if (is_same && seen.waiting_since_ms != 0) return seen.waiting_since_ms;
  }
  return now_ms;
}

MirrorState MirrorStateOf(const interop::MirrorLag& mirror, const Survey& previous,
                          int64_t now_ms) {
  const int64_t waiting_since_ms = WaitingSinceMs(mirror, previous, now_ms);
  const int64_t since_ms = mirror.behind_since_ms != 0 ? mirror.behind_since_ms : waiting_since_ms;
  return {.format = mirror.format,
          .lag_ms = since_ms == 0 ? 0 : std::max<int64_t>(now_ms - since_ms, 0),
          .reason = mirror.reason,
          .pinned_bytes = mirror.pinned_bytes,
          .waiting_since_ms = waiting_since_ms,
          .revision = mirror.revision};
}

// While a source is only degraded, its other tables follow the database.
Result<std::vector<std::string>> SufferingReplicas(const Json& source, bool is_degraded,
                                                   std::string_view error) {
  std::vector<std::string> names;
  for (const Json& table : *LG_TRY(GetArray(source, "tables"))) {
    const std::string state = LG_TRY(Get<std::string>(table, "state"));
    const std::string origin = LG_TRY(Get<std::string>(table, "source-table"));
    const bool is_cause = state == "different" || state == "blocked" ||
                          error.starts_with(fmt::format("table {}: ", origin));
    if (is_degraded ? is_cause : state != "dropped")
      names.push_back(LG_TRY(Get<std::string>(table, "table")));
  }
  return names;
}

}  // namespace

Result<Survey> TakeSurvey(state::Database& database, const PublishIntervals& intervals,
                          const Survey& previous, int64_t now_ms) {
  return database.Read([&](state::Sql& sql) -> Result<Survey> {
    Survey read;
    for (const state::Backlog& backlog : LG_TRY(ListBacklogs(sql))) {
      TableState& table = read.tables[backlog.table_id];
      table.backlog_rows = backlog.rows;
      table.freshness_ms = std::max<int64_t>(now_ms - backlog.oldest_ms, 0);
      table.overdue_ms = std::max<int64_t>(table.freshness_ms - intervals.Of(backlog.table_id), 0);
      read.backlog_rows += table.backlog_rows;
      read.freshness_ms = std::max(read.freshness_ms, table.freshness_ms);
    }
    for (const state::SetAside& batches : LG_TRY(ListSetAside(sql)))
      read.tables[batches.table_id].set_aside = batches;
    for (const state::FailingTask& task :
         LG_TRY(ListFailingTasks(sql, now_ms - kFailureLifetimeMs)))
      read.tables[task.table_id].failing.push_back(task);
    for (const state::Hold& hold : LG_TRY(ListHolds(sql, INT64_MAX, kMaxHeldTables))) {
      if (hold.checked_ms != 0) read.tables[hold.table_id].is_held = true;
    }
    for (const interop::MirrorLag& mirror : LG_TRY(interop::ListMirrorLags(sql)))
      read.tables[mirror.table_id].mirrors.push_back(MirrorStateOf(mirror, previous, now_ms));
    return read;
  });
}

Result<std::vector<SourceState>> ReadSources(const Json& listing) {
  std::vector<SourceState> sources;
  for (const Json& source : *LG_TRY(GetArray(listing, "sources"))) {
    const std::string state = LG_TRY(Get<std::string>(source, "state"));
    SourceState read{.name = LG_TRY(Get<std::string>(source, "name"))};
    read.lag = LG_TRY(GetOptional<int64_t>(source, "lag"));
    read.is_database = source.contains("database");
    read.lag_ms = LG_TRY(GetOptional<int64_t>(source, "lag-ms"));
    read.held_log_bytes = LG_TRY(GetOptional<int64_t>(source, "held-log-bytes"));
    if (state != "running" && state != "paused" && state != "copying")
      read.error = LG_TRY(GetOr<std::string>(source, "error", state));
    if (read.is_database) {
      read.tables = LG_TRY(SufferingReplicas(source, state == "degraded", read.error));
    } else if (source.contains("table")) {
      read.tables = {LG_TRY(Get<std::string>(source, "table"))};
    } else {
      read.space = LG_TRY(GetOr<std::string>(source, "namespace", ""));
    }
    sources.push_back(std::move(read));
  }
  return sources;
}

}  // namespace lakegate::server
