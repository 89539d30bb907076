#include "server/monitor/monitor.h"

#include "base/guarded.h"
#include "base/log.h"
#include "server/lake.h"
#include "server/monitor/peer_figures.h"
#include "server/monitor/picture.h"
#include "server/monitor/troubles.h"
#include "state/table_names.h"

namespace lakegate::server {
namespace {

constexpr int64_t kSourcesIntervalMs = 10 * kSecondMs;
// A survey that hangs is as bad as one that fails.
constexpr int64_t kMaxSurveyAgeMs = kMinuteMs;
constexpr size_t kRateSamples = 10;
// Beyond these, an overview has only the tables that are active or in trouble.
constexpr int64_t kMaxIdleTables = 1000;
// Of each kind: those with an alert, and those whose source is in trouble.
constexpr size_t kMaxTroubledTables = 1000;

struct Names {
  std::map<int64_t, catalog::TableName> found;
  std::vector<int64_t> dropped;
  bool has_all = false;
};

struct Wanted {
  std::vector<int64_t> ids;
  std::vector<state::NamedTable> names;
  // How many more to take, if there are any.
  int64_t others = 0;
};

Result<Names> ReadNames(state::Sql& sql, const Wanted& wanted) {
  Names names;
  const auto add = [&](const std::vector<state::NamedTable>& tables) {
    for (const state::NamedTable& table : tables)
      names.found[table.id] = {catalog::FromStored(table.space), table.name};
  };
  const auto missing = [&] {
    std::vector<int64_t> ids = wanted.ids;
    std::erase_if(ids, [&](int64_t id) { return names.found.contains(id); });
    return ids;
  };
  add(LG_TRY(ListTableNames(sql, "%", {}, wanted.others)));
  names.has_all = std::ssize(names.found) < wanted.others;
  if (!names.has_all) {
    add(LG_TRY(FindTableIds(sql, wanted.names)));
    add(LG_TRY(FindTableNames(sql, missing())));
  }
  names.dropped = missing();
  return names;
}

// The tables that are active or in trouble, and some idle ones.
Wanted WantedInOverview(const Picture& picture) {
  std::set<int64_t> ids;
  for (const Alert& alert : picture.alerts) {
    if (alert.table_id != 0 && ids.size() < kMaxTroubledTables) ids.insert(alert.table_id);
  }
  ids.insert_range(LabelledTables(picture));
  for (const metrics::TableCounts& table : picture.tables) ids.insert(table.table_id);
  Wanted wanted{.ids = {ids.begin(), ids.end()}, .others = kMaxIdleTables};
  for (const std::string_view text : Troubles(picture).NamedBySources()) {
    const Result<catalog::TableName> name = catalog::ParseTableName(text);
    if (name && wanted.names.size() < kMaxTroubledTables)
      wanted.names.push_back({.space = catalog::ToStored(name->space), .name = name->name});
  }
  return wanted;
}

}  // namespace

// Each job is a chore of its own, so that a database, a store or a broker that is down stops no
// other.
struct Monitor::Parts {
  void WatchTables() {
    Result<Survey> taken = Guarded([&] {
      return TakeSurvey(lake.env().database, intervals, *last_taken, lake.env().clock.NowMs());
    });
    const std::lock_guard lock(mutex);
    if (!taken && !survey->failed) LogWarning("cannot monitor tables: {}", taken.error().message);
    survey = std::make_shared<Survey>(std::move(taken).value_or(Survey{.failed = true}));
    if (!survey->failed) last_taken = survey;
    survey_expires = DeadlineIn(kMaxSurveyAgeMs);
  }

  void WatchIntervals() {
    std::unique_lock lock(mutex);
    const std::shared_ptr<const Survey> latest = survey;
    lock.unlock();
    intervals.Refresh(lake.committer(), *latest);
  }

  void WatchSources() {
    auto read = Guarded([&] { return list_sources().and_then(ReadSources); });
    const std::lock_guard lock(mutex);
    sources = std::move(read).value_or(std::vector<SourceState>());
  }

  void TakeSample() {
    const Picture now = Look();
    Sample sample{now.time_ms, now.totals};
    for (const auto& [store, counters] : now.storage)
      sample.throttles += counters.contains("throttles") ? counters.at("throttles") : 0;
    std::map<int64_t, int64_t> rows;
    for (const metrics::TableCounts& table : now.tables) {
      sample.commit_queue += table.queued;
      rows[table.table_id] = table.counts.rows;
    }
    if (!now.survey->failed) {
      sample.backlog_rows = now.survey->backlog_rows;
      sample.freshness_ms = now.survey->freshness_ms;
    }
    const std::lock_guard lock(mutex);
    if (HasPassed(survey_expires)) survey = std::make_shared<Survey>(Survey{.failed = true});
    history.Add(sample);
    alerts = tracker.Evaluate({history, *now.survey, now.tables, now.sources});
    recent_rows.emplace_back(now.time_ms, std::move(rows));
    if (recent_rows.size() > kRateSamples) recent_rows.pop_front();
  }

  Picture Look() {
    Picture picture{.time_ms = lake.env().clock.NowMs(),
                    .started_ms = started_ms,
                    .totals = metrics::ReadTotals(),
                    .tables = metrics::ReadTables(),
                    .storage = lake.env().store.counters()};
    const std::lock_guard lock(mutex);
    picture.survey = survey;
    picture.sources = sources;
    picture.alerts = alerts;
    if (recent_rows.empty()) return picture;
    const auto& [then_ms, rows] = recent_rows.front();
    for (const metrics::TableCounts& table : picture.tables) {
      const auto before = rows.find(table.table_id);
      const int64_t added = table.counts.rows - (before == rows.end() ? 0 : before->second);
      if (added > 0) {
        picture.rows_per_second[table.table_id] =
            1000.0 * added / std::max(picture.time_ms - then_ms, kSecondMs);
      }
    }
    return picture;
  }

