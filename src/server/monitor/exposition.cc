#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <ctime>
#include <fstream>

#include "base/units.h"
#include "server/monitor/picture.h"
#include "storage/s3/versioning.h"

namespace lakegate::server {
namespace {

// Of each kind: those that are written to, and those in the worst state.
constexpr size_t kMaxLabelledTables = 100;
constexpr size_t kMaxLabelledSources = 100;
constexpr int64_t kActiveMs = kHourMs;

using Labels = std::vector<prometheus::ClientMetric::Label>;

class Families {
 public:
  // A name that ends in _total is a counter's, and any other a gauge's.
  void Add(const std::string& name, const char* help, double value, Labels labels = {}) {
    const bool counts = name.ends_with("_total");
    const auto [at, is_new] = positions_.try_emplace(name, families_.size());
    if (is_new) {
      families_.push_back(
          {name, help, counts ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge});
    }
    prometheus::ClientMetric& metric = families_[at->second].metric.emplace_back();
    metric.label = std::move(labels);
    (counts ? metric.counter.value : metric.gauge.value) = value;
  }

  std::string Text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  std::vector<prometheus::MetricFamily> families_ = metrics::CollectTimings();
  std::map<std::string, size_t> positions_;
};

Labels With(Labels labels, const char* name, std::string value) {
  labels.push_back({name, std::move(value)});
  return labels;
}

void AddCounts(Families& out, const std::string& prefix, const metrics::Counts& counts,
               const Labels& labels) {
  out.Add(prefix + "ingest_rows_total", "Rows acknowledged.", counts.rows, labels);
  out.Add(prefix + "ingest_bytes_total", "Bytes of acknowledged bodies, uncompressed.",
          counts.bytes, labels);
  out.Add(prefix + "dead_letters_total", "Bad rows kept as dead letters.", counts.dead_letters,
          labels);
  out.Add(prefix + "rescued_rows_total", "Rows with a value in _rescued.", counts.rescued_rows,
          labels);
  out.Add(prefix + "cut_times_total", "Times that were finer than their column.", counts.cut_times,
          labels);
  out.Add(prefix + "refused_bodies_total", "Bodies that did not fit their table.",
          counts.refused_bodies, labels);
  for (const auto [outcome, count] : std::views::zip(metrics::kCommitOutcomes, counts.commits)) {
    out.Add(prefix + "commits_total", "Engines' commits of snapshots.", count,
            With(labels, "outcome", outcome));
  }
}

void AddProcess(Families& out, int64_t started_ms) {
  out.Add("process_start_time_seconds", "When the process started.", started_ms / 1000.0);
  out.Add("process_cpu_seconds_total", "Processor time used.",
          static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  int64_t pages = 0;
  if (std::ifstream("/proc/self/statm") >> pages >> pages)
    out.Add("process_resident_memory_bytes", "Memory in use.", pages * sysconf(_SC_PAGESIZE));
}

void AddStorage(Families& out, const storage::ObjectStore::Counters& stores) {
  for (const auto& [store, counters] : stores) {
    const Labels labels = {{"store", store}};
    for (const auto& [key, count] : counters) {
      if (store == storage::kKeptVersions) {
        out.Add("lakegate_storage_kept_versions_total", "Deleted files that a bucket has kept.",
                count, {{"bucket", key}});
      } else if (key == "throttles") {
        out.Add("lakegate_storage_throttles_total", "Requests told to slow down.", count, labels);
      } else if (key == "retries") {
        out.Add("lakegate_storage_retries_total", "Requests sent again.", count, labels);
      } else if (key == "failures") {
        out.Add("lakegate_storage_failures_total", "Requests given up.", count, labels);
      } else if (key == "concurrency-limit") {
        out.Add("lakegate_storage_concurrency_limit", "Requests allowed at once.", count, labels);
      } else {
        out.Add("lakegate_storage_requests_total", "Requests sent to storage.", count,
                With(labels, "kind", key));
      }
    }
  }
}

void AddState(Families& out, const TableState& table, const Labels& labels) {
  out.Add("lakegate_table_backlog_rows", "Acknowledged rows that wait to be published.",
          table.backlog_rows, labels);
  out.Add("lakegate_table_freshness_seconds", "Age of the oldest row that waits.",
          table.freshness_ms / 1000.0, labels);
  out.Add("lakegate_table_overdue_seconds", "How far that age is past the publish interval.",
          table.overdue_ms / 1000.0, labels);
  out.Add("lakegate_table_set_aside_batches", "Batches that wait for a replay.",
          table.set_aside.batches, labels);
  out.Add("lakegate_table_deletion_held", "1 if the table waits to be reconciled with storage.",
          table.is_held, labels);
  for (const state::FailingTask& task : table.failing) {
    out.Add("lakegate_maintenance_failures", "Jobs failed since the task last succeeded.",
            task.failures, With(labels, "task", task.task));
  }
  for (const MirrorState& mirror : table.mirrors) {
    const Labels of_mirror = With(labels, "format", mirror.format);
    out.Add("lakegate_mirror_lag_seconds", "How long it has been unable to follow.",
            mirror.lag_ms / 1000.0, of_mirror);
    out.Add("lakegate_mirror_blocked", "1 if the mirror cannot follow the table.",
            !mirror.reason.empty(), of_mirror);
    out.Add("lakegate_mirror_pinned_bytes", "Data files kept only for the mirror.",
            mirror.pinned_bytes, of_mirror);
  }
}

void AddSources(Families& out, std::vector<SourceState> sources) {
  std::ranges::sort(sources, std::greater(), [](const SourceState& source) {
    return std::pair(!source.error.empty(), source.lag);
  });
  for (const SourceState& source : sources | std::views::take(kMaxLabelledSources)) {
    const Labels labels = {{"source", source.name}};
    if (source.is_database) {
      out.Add("lakegate_replica_failing",
              "1 if the source has stopped, is retrying or is degraded.", !source.error.empty(),
              labels);
      if (source.lag_ms)
        out.Add("lakegate_replica_lag_seconds", "How far its stream is behind.",
                *source.lag_ms / 1000.0, labels);
      if (source.held_log_bytes)
        out.Add("lakegate_replica_held_log_bytes", "Log that its slot holds.",
                *source.held_log_bytes, labels);
      continue;
    }
    out.Add("lakegate_kafka_source_failing", "1 if the source has stopped or is retrying.",
            !source.error.empty(), labels);
    if (source.lag) out.Add("lakegate_kafka_lag_records", "Unread records.", *source.lag, labels);
  }
}

// How close it is to an alert.
auto Badness(const TableState& table) {
  int64_t late_ms = table.overdue_ms;
  for (const MirrorState& mirror : table.mirrors) late_ms = std::max(late_ms, mirror.lag_ms);
  return std::tuple(table.set_aside.batches > 0 || table.is_held, !table.failing.empty(), late_ms);
}

}  // namespace

std::vector<int64_t> LabelledTables(const Picture& picture) {
  std::set<int64_t> ids;
  // Those that came first keep their place, so that series do not come and go.
  std::vector<metrics::TableCounts> active = picture.tables;
  std::erase_if(active, [&](const auto& t) { return picture.time_ms - t.last_ms > kActiveMs; });
  std::ranges::sort(active, {}, [](const auto& t) { return std::pair(t.first_ms, t.table_id); });
  for (const auto& table : active | std::views::take(kMaxLabelledTables))
    ids.insert(table.table_id);

  std::vector<std::pair<decltype(Badness({})), int64_t>> worst;
  for (const auto& [id, table] : picture.survey->tables) {
    const auto badness = Badness(table);
    if (badness != Badness({}) || !table.mirrors.empty()) worst.emplace_back(badness, id);
  }
  std::ranges::sort(worst, std::greater());
  const size_t limit = ids.size() + kMaxLabelledTables;
  for (const Alert& alert : picture.alerts) {
    if (alert.table_id != 0 && ids.size() < limit) ids.insert(alert.table_id);
  }
  for (const int64_t id : std::views::values(worst)) {
    if (ids.size() < limit) ids.insert(id);
  }
  return {ids.begin(), ids.end()};
}

std::string ToPrometheus(const Picture& picture, const TableNames& names) {
  Families out;
  AddProcess(out, picture.started_ms);
  AddCounts(out, "lakegate_", picture.totals.counts, {});
  AddStorage(out, picture.storage);
  AddSources(out, picture.sources);
  const Survey& survey = *picture.survey;
  out.Add("lakegate_state_unreachable", "1 if the state database cannot be read.", survey.failed);
  if (!survey.failed) {
    out.Add("lakegate_backlog_rows", "Acknowledged rows that wait to be published.",
            survey.backlog_rows);
    out.Add("lakegate_freshness_seconds", "Age of the oldest row that waits.",
            survey.freshness_ms / 1000.0);
  }
  for (const AlertRule& rule : AlertRules()) {
    out.Add("lakegate_alerts_firing", "Alerts that the server itself finds firing.",
            std::ranges::count(picture.alerts, &rule, &Alert::rule), {{"alert", rule.name}});
  }
  for (const auto& [id, name] : names) {
    const auto table = survey.tables.find(id);
    AddState(out, table == survey.tables.end() ? TableState() : table->second, {{"table", name}});
  }
  for (const metrics::TableCounts& table : picture.tables) {
    if (!names.contains(table.table_id)) continue;
    const Labels labels = {{"table", names.at(table.table_id)}};
    AddCounts(out, "lakegate_table_", table.counts, labels);
    out.Add("lakegate_table_commit_queue", "Commits waiting or under way.", table.queued, labels);
    out.Add("lakegate_table_snapshots_cut_short",
            "1 if the cap took a snapshot under the minimum age in the last 10 minutes.",
            IsRecent(table.cut_short_ms, picture.time_ms), labels);
    out.Add("lakegate_table_misfitting",
            "1 if over a tenth of the input was refused, rescued or dead-lettered in the last 10 "
            "minutes.",
            IsRecent(table.misfitting_ms, picture.time_ms), labels);
    out.Add("lakegate_table_mostly_refused",
            "1 if most of engines' recent commits were refused, the last within 10 minutes.",
            IsRecent(table.mostly_refused_ms, picture.time_ms), labels);
    out.Add("lakegate_table_stale_loads",
            "1 if publishing failed for an engine's load in the last 10 minutes.",
            IsRecent(table.stale_load_ms, picture.time_ms), labels);
  }
  return out.Text();
}

}  // namespace lakegate::server
