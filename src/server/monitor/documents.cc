#include <cmath>

#include "server/monitor/picture.h"
#include "server/monitor/troubles.h"

namespace lakegate::server {
namespace {

constexpr size_t kMaxTablesShown = 200;

Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

const char* SeverityOf(const AlertRule& rule) { return rule.is_critical ? "critical" : "warning"; }

Json ToJson(const metrics::Counts& counts) {
  Json json;
  json["rows"] = counts.rows;
  json["bytes"] = counts.bytes;
  json["dead-letters"] = counts.dead_letters;
  for (const auto [outcome, count] : std::views::zip(metrics::kCommitOutcomes, counts.commits))
    json["commits"][outcome] = count;
  return json;
}

Json ToJson(const AlertRule& rule) {
  Json json;
  json["name"] = rule.name;
  json["severity"] = SeverityOf(rule);
  json["title"] = rule.title;
  json["action"] = rule.action;
  return json;
}

Json ToJson(const Alert& alert, const std::string& table, bool sees_all) {
  Json json = ToJson(*alert.rule);
  json["action"] = ActionOf(alert, table);
  json["table"] = OrNull(table);
  json["source"] = OrNull(alert.source);
  json["node"] = sees_all ? OrNull(alert.node) : Json();
  json["since-ms"] = alert.since_ms;
  json["cause"] = alert.cause;
  return json;
}

// What every document begins with.
Json HeadOf(const Picture& picture, bool sees_all) {
  Json json;
  json["time-ms"] = picture.time_ms;
  json["started-ms"] = picture.started_ms;
  json["nodes"] = Json::array();
  for (const NodeReply& node : picture.nodes) {
    json["nodes"].push_back(
        {{"url", sees_all ? Json(node.url) : Json()}, {"error", OrNull(node.error)}});
  }
  return json;
}

metrics::Counts TotalsOf(const Picture& picture, const TableNames& names) {
  metrics::Counts totals;
  for (const metrics::TableCounts& table : picture.tables) {
    if (!names.contains(table.table_id)) continue;
    totals.rows += table.counts.rows;
    totals.bytes += table.counts.bytes;
    totals.dead_letters += table.counts.dead_letters;
    std::ranges::transform(totals.commits, table.counts.commits, totals.commits.begin(),
                           std::plus());
  }
  return totals;
}

struct Line {
  int64_t id = 0;
  std::string_view name;
  Trouble trouble;
  metrics::TableCounts counts;
};

// For pairs of an id and a name, in their order.
std::vector<Line> LinesOf(const Picture& picture, const auto& names) {
  const Troubles troubles(picture);
  std::map<int64_t, const metrics::TableCounts*> counts;
  for (const metrics::TableCounts& table : picture.tables) counts[table.table_id] = &table;
  std::vector<Line> lines;
  for (const auto& [id, name] : names) {
    lines.push_back({id, name, troubles.Of(id, name)});
    if (counts.contains(id)) lines.back().counts = *counts.at(id);
  }
  return lines;
}

Json ToJson(const Picture& picture, const Line& line) {
  // In the order of Trouble::Level.
  constexpr const char* kStatuses[] = {"critical", "warning", "ok"};
  Json json = ToJson(line.counts.counts);
  json["name"] = line.name;
  json["status"] = kStatuses[std::to_underlying(line.trouble.level())];
  json["trouble"] = line.trouble.title() == nullptr ? Json() : Json(line.trouble.title());
  Json& rules = json["alerts"] = Json::array();
  for (const Alert* alert : line.trouble.alerts) {
    if (rules.empty() || rules.back() != alert->rule->name) rules.push_back(alert->rule->name);
  }
  const auto surveyed = picture.survey->tables.find(line.id);
  const TableState state =
      surveyed == picture.survey->tables.end() ? TableState() : surveyed->second;
  json["backlog-rows"] = state.backlog_rows;
  json["freshness-ms"] = state.freshness_ms;
  json["set-aside-batches"] = state.set_aside.batches;
  const auto rate = picture.rows_per_second.find(line.id);
  json["rows-per-second"] =
      rate == picture.rows_per_second.end() ? 0 : std::round(100 * rate->second) / 100;
  json["commit-queue"] = line.counts.queued;
  json["last-write-ms"] = line.counts.last_ms == 0 ? Json() : Json(line.counts.last_ms);
  return json;
}

}  // namespace

Json OverviewOf(const Picture& picture, const TableNames& names, bool sees_all) {
  Json json = HeadOf(picture, sees_all);
  json["interval-ms"] = History::kIntervalMs;
  json["history"] = picture.history;
  json["totals"] = ToJson(sees_all ? picture.totals.counts : TotalsOf(picture, names));
  json["alerts"] = json["alert-rules"] = json["tables"] = Json::array();
  for (const Alert& alert : picture.alerts) {
    if (const auto table = names.find(alert.table_id); table != names.end()) {
      json["alerts"].push_back(ToJson(alert, table->second, sees_all));
    } else if (alert.table_id == 0 && (sees_all || alert.source.empty())) {
      json["alerts"].push_back(ToJson(alert, "", sees_all));
    }
  }
  for (const AlertRule& rule : AlertRules()) {
    Json& item = json["alert-rules"].emplace_back(ToJson(rule));
    item["threshold"] = rule.threshold;
    item["for-ms"] = rule.for_ms;
  }
  std::vector<Line> lines = LinesOf(picture, names);
  std::ranges::sort(lines, {}, [](const Line& line) {
    return std::tuple(line.trouble.level(), -line.counts.last_ms, line.name);
  });
  for (const Line& line : lines | std::views::take(kMaxTablesShown))
    json["tables"].push_back(ToJson(picture, line));
  json["tables-truncated"] = names.size() > kMaxTablesShown;
  return json;
}

Json ListingOf(const Picture& picture, std::span<const std::pair<int64_t, std::string>> tables,
               bool sees_all) {
  Json json = HeadOf(picture, sees_all);
  json["tables"] = Json::array();
  for (const Line& line : LinesOf(picture, tables)) json["tables"].push_back(ToJson(picture, line));
  return json;
}

Json ActivityOf(const Picture& picture, int64_t table_id, const std::string& name, bool sees_all) {
  const TableNames names = {{table_id, name}};
  const Line line = LinesOf(picture, names).at(0);
  Json json = ToJson(picture, line);
  json.update(HeadOf(picture, sees_all));
  json["writers"] = json["conflicts"] = json["alerts"] = Json::array();
  for (const metrics::Writer& writer : picture.writers) {
    Json& item = json["writers"].emplace_back(ToJson(writer.counts));
    item["kind"] = writer.kind;
    item["name"] = writer.name;
    item["principal"] = OrNull(writer.principal);
    item["last-ms"] = writer.last_ms;
  }
  for (const metrics::Conflict& conflict : picture.conflicts) {
    Json& item = json["conflicts"].emplace_back();
    item["time-ms"] = conflict.time_ms;
    item["writer"] = conflict.writer;
    item["principal"] = OrNull(conflict.principal);
    item["request-id"] = conflict.request_id;
    item["reason"] = conflict.reason;
  }
  for (const Alert* alert : line.trouble.alerts) {
    if (alert->source.empty() || sees_all)
      json["alerts"].push_back(ToJson(*alert, alert->source.empty() ? name : "", sees_all));
  }
  const SourceState* source = sees_all ? line.trouble.failing_source : nullptr;
  json["failing-source"] =
      source == nullptr ? Json() : Json{{"name", source->name}, {"error", source->error}};
  return json;
}

}  // namespace lakegate::server
