#include "base/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <unordered_map>

#include "base/clock.h"
#include "base/log_context.h"
#include "base/metrics_publishing.h"
#include "base/metrics_report.h"
#include "base/text.h"
#include "base/units.h"

namespace lakegate::metrics {
namespace {

constexpr size_t kMaxNameBytes = 120;
constexpr size_t kMaxReasonBytes = 1000;
// One mistaken upload is no pattern.
constexpr int64_t kMinBodiesToJudge = 5;
constexpr int64_t kMisfitWindowMs = 10 * kMinuteMs;
constexpr double kMuchMisfit = 0.1;
constexpr int64_t kMinRefusalsToJudge = 3;
constexpr int64_t kCommitHalfLifeMs = 5 * kMinuteMs;

const prometheus::Histogram::BucketBoundaries& Bounds() {
  static const std::vector<double> bounds(kBucketSeconds.begin(), kBucketSeconds.end());
  return bounds;
}

double SecondsSince(Instant started) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
}

Latencies LatenciesOf(const prometheus::Histogram& histogram) {
  const auto buckets = histogram.Collect().histogram.bucket;
  Latencies latencies{};
  for (size_t i = 0; i < latencies.size(); ++i)
    latencies[i] = buckets[i].cumulative_count - (i == 0 ? 0 : buckets[i - 1].cumulative_count);
  return latencies;
}

struct Table {
  TableCounts totals;
  std::vector<Writer> writers;  // With their texts as they were sent.
  std::deque<Conflict> conflicts;
  // The bodies since `window_ms`, and the sum of the shares of their rows that did not fit.
  int64_t window_ms = 0;
  int64_t bodies = 0;
  double misfit_shares = 0;
  // Engines' recent commits. The counts were last halved at `halved_ms`.
  int64_t halved_ms = 0;
  int64_t landed = 0;
  int64_t refused = 0;

  // Old commits fade, so that neither a good nor a bad past hides how commits fare now.
  void NoteOutcome(bool is_refused) {
    const int64_t halvings =
        std::min<int64_t>((totals.last_ms - halved_ms) / kCommitHalfLifeMs, 62);
    if (halvings > 0) {
      landed >>= halvings;
      refused >>= halvings;
      halved_ms = totals.last_ms;
    }
    ++(is_refused ? refused : landed);
    const bool is_most = refused >= kMinRefusalsToJudge && refused > landed;
    totals.mostly_refused_ms = is_most ? totals.last_ms : 0;
  }

  void NoteMisfits(double share) {
    if (totals.last_ms - window_ms > kMisfitWindowMs)
      std::tie(window_ms, bodies, misfit_shares) = std::tuple(totals.last_ms, 0, 0);
    misfit_shares += share;
    ++bodies;
    if (bodies >= kMinBodiesToJudge && misfit_shares > kMuchMisfit * static_cast<double>(bodies))
      totals.misfitting_ms = totals.last_ms;
  }

  Writer& WriterOf(std::string_view kind, std::string_view name, std::string_view principal) {
    name = name.substr(0, kMaxNameBytes);
    auto writer = std::ranges::find_if(writers, [&](const Writer& w) {
      return w.name == name && w.kind == kind && w.principal == principal;
    });
    if (writer == writers.end()) {
      writer = writers.size() < kMaxWriters
                   ? writers.emplace(writers.end())
                   : std::ranges::min_element(writers, {}, &Writer::last_ms);
      writer->kind = kind;
      writer->name = name;
      writer->principal = principal;
      writer->counts = {};
    }
    writer->last_ms = totals.last_ms;
    return *writer;
  }
};

struct Route {
  prometheus::Histogram* seconds = nullptr;
  std::map<int, prometheus::Counter*> replies;
};

struct Store {
  prometheus::Family<prometheus::Histogram>& Histograms(const char* name, const char* help) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
  }

  // Requires the mutex.
  Table& Touch(int64_t table_id) {
    const int64_t now_ms = SystemClock().NowMs();
    auto found = tables.find(table_id);
    if (found == tables.end()) {
      if (tables.size() >= kMaxTables) {
        tables.erase(std::ranges::min_element(tables, {}, [](const auto& item) {
          return std::pair(item.second.totals.queued > 0, item.second.totals.last_ms);
        }));
      }
      found = tables.emplace(table_id, Table{{.table_id = table_id, .first_ms = now_ms}}).first;
    }
    found->second.totals.last_ms = now_ms;
    return found->second;
  }

  prometheus::Registry registry;
  prometheus::Histogram& acknowledgements =
      Histograms("lakegate_ingest_ack_seconds", "Time until a body's rows are durable.")
          .Add({}, Bounds());
  prometheus::Histogram& commits =
      Histograms("lakegate_commit_seconds", "Time from joining a commit queue to the outcome.")
          .Add({}, Bounds());
  prometheus::Family<prometheus::Histogram>& request_seconds =
      Histograms("lakegate_http_request_seconds", "Time until a reply starts.");
  prometheus::Family<prometheus::Counter>& requests = prometheus::BuildCounter()
                                                          .Name("lakegate_http_requests_total")
                                                          .Help("HTTP requests answered.")
                                                          .Register(registry);
  std::mutex mutex;
  Counts counts;
  std::unordered_map<int64_t, Table> tables;
  std::map<std::string, Route, std::less<>> routes;
};

// Never destroyed, since threads may outlive main.
Store& TheStore() {
  static Store& store = *new Store;
  return store;
}

}  // namespace

