#include "server/monitor/peer_figures.h"

#include <cmath>
#include <future>

#include "base/guarded.h"
#include "base/units.h"
#include "state/leases.h"

namespace lakegate::metrics {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Counts, rows, bytes, dead_letters, commits)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TableCounts, table_id, counts, queued, last_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Writer, kind, name, principal, counts, last_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Conflict, time_ms, writer, principal, request_id, reason)

}  // namespace lakegate::metrics

namespace lakegate::server {
namespace {

// Cluster::Ask adds a second to it.
constexpr int64_t kPeerWaitMs = kSecondMs;
// Nodes take their samples at different moments. One that is at most this old stands for now.
constexpr int64_t kMaxSampleAgeMs = 3 * History::kIntervalMs;
constexpr int64_t kMaxHistoryMs = kHourMs;

void AddCountsTo(metrics::Counts& sum, const metrics::Counts& more) {
  sum.rows += more.rows;
  sum.bytes += more.bytes;
  sum.dead_letters += more.dead_letters;
  std::ranges::transform(sum.commits, more.commits, sum.commits.begin(), std::plus());
}

void AddTables(Picture& picture, const std::vector<metrics::TableCounts>& tables) {
  std::map<int64_t, metrics::TableCounts> by_id;
  for (const metrics::TableCounts& table : picture.tables) by_id[table.table_id] = table;
  for (const metrics::TableCounts& table : tables) {
    metrics::TableCounts& sum = by_id[table.table_id];
    sum.table_id = table.table_id;
    AddCountsTo(sum.counts, table.counts);
    sum.queued += table.queued;
    sum.last_ms = std::max(sum.last_ms, table.last_ms);
  }
  picture.tables.assign_range(std::views::values(by_id));
}

template <typename T>
void KeepLatest(std::vector<T>& items, int64_t T::* time_ms, size_t count) {
  std::ranges::stable_sort(items, std::greater(), time_ms);
  items.resize(std::min(items.size(), count));
}

void AddWriters(Picture& picture, const std::vector<metrics::Writer>& writers) {
  for (const metrics::Writer& writer : writers) {
    const auto same = std::ranges::find_if(picture.writers, [&](const metrics::Writer& w) {
      return w.kind == writer.kind && w.name == writer.name && w.principal == writer.principal;
    });
    if (same == picture.writers.end()) {
      picture.writers.push_back(writer);
    } else {
      AddCountsTo(same->counts, writer.counts);
      same->last_ms = std::max(same->last_ms, writer.last_ms);
    }
  }
  KeepLatest(picture.writers, &metrics::Writer::last_ms, metrics::kMaxWriters);
}

// Several nodes' alerts about one table or source become one. A node's own alerts stay apart.
void AddAlert(Picture& picture, const Json& json, const std::string& url) {
  const std::span<const AlertRule> rules = AlertRules();
  const auto rule = std::ranges::find(rules, json.at("rule").get<std::string>(), &AlertRule::name);
  if (rule == rules.end()) return;
  Alert alert{&*rule,
              json.at("table-id"),
              json.at("source"),
              json.at("part"),
              json.at("cause"),
              json.at("since-ms"),
              url};
  const auto same = std::ranges::find_if(picture.alerts, [&](const Alert& other) {
    return other.rule == alert.rule && other.table_id == alert.table_id &&
           other.source == alert.source && other.part == alert.part;
  });
  if (same == picture.alerts.end() || (alert.table_id == 0 && alert.source.empty())) {
    picture.alerts.push_back(std::move(alert));
    return;
  }
  same->node.clear();
  same->since_ms = std::min(same->since_ms, alert.since_ms);
  // Only the table's committer knows why publishing fails, and says more than the others.
  if (alert.cause.size() > same->cause.size()) same->cause = std::move(alert.cause);
}

// Rates and queues add up, and a p99 is that of the slowest node. The other series come from the
// state, and are the same on all nodes. The peer's clock is `ahead_ms` ahead of this node's.
void AddHistory(Json& history, const Json& peer, int64_t ahead_ms) {
  const std::vector<int64_t> times = history.at("time-ms");
  const std::vector<int64_t> peer_times = peer.at("time-ms");
  for (const auto& [name, values] : history.items()) {
    const bool is_sum = name.ends_with("-per-second") || name == "commit-queue";
    if (!is_sum && !name.ends_with("-p99-ms")) continue;
    for (size_t i = 0; i < times.size(); ++i) {
      const auto after = std::ranges::upper_bound(peer_times, times[i] + ahead_ms);
      if (after == peer_times.begin() || times[i] + ahead_ms - after[-1] > kMaxSampleAgeMs)
        continue;
      const Json& point = peer.at(name).at(after - peer_times.begin() - 1);
      if (point.is_null()) continue;
      const double own = values[i].is_null() ? 0 : values[i].get<double>();
      const double other = point;
      values[i] = is_sum ? std::round(100 * (own + other)) / 100 : std::max(own, other);
    }
  }
}

Result<Json> AskPeer(cluster::Cluster& cluster, const state::Node& node, const Json& question) {
  const cluster::Answer answer = cluster.Ask(
      {.is_ours = false, .node_id = node.id, .url = node.url}, "figures", question, kPeerWaitMs);
  if (answer.status == 200) return ParseJson(answer.body);
  if (answer.status == 0) return Fail(ErrorKind::kUnavailable, "{}", answer.body);
  return Fail(ErrorKind::kUnavailable, "It answered with status {}", answer.status);
}

}  // namespace

Result<Focus> ParseFocus(const Json& question, int64_t now_ms) {
  Focus focus{.table_id = LG_TRY(GetOr<int64_t>(question, "activity-of", 0))};
  if (const auto span_ms = LG_TRY(GetOptional<int64_t>(question, "history-ms")))
    focus.since_ms = now_ms - std::clamp<int64_t>(*span_ms, 0, kMaxHistoryMs);
  return focus;
}

Json FiguresOf(const Picture& picture) {
  Json json;
  json["time-ms"] = picture.time_ms;
  json["totals"] = picture.totals.counts;
  json["tables"] = picture.tables;
  json["rows-per-second"] = picture.rows_per_second;
  json["history"] = picture.history;
  json["writers"] = picture.writers;
  json["conflicts"] = picture.conflicts;
  json["alerts"] = Json::array();
  for (const Alert& alert : picture.alerts) {
    json["alerts"].push_back({{"rule", alert.rule->name},
                              {"table-id", alert.table_id},
                              {"source", alert.source},
                              {"part", alert.part},
                              {"cause", alert.cause},
                              {"since-ms", alert.since_ms}});
  }
  return json;
}

Status AddFigures(Picture& picture, const Json& figures, const std::string& url) {
  return Guarded([&]() -> Status {
    Picture sum = picture;
    AddCountsTo(sum.totals.counts, figures.at("totals").get<metrics::Counts>());
    AddTables(sum, figures.at("tables").get<std::vector<metrics::TableCounts>>());
    for (const auto& [id, rate] : figures.at("rows-per-second").get<std::map<int64_t, double>>())
      sum.rows_per_second[id] += rate;
    AddWriters(sum, figures.at("writers").get<std::vector<metrics::Writer>>());
    sum.conflicts.append_range(figures.at("conflicts").get<std::vector<metrics::Conflict>>());
    KeepLatest(sum.conflicts, &metrics::Conflict::time_ms, metrics::kMaxConflicts);
    for (const Json& alert : figures.at("alerts")) AddAlert(sum, alert, url);
    std::ranges::stable_sort(sum.alerts, {}, &Alert::rule);
    // A small difference of the clocks cannot be told from the time that the question took.
    const int64_t ahead_ms = figures.at("time-ms").get<int64_t>() - picture.time_ms;
    const bool is_skewed = ahead_ms < 0 || ahead_ms > 2 * kPeerWaitMs;
    AddHistory(sum.history, figures.at("history"), is_skewed ? ahead_ms : 0);
    picture = std::move(sum);
    return {};
  });
}

Status AddPeers(Picture& picture, const Focus& focus, cluster::Cluster& cluster,
                state::Database& database) {
  if (!cluster.is_shared()) return {};
  const std::vector<state::Node> nodes = LG_TRY(database.Read(state::ListNodes));
  Json question = {{"activity-of", focus.table_id}};
  if (const Json& times = picture.history.at("time-ms"); !times.empty()) {
    question["history-ms"] =
        picture.time_ms - times[0].get<int64_t>() + kMaxSampleAgeMs + 2 * kPeerWaitMs;
  }
  std::map<std::string, std::future<Result<Json>>> answers;
  for (const state::Node& node : nodes) {
    if (node.process_id != cluster.process_id()) {
      answers[node.url] =
          std::async(std::launch::async, [&] { return AskPeer(cluster, node, question); });
    } else if (nodes.size() > 1) {
      picture.nodes.push_back({node.url});
      for (Alert& alert : picture.alerts) alert.node = node.url;
    }
  }
  for (auto& [url, answer] : answers) {
    const Status added =
        answer.get().and_then([&](const Json& json) { return AddFigures(picture, json, url); });
    picture.nodes.push_back({url, added ? "" : added.error().message});
  }
  std::ranges::sort(picture.nodes, {}, &NodeReply::url);
  return {};
}

}  // namespace lakegate::server
