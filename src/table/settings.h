#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/result.h"
#include "base/units.h"

namespace lakegate::table {

inline constexpr std::string_view kRebaseProperty = "lakegate.commit.rebase";
inline constexpr std::string_view kMaintenanceProperty = "lakegate.maintenance";

// Set from the commit of an erasure or a retype until the table's history has been rewritten too.
// Its value begins with the name of the task.
inline constexpr std::string_view kRewritingProperty = "lakegate.rewriting";
inline constexpr int64_t kDefaultHistoryMs = 7 * kDayMs;
inline constexpr int64_t kMaxTurnMs = 30 * kSecondMs;

// Each mode rebases all that the one before it does.
enum class RebaseMode { kOff, kSafe, kAppends, kSnapshotIsolation };

// A table's properties, parsed. docs/reference explains them.
struct Settings {
  RebaseMode rebase = RebaseMode::kSafe;
  std::vector<std::string> ignored_summary_keys;
  bool serializable_merges = false;
  int64_t turn_ms = 2 * kSecondMs;

  int64_t publish_interval_ms = 60 * kSecondMs;
  int64_t max_staleness_ms = 5 * kSecondMs;
  bool strict_schema = false;
  // The lakegate.ingest.* properties, without that prefix.
  StringMap ingest_options;
  int64_t retype_below_bytes = 64 * kMiB;

  bool automatic_maintenance = true;
  bool gc_enabled = true;
  int64_t snapshots_target = 100;
  int64_t snapshots_max = 1000;
  std::optional<int64_t> snapshots_min_age_ms;
  std::optional<int64_t> max_snapshot_age_ms;
  std::optional<int64_t> max_ref_age_ms;
  int64_t min_snapshots_to_keep = 1;
  int64_t delete_after_ms = kHourMs;
  int64_t metadata_versions_max = 100;
  std::optional<bool> delete_metadata_after_commit;
  std::optional<int64_t> history_retain_ms;
  // Whether someone has set a rule for the list of snapshots.
  bool has_snapshot_rules = false;
  bool is_rewriting = false;

  int64_t target_file_bytes = 512 * kMiB;
  int64_t compaction_min_files = 10;
  int64_t compaction_min_age_ms = kMinuteMs;
  int64_t compaction_quiet_period_ms = kHourMs;
  std::string z_order;
  std::optional<int64_t> partitions_max_age_ms;
  std::optional<int64_t> partitions_max_count;
  std::optional<int64_t> partitions_max_bytes;

  // Whether snapshots retire and dead files go without anyone asking.
  bool cleans_up() const { return automatic_maintenance && gc_enabled; }
  // How long a snapshot beyond the target number stays in the list.
  int64_t min_snapshot_age_ms() const {
    return snapshots_min_age_ms.value_or(max_snapshot_age_ms.value_or(kHourMs));
  }
  // How far back the server's history reaches. Rules that shorten the list end the history with it,
  // unless lakegate.history.retain says otherwise.
  int64_t history_ms() const;
  // How long a dropped table can be brought back.
  int64_t undrop_ms() const { return history_retain_ms.value_or(kDefaultHistoryMs); }
  // Whether the server chooses which snapshots engines see, and folds the others.
  bool folds() const { return cleans_up() && !has_snapshot_rules && history_ms() > 0; }
};

// A value that does not parse, as a registered table may have, leaves its default.
Settings SettingsOf(const StringMap& properties);

// Refuses a new or changed value that does not parse, and an unknown "lakegate." property.
Status CheckProperties(const StringMap& before, const StringMap& after);

}  // namespace lakegate::table
