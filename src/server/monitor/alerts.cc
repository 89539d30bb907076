#include "server/monitor/alerts.h"

#include "base/text.h"
#include "base/units.h"

namespace lakegate::server {
namespace {

constexpr int64_t kWindowMs = 2 * kMinuteMs;
constexpr int64_t kRecentMs = 10 * kMinuteMs;

// In the order of kRules.
enum RuleId {
  kStateUnreachable,
  kSetAside,
  kHeld,
  kStaleLoads,
  kStale,
  kSourceFailing,
  kReplicaFailing,
  kLogHeld,
  kSlowAcknowledgements,
  kSlowCommits,
  kQueueLong,
  kMaintenanceFailing,
  kKafkaLag,
  kThrottled,
  kMirrorStuck,
  kCutShort,
  kMisfitting,
  kMostlyRefused,
};

constexpr AlertRule kRules[] = {
    {"LakegateStateUnreachable", true, 0, kMinuteMs, "The state database cannot be read",
     "The log has the database's error. Restore the connection, or free its disk. Until then "
     "requests are refused, and nothing that was acknowledged is lost."},
    {"LakegateBatchesSetAside", true, 0, 0, "Acknowledged rows are set aside",
     "The rows are kept. Remove the cause that `lakegate describe TABLE` gives, then run "
     "`lakegate replay TABLE`."},
    {"LakegateStateBehindStorage", true, 0, 0, "Storage has commits that the state has lost",
     "The state was probably restored from a backup. None of the table's files is deleted until "
     "you run `lakegate reconcile`."},
    {"LakegateStaleLoads", true, 0, 0, "Engines have read a table without acknowledged rows",
     "The rows are kept. Look in the log for \"cannot publish\", fix the fault that it names, such "
     "as a full disk, and run those engines' queries again."},
    {"LakegateTableStale", true, 120, kMinuteMs, "A table is stale",
     "Look in the log for \"cannot publish\", and fix the fault that it names. Without one, rows "
     "arrive faster than they are published: slow the producers, or give the server more cores."},
    {"LakegateKafkaSourceFailing", true, 0, 2 * kMinuteMs, "A Kafka source is not reading",
     "Fix the error that `lakegate sources show NAME` gives. A source that has stopped then needs "
     "`lakegate sources resume NAME`."},
    {"LakegateReplicaFailing", true, 0, 2 * kMinuteMs, "A replica does not follow its database",
     "Fix the error that `lakegate sources show NAME` gives. It names the remedy."},
    {"LakegateSlotHoldsLog", true, 4e9, 10 * kMinuteMs, "A replication slot holds much of the log",
     "Resume the source, or mend it. If it is no longer needed, remove it before the log fills the "
     "database's disk."},
    {"LakegateSlowAcknowledgements", false, 0.5, 5 * kMinuteMs, "Acknowledgements are slow",
     "Check the latency of storage and of the state database, then the server's processor. If "
     "producers get 429, raise --memory-limit or add a node."},
    {"LakegateSlowCommits", false, 0.5, 5 * kMinuteMs, "Commits are slow",
     "Check the latency of storage and of the state database. A table with many snapshots writes "
     "a large metadata.json in each commit: unset its lakegate.snapshots.* rules."},
    {"LakegateCommitQueueLong", false, 50, 2 * kMinuteMs, "A commit queue is long",
     "Find the busiest writers in the table's activity. Have them commit less often, or send "
     "their rows to the gateway, which makes one commit for all."},
    {"LakegateMaintenanceFailing", false, 2, 0, "Maintenance keeps failing",
     "`lakegate describe TABLE` gives the error, and `lakegate verify TABLE` finds missing or "
     "damaged files. Fix that, then run `lakegate maintain TABLE TASK`."},
    {"LakegateKafkaLag", false, 100'000, 10 * kMinuteMs, "A Kafka source lags",
     "Resume the source if it is paused. Otherwise raise its `consumers` or add a node, before "
     "the topic's retention deletes unread records."},
    {"LakegateStorageThrottled", false, 0.1, 5 * kMinuteMs, "Storage is throttling",
     "The server is slowing down by itself. Set write.object-storage.enabled=true on the busiest "
     "tables to spread their files over prefixes, or have the store's limit raised."},
    {"LakegateMirrorStuck", false, 600, kMinuteMs, "A mirror is stuck",
     "`lakegate describe TABLE` says what blocks it. Fix that, or take the format out of "
     "lakegate.mirrors. If it gives no reason, check storage and restart the table's committer. "
     "Until then its readers see old rows, and its files are not deleted."},
    {"LakegateSnapshotsCutShort", false, 0, 0, "Snapshots retire that readers may need",
     "A long MERGE or a paused stream may lose its snapshot. Raise the table's "
     "lakegate.snapshots.max if it is set, or give the stream a consumer."},
    {"LakegateRowsDoNotFit", false, 0, 0, "Much of a table's input does not fit it",
     "`lakegate describe TABLE` has the counts. Look at `lakegate dead-letters TABLE`, at the "
     "column _rescued and at the senders' errors, then mend the senders or run `lakegate maintain "
     "TABLE retype`."},
    {"LakegateCommitsRefused", false, 0, 0, "Most engine commits are refused",
     "The table's activity has the reasons and the writers. Let fewer of them change the same "
     "rows at once, or send their rows to the gateway."},
};
static_assert(std::size(kRules) == kMostlyRefused + 1);

// Gathers what is above its threshold now.
struct Findings {
  void Check(RuleId id, double value, Alert about, const std::function<std::string()>& cause) {
    if (value <= kRules[id].threshold) return;
    about.rule = &kRules[id];
    about.cause = cause();
    alerts.push_back(std::move(about));
  }

