#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "server/monitor/history.h"
#include "server/monitor/survey.h"

namespace lakegate::server {

// Fires once a value has stayed above the threshold for `for_ms`. deploy/monitoring/alerts.yml has
// the same rules for Prometheus, and a test compares them.
struct AlertRule {
  const char* name;
  bool is_critical;
  double threshold;
  int64_t for_ms;
  const char* title;
  const char* action;
};

std::span<const AlertRule> AlertRules();

// Whether an event, such as a stale load, still raises its alert. An `event_ms` of 0 means never.
bool IsRecent(int64_t event_ms, int64_t now_ms);

struct Alert {
  const AlertRule* rule = nullptr;
  // It is about this table, or this source, or else the node.
  int64_t table_id = 0;
  std::string source;
  // Tells apart a table's alerts of one rule: a task, or a mirror's format.
  std::string part;
  std::string cause;
  int64_t since_ms = 0;
  // In a picture of several nodes, the URL of the node that raises it, unless others do too.
  std::string node;
};

// The rule's remedy, with the alert's own names in its commands.
std::string ActionOf(const Alert& alert, std::string_view table);

struct Readings {
  // Has a sample, and the last one gives the time.
  const History& history;
  const Survey& survey;
  std::span<const metrics::TableCounts> tables;
  std::span<const SourceState> sources;
};

class AlertTracker {
 public:
  // Gives those that fire, the critical ones first.
  std::vector<Alert> Evaluate(const Readings& readings);

 private:
  using Key = std::tuple<const AlertRule*, int64_t, std::string, std::string>;

  std::map<Key, int64_t> above_since_ms_;
};

}  // namespace lakegate::server