  Picture LookAt(const Focus& focus) {
    Picture picture = Look();
    if (focus.table_id != 0) {
      metrics::Activity activity = metrics::ReadActivity(focus.table_id);
      picture.tables = {std::move(activity.table)};
      picture.writers = std::move(activity.writers);
      picture.conflicts = std::move(activity.conflicts);
    }
    const std::lock_guard lock(mutex);
    picture.history = history.ToJson(focus.since_ms);
    return picture;
  }

  // While the database is down the nodes cannot be listed, and the picture is this node's.
  Result<Picture> LookFor(const Viewer& viewer, const Focus& focus) {
    Picture picture = LookAt(focus);
    if (viewer.wants_cluster && !picture.survey->failed)
      LG_TRY(AddPeers(picture, focus, lake.env().cluster, lake.env().database));
    return picture;
  }

  // None while the database is down, when the node's own figures matter most.
  Names NamesOf(const Picture& picture, const Wanted& wanted) {
    if (picture.survey->failed) return {};
    Names names = lake.env()
                      .database.Read([&](state::Sql& sql) { return ReadNames(sql, wanted); })
                      .value_or(Names());
    std::ranges::for_each(names.dropped, metrics::ForgetTable);
    return names;
  }

  Lake& lake;
  const std::function<Result<Json>()> list_sources;
  const int64_t started_ms = lake.env().clock.NowMs();
  PublishIntervals intervals;
  // Only WatchTables uses it. It outlasts failed surveys, so they do not reset a hung mirror's lag.
  std::shared_ptr<const Survey> last_taken = std::make_shared<Survey>();

  std::mutex mutex;
  std::shared_ptr<const Survey> survey = std::make_shared<Survey>();
  Deadline survey_expires = DeadlineIn(kMaxSurveyAgeMs);
  std::vector<SourceState> sources;
  History history;
  AlertTracker tracker;
  std::vector<Alert> alerts;
  // Each table's rows at the last few samples' times.
  std::deque<std::pair<int64_t, std::map<int64_t, int64_t>>> recent_rows;
  std::list<Chore> chores;  // Last, so that they stop first.
};

Monitor::Monitor(Lake& lake, std::function<Result<Json>()> list_sources)
    : parts_(new Parts{lake, std::move(list_sources)}) {}

Monitor::~Monitor() = default;

void Monitor::Start() {
  Parts& parts = *parts_;
  const auto every = [&](int64_t interval_ms, void (Parts::*job)(), Chore::Pace pace) {
    parts.chores.emplace_back(
        parts.lake.scheduler(), "monitoring", interval_ms,
        [&parts, job] { return (parts.*job)(), Status(); }, pace);
  };
  every(History::kIntervalMs, &Parts::WatchTables, Chore::Pace::kThrifty);
  every(History::kIntervalMs, &Parts::WatchIntervals, Chore::Pace::kThrifty);
  every(kSourcesIntervalMs, &Parts::WatchSources, Chore::Pace::kThrifty);
  every(History::kIntervalMs, &Parts::TakeSample, Chore::Pace::kSteady);
}

std::string Monitor::Metrics() const {
  const Picture picture = parts_->Look();
  TableNames names;
  for (const auto& [id, name] : parts_->NamesOf(picture, {LabelledTables(picture)}).found)
    names[id] = ToString(name);
  return ToPrometheus(picture, names);
}

Result<Json> Monitor::Overview(int64_t since_ms, const Viewer& viewer) const {
  const bool sees_all = viewer.may_read({});
  // The history covers all tables together.
  const Picture picture =
      LG_TRY(parts_->LookFor(viewer, {.since_ms = sees_all ? since_ms : INT64_MAX}));
  const Names all = parts_->NamesOf(picture, WantedInOverview(picture));
  TableNames names;
  for (const auto& [id, name] : all.found) {
    if (viewer.may_read(name)) names[id] = ToString(name);
  }
  Json json = OverviewOf(picture, names, sees_all);
  if (!all.has_all) json["tables-truncated"] = true;
  json["table-count"] = all.has_all ? Json(names.size()) : Json();
  json["state-readable"] = !picture.survey->failed;
  return json;
}

Result<Json> Monitor::Tables(const TableSearch& search, const Viewer& viewer) const {
  const Picture picture = LG_TRY(parts_->LookFor(viewer, {}));
  const TablePage page =
      LG_TRY(SearchTables(parts_->lake.env().database, search, Troubles(picture), viewer.may_read));
  Json json = ListingOf(picture, page.tables, viewer.may_read({}));
  json["count"] = page.count;
  json["skipped"] = page.skipped;
  json["next"] = page.next.empty() ? Json() : Json(page.next);
  return json;
}

Result<Json> Monitor::Activity(const catalog::TableName& name, const Viewer& viewer) const {
  // Not loaded, so that it also answers for a table whose files are in trouble.
  const state::Entry entry = LG_TRY(parts_->lake.env().database.Read(
      [&](state::Sql& sql) { return Find(sql, name, catalog::Kind::kTable); }));
  const Picture picture = LG_TRY(parts_->LookFor(viewer, {.table_id = entry.id}));
  return ActivityOf(picture, entry.id, ToString(name), viewer.may_read({}));
}

Result<Json> Monitor::Figures(const Json& question) const {
  return FiguresOf(parts_->LookAt(LG_TRY(ParseFocus(question, parts_->lake.env().clock.NowMs()))));
}

}  // namespace lakegate::server