  std::vector<Alert> alerts;
};

std::string Roughly(int64_t duration_ms) {
  const int64_t unit_ms = duration_ms < 3 * kHourMs ? kMinuteMs : kHourMs;
  return FormatDuration(duration_ms / unit_ms * unit_ms);
}

void CheckNode(const Readings& readings, Findings& found) {
  found.Check(kStateUnreachable, readings.survey.failed, {},
              [] { return "This node's last look at the state database failed"; });
  const Interval window = readings.history.Last(kWindowMs);
  for (const auto& [id, of] : {std::pair(kSlowAcknowledgements, &metrics::Totals::acknowledgements),
                               std::pair(kSlowCommits, &metrics::Totals::commits)}) {
    const double seconds = window.P99Seconds(of).value_or(0);
    found.Check(id, seconds, {}, [&] {
      return fmt::format("On this node their p99 is {:.0f} ms over the last {}", 1000 * seconds,
                         FormatDuration(kWindowMs));
    });
  }
  found.Check(kThrottled, window.ThrottlesPerSecond(), {}, [&] {
    return fmt::format("Storage tells {:.1f} of this node's requests a second to slow down",
                       window.ThrottlesPerSecond());
  });
}

// A sentence to follow a cause. It is empty unless publishing the table fails on this node.
std::string PublishErrorOf(const Readings& readings, int64_t id) {
  const auto table = std::ranges::find(readings.tables, id, &metrics::TableCounts::table_id);
  if (table == readings.tables.end() || table->publish_error.empty()) return "";
  return ". Publishing fails: " + table->publish_error;
}

void CheckTable(const Readings& readings, int64_t id, const TableState& table, Findings& found) {
  found.Check(kSetAside, table.set_aside.batches, {.table_id = id}, [&] {
    return fmt::format("Rows that could not be published ({}): {}", table.set_aside.rows,
                       table.set_aside.reason);
  });
  found.Check(kHeld, table.is_held, {.table_id = id},
              [] { return "The table's folder holds newer files than the state knows of"; });
  found.Check(kStale, table.overdue_ms / 1000.0, {.table_id = id}, [&] {
    return fmt::format("Acknowledged rows ({}) have waited up to {} to be published{}",
                       table.backlog_rows, Roughly(table.freshness_ms),
                       PublishErrorOf(readings, id));
  });
  for (const state::FailingTask& task : table.failing) {
    found.Check(kMaintenanceFailing, task.failures, {.table_id = id, .part = task.task}, [&] {
      return fmt::format("{} has failed {} times in a row: {}", task.task, task.failures,
                         task.last_error);
    });
  }
  for (const MirrorState& mirror : table.mirrors) {
    found.Check(kMirrorStuck, mirror.lag_ms / 1000.0, {.table_id = id, .part = mirror.format}, [&] {
      return fmt::format(
          "The {} mirror is {} behind: {}", mirror.format, Roughly(mirror.lag_ms),
          mirror.reason.empty() ? "it makes no progress, and gives no reason" : mirror.reason);
    });
  }
}

std::vector<Alert> FindAll(const Readings& readings, int64_t now_ms) {
  Findings found;
  CheckNode(readings, found);
  for (const auto& [id, table] : readings.survey.tables) CheckTable(readings, id, table, found);
  for (const metrics::TableCounts& table : readings.tables) {
    found.Check(kQueueLong, table.queued, {.table_id = table.table_id},
                [&] { return fmt::format("{} commits are in the table's queue", table.queued); });
    found.Check(
        kStaleLoads, IsRecent(table.stale_load_ms, now_ms), {.table_id = table.table_id}, [&] {
          return fmt::format("At {} its staged rows could not be published for an engine's load{}",
                             FormatTime(table.stale_load_ms),
                             PublishErrorOf(readings, table.table_id));
        });
    found.Check(
        kMisfitting, IsRecent(table.misfitting_ms, now_ms), {.table_id = table.table_id}, [&] {
          return fmt::format(
              "This node has refused {} bodies, rescued values of {} rows and kept {} dead letters",
              table.counts.refused_bodies, table.counts.rescued_rows, table.counts.dead_letters);
        });
    found.Check(kMostlyRefused, IsRecent(table.mostly_refused_ms, now_ms),
                {.table_id = table.table_id}, [&] {
                  return fmt::format(
                      "More of its recent commits were refused than landed, as of {}",
                      FormatTime(table.mostly_refused_ms));
                });
    found.Check(kCutShort, IsRecent(table.cut_short_ms, now_ms), {.table_id = table.table_id},
                [] { return "The table's list of snapshots is at its bound"; });
  }
  for (const SourceState& source : readings.sources) {
    found.Check(kLogHeld, source.held_log_bytes.value_or(0), {.source = source.name}, [&] {
      return fmt::format("The database keeps {} of its log", FormatSize(*source.held_log_bytes));
    });
    found.Check(source.is_database ? kReplicaFailing : kSourceFailing, !source.error.empty(),
                {.source = source.name}, [&] { return source.error; });
    found.Check(kKafkaLag, source.lag.value_or(0), {.source = source.name},
                [&] { return fmt::format("{} records are unread", *source.lag); });
  }
  return std::move(found.alerts);
}

// As one word of a shell's command. It has no backtick, since backticks delimit the command.
std::string ShellWord(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-';
  };
  if (std::ranges::all_of(text, is_plain)) return std::string(text);
  if (!text.contains('`')) return '\'' + Join(Split(text, '\''), R"('\'')") + '\'';
  std::string word = "$'";
  for (const char c : text) {
    if (c == '\\' || c == '\'') word += '\\';
    word += c == '`' ? R"(\140)" : std::string(1, c);
  }
  return word + '\'';
}

}  // namespace

