#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace prometheus {
struct MetricFamily;
}

// Reads what metrics.h has counted. Thread-safe.
namespace lakegate::metrics {

// The table, writer or conflict that has been idle longest makes room for a new one.
inline constexpr size_t kMaxTables = 1000;
inline constexpr size_t kMaxWriters = 32;
inline constexpr size_t kMaxConflicts = 20;

// The buckets' upper bounds. The alerts' threshold is one of these bounds, so the alerts are exact.
inline constexpr std::array kBucketSeconds = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                              0.25,  0.5,    1.0,   2.5,  5.0,   10.0, 30.0};

// The number of durations in each bucket. The last element counts durations above every bound.
using Latencies = std::array<int64_t, kBucketSeconds.size() + 1>;

// In the order of CommitOutcome.
inline constexpr std::array kCommitOutcomes = {"direct", "rebased", "refused", "failed"};

struct Counts {
  int64_t rows = 0;
  int64_t bytes = 0;
  int64_t dead_letters = 0;
  int64_t rescued_rows = 0;
  int64_t cut_times = 0;
  int64_t refused_bodies = 0;
  std::array<int64_t, kCommitOutcomes.size()> commits{};
};

struct Totals {
  Counts counts;
  Latencies acknowledgements{};
  Latencies commits{};
};

struct TableCounts {
  int64_t table_id = 0;
  Counts counts;
  int64_t queued = 0;
  int64_t first_ms = 0;
  int64_t last_ms = 0;
  // The time at which each of these events last happened, or 0.
  int64_t cut_short_ms = 0;
  int64_t stale_load_ms = 0;
  // A table is misfitting while a large share of the rows in its latest bodies do not fit it.
  int64_t misfitting_ms = 0;
  // See NoteOutcome in metrics.cc.
  int64_t mostly_refused_ms = 0;
  // Empty unless the last try to publish the table's staged rows failed.
  std::string publish_error;
};

struct Writer {
  // "engine", or the gateway's source.
  std::string kind;
  // The producer's id, or else the client's own description. Printable.
  std::string name;
  std::string principal;
  Counts counts;
  int64_t last_ms = 0;
};

struct Conflict {
  int64_t time_ms = 0;
  std::string writer;
  std::string principal;
  std::string request_id;
  std::string reason;
};

struct Activity {
  TableCounts table;
  // Both lists have the latest first.
  std::vector<Writer> writers;
  std::vector<Conflict> conflicts;
};

Totals ReadTotals();
std::vector<TableCounts> ReadTables();
Activity ReadActivity(int64_t table_id);
void ForgetTable(int64_t table_id);

// The histograms, and the counts of HTTP requests.
std::vector<prometheus::MetricFamily> CollectTimings();

}  // namespace lakegate::metrics