void NoteRows(int64_t table_id, const Intake& intake, int64_t rows, int64_t dead_letters) {
  Store& store = TheStore();
  store.acknowledgements.Observe(SecondsSince(intake.started));
  const RequestScope::Fields& request = RequestScope::Current();
  const std::lock_guard lock(store.mutex);
  Table& table = store.Touch(table_id);
  Writer& writer = table.WriterOf(
      intake.source, intake.producer.empty() ? request.client : intake.producer, request.principal);
  for (Counts* counts : {&store.counts, &table.totals.counts, &writer.counts}) {
    counts->rows += rows;
    counts->bytes += intake.bytes;
    counts->dead_letters += dead_letters;
    counts->rescued_rows += intake.rescued_rows;
    counts->cut_times += intake.cut_times;
  }
  table.NoteMisfits(static_cast<double>(dead_letters + intake.rescued_rows) /
                    static_cast<double>(std::max<int64_t>(1, rows + dead_letters)));
}

void NoteRefusedBody(int64_t table_id) {
  Store& store = TheStore();
  const std::lock_guard lock(store.mutex);
  Table& table = store.Touch(table_id);
  ++store.counts.refused_bodies;
  ++table.totals.counts.refused_bodies;
  table.NoteMisfits(1);
}

QueuedCommit::QueuedCommit(int64_t table_id) : table_id_(table_id) {
  Store& store = TheStore();
  const std::lock_guard lock(store.mutex);
  ++store.Touch(table_id).totals.queued;
}

QueuedCommit::~QueuedCommit() {
  Store& store = TheStore();
  store.commits.Observe(SecondsSince(started_));
  const std::lock_guard lock(store.mutex);
  const auto table = store.tables.find(table_id_);
  if (table != store.tables.end() && table->second.totals.queued > 0) --table->second.totals.queued;
}

void NoteCommit(int64_t table_id, CommitOutcome outcome, std::string_view reason) {
  Store& store = TheStore();
  const RequestScope::Fields& request = RequestScope::Current();
  const std::lock_guard lock(store.mutex);
  Table& table = store.Touch(table_id);
  Writer& writer = table.WriterOf("engine", request.client, request.principal);
  for (Counts* counts : {&store.counts, &table.totals.counts, &writer.counts})
    ++counts->commits[std::to_underlying(outcome)];
  if (outcome != CommitOutcome::kFailed) table.NoteOutcome(outcome == CommitOutcome::kRefused);
  if (outcome != CommitOutcome::kRefused) return;
  table.conflicts.emplace_front(writer.last_ms, Printable(writer.name), request.principal,
                                request.id, Excerpt(reason, kMaxReasonBytes));
  if (table.conflicts.size() > kMaxConflicts) table.conflicts.pop_back();
}

void NoteSnapshotsCutShort(int64_t table_id) {
  Store& store = TheStore();
  const std::lock_guard lock(store.mutex);
  TableCounts& table = store.Touch(table_id).totals;
  table.cut_short_ms = table.last_ms;
}

void NoteStaleLoad(int64_t table_id) {
  Store& store = TheStore();
  const std::lock_guard lock(store.mutex);
  TableCounts& table = store.Touch(table_id).totals;
  table.stale_load_ms = table.last_ms;
}

void NotePublishing(int64_t table_id, std::string_view error) {
  Store& store = TheStore();
  const std::lock_guard lock(store.mutex);
  const auto found = store.tables.find(table_id);
  if (found == store.tables.end() && error.empty()) return;
  Table& table = found == store.tables.end() ? store.Touch(table_id) : found->second;
  table.totals.publish_error = Excerpt(error, kMaxReasonBytes);
}

void NoteRequest(std::string_view route, int status, Instant started) {
  Store& store = TheStore();
  const double seconds = SecondsSince(started);
  const std::lock_guard lock(store.mutex);
  auto found = store.routes.find(route);
  if (found == store.routes.end()) {
    const std::string label(route);
    found =
        store.routes.emplace(label, Route{&store.request_seconds.Add({{"route", label}}, Bounds())})
            .first;
  }
  prometheus::Counter*& replies = found->second.replies[status];
  if (replies == nullptr)
    replies = &store.requests.Add({{"route", found->first}, {"code", std::to_string(status)}});
  replies->Increment();
  found->second.seconds->Observe(seconds);
}

Totals ReadTotals() {
  Store& store = TheStore();
  const std::lock_guard lock(store.mutex);
  return {store.counts, LatenciesOf(store.acknowledgements), LatenciesOf(store.commits)};
}

std::vector<TableCounts> ReadTables() {
  Store& store = TheStore();
  std::vector<TableCounts> tables;
  const std::lock_guard lock(store.mutex);
  tables.reserve(store.tables.size());
  for (const auto& [id, table] : store.tables) tables.push_back(table.totals);
  return tables;
}

Activity ReadActivity(int64_t table_id) {
  Store& store = TheStore();
  std::unique_lock lock(store.mutex);
  const auto found = store.tables.find(table_id);
  if (found == store.tables.end()) return {{.table_id = table_id}};
  const Table& table = found->second;
  Activity activity{table.totals, table.writers, {table.conflicts.begin(), table.conflicts.end()}};
  lock.unlock();
  for (Writer& writer : activity.writers) writer.name = Printable(writer.name);
  std::ranges::sort(activity.writers, std::greater(), &Writer::last_ms);
  return activity;
}

void ForgetTable(int64_t table_id) {
  Store& store = TheStore();
  const std::lock_guard lock(store.mutex);
  store.tables.erase(table_id);
}

std::vector<prometheus::MetricFamily> CollectTimings() { return TheStore().registry.Collect(); }

}  // namespace lakegate::metrics