std::span<const AlertRule> AlertRules() { return kRules; }

std::string ActionOf(const Alert& alert, std::string_view table) {
  const std::pair<std::string_view, std::string_view> names[] = {
      {"TABLE", table}, {"NAME", alert.source}, {"TASK", alert.part}};
  std::vector<std::string> words = Split(alert.rule->action, ' ');
  for (std::string& word : words) {
    for (const auto& [placeholder, name] : names) {
      if (!word.starts_with(placeholder) || name.empty()) continue;
      word.replace(0, placeholder.size(), ShellWord(name));
      break;
    }
  }
  return Join(words, " ");
}

bool IsRecent(int64_t event_ms, int64_t now_ms) {
  return event_ms != 0 && now_ms - event_ms < kRecentMs;
}

std::vector<Alert> AlertTracker::Evaluate(const Readings& readings) {
  const int64_t now_ms = readings.history.Last(0).last.time_ms;
  std::map<Key, int64_t> above;
  std::vector<Alert> firing;
  for (Alert& alert : FindAll(readings, now_ms)) {
    const Key key{alert.rule, alert.table_id, alert.source, alert.part};
    alert.since_ms = above[key] = above_since_ms_.try_emplace(key, now_ms).first->second;
    if (now_ms - alert.since_ms >= alert.rule->for_ms) firing.push_back(std::move(alert));
  }
  above_since_ms_ = std::move(above);
  std::ranges::stable_sort(firing, {}, &Alert::rule);
  return firing;
}

}  // namespace lakegate::server
