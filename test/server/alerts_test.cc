#include "server/monitor/alerts.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/units.h"

namespace lakegate::server {
namespace {

// A node whose clock the test moves.
struct Node {
  // Samples each second, and gives what fires at the end.
  std::vector<std::string> RunFor(int64_t duration_ms) {
    std::vector<Alert> alerts;
    for (int64_t left_ms = duration_ms; left_ms > 0; left_ms -= kSecondMs) {
      sample.time_ms += kSecondMs;
      each_second(*this);
      history.Add(sample);
      alerts = tracker.Evaluate({history, survey, {&table, 1}, {&source, 1}});
    }
    std::vector<std::string> names;
    names.reserve(alerts.size());
    for (const Alert& alert : alerts) names.emplace_back(alert.rule->name);
    return names;
  }

  std::function<void(Node&)> each_second = [](Node&) {};
  Sample sample{.time_ms = kDayMs};
  Survey survey;
  metrics::TableCounts table{.table_id = 1};
  SourceState source{.name = "clicks"};
  History history;
  AlertTracker tracker;
};

constexpr size_t kUpTo500Ms = 8;

// `past` is 0 at the rule's threshold, and 1 just beyond it.
const std::map<std::string, void (*)(Node&, int past)> kCauses = {
    {"LakegateStateUnreachable", [](Node& n, int past) { n.survey.failed = past == 1; }},
    {"LakegateBatchesSetAside",
     [](Node& n, int past) { n.survey.tables[1].set_aside.batches = past; }},
    {"LakegateStateBehindStorage", [](Node& n, int past) { n.survey.tables[1].is_held = past; }},
    {"LakegateStaleLoads",
     [](Node& n, int past) { n.table.stale_load_ms = n.sample.time_ms - 10 * kMinuteMs + past; }},
    {"LakegateTableStale",
     [](Node& n, int past) { n.survey.tables[1].overdue_ms = 2 * kMinuteMs + past; }},
    {"LakegateKafkaSourceFailing", [](Node& n, int past) { n.source.error.assign(past, 'x'); }},
    {"LakegateReplicaFailing",
     [](Node& n, int past) { n.source = {.error = std::string(past, 'x'), .is_database = true}; }},
    {"LakegateSlotHoldsLog",
     [](Node& n, int past) { n.source.held_log_bytes = 4'000'000'000 + past; }},
    {"LakegateSlowAcknowledgements",
     [](Node& n, int past) { ++n.sample.totals.acknowledgements[kUpTo500Ms + past]; }},
    {"LakegateSlowCommits",
     [](Node& n, int past) { ++n.sample.totals.commits[kUpTo500Ms + past]; }},
    {"LakegateCommitQueueLong", [](Node& n, int past) { n.table.queued = 50 + past; }},
    {"LakegateMaintenanceFailing",
     [](Node& n, int past) { n.survey.tables[1].failing = {{1, "compact", 2 + past}}; }},
    {"LakegateKafkaLag", [](Node& n, int past) { n.source.lag = 100'000 + past; }},
    {"LakegateStorageThrottled", [](Node& n, int past) { n.sample.throttles += past; }},
    {"LakegateMirrorStuck",
     [](Node& n, int past) { n.survey.tables[1].mirrors = {{"delta", 10 * kMinuteMs + past}}; }},
    {"LakegateRowsDoNotFit",
     [](Node& n, int past) { n.table.misfitting_ms = n.sample.time_ms - 10 * kMinuteMs + past; }},
    {"LakegateCommitsRefused",
     [](Node& n, int past) {
       n.table.mostly_refused_ms = n.sample.time_ms - 10 * kMinuteMs + past;
     }},
    {"LakegateSnapshotsCutShort",
     [](Node& n, int past) { n.table.cut_short_ms = n.sample.time_ms - 10 * kMinuteMs + past; }},
};

TEST(Alerts, EachFiresAloneOnceItsCauseHasLastedAndEndsWithIt) {
  for (const AlertRule& rule : AlertRules()) {
    SCOPED_TRACE(rule.name);
    const auto cause = kCauses.at(rule.name);
    int past = 0;
    Node node{[&](Node& n) { cause(n, past); }};
    EXPECT_THAT(node.RunFor(11 * kMinuteMs), testing::IsEmpty());
    // Twice, since a second spell has to last as long as the first.
    for (int spell = 0; spell < 2; ++spell) {
      past = 1;
      EXPECT_THAT(node.RunFor(rule.for_ms), testing::IsEmpty());
      EXPECT_THAT(node.RunFor(15 * kSecondMs), testing::ElementsAre(rule.name));
      past = 0;
      EXPECT_THAT(node.RunFor(2 * kMinuteMs), testing::IsEmpty());
    }
  }
}

TEST(Alerts, AStaleTableGivesTheErrorOfItsPublishing) {
  Node node;
  node.survey.tables[1].overdue_ms = kHourMs;
  node.table.publish_error = "the disk is full";
  node.RunFor(2 * kMinuteMs);
  const auto alerts = node.tracker.Evaluate({node.history, node.survey, {&node.table, 1}, {}});
  EXPECT_THAT(alerts.at(0).cause, testing::EndsWith("Publishing fails: the disk is full"));
}

TEST(Alerts, ARemedyHasTheAlertsNamesAsWordsOfAShell) {
  const AlertRule rule{.action = "Run `x TABLE TASK`, then `y NAME`."};
  const Alert alert{.rule = &rule, .source = "TASK", .part = "compact"};
  EXPECT_EQ(ActionOf(alert, "db.NAME"), "Run `x db.NAME compact`, then `y TASK`.");
  EXPECT_THAT(ActionOf(alert, "db.it's $a"), testing::HasSubstr(R"(x 'db.it'\''s $a' compact)"));
  EXPECT_THAT(ActionOf(alert, "db.`a.b`"), testing::HasSubstr(R"(x $'db.\140a.b\140' compact)"));
}

TEST(History, KeepsTenMinutesAndSurvivesAClockThatGoesBack) {
  Node node{[](Node& n) {
    n.sample.totals.counts.rows += 7;
    n.sample.totals.acknowledgements[0] += 98;
    n.sample.totals.acknowledgements[kUpTo500Ms] += 2;
  }};
  node.RunFor(20 * kMinuteMs);
  const Json json = node.history.ToJson(0);
  EXPECT_EQ(json["rows-per-second"], Json(std::vector(600, 7)));
  EXPECT_EQ(json["ack-p99-ms"][0], 375);
  EXPECT_TRUE(json["commit-p99-ms"][0].is_null());

  node.sample.time_ms -= kHourMs;
  node.RunFor(3 * kSecondMs);
  EXPECT_EQ(node.history.ToJson(0)["rows-per-second"], Json(std::vector(2, 7)));
}

}  // namespace
}  // namespace lakegate::server
