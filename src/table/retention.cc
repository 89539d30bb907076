#include "table/retention.h"

#include "base/log.h"
#include "iceberg/table_editor.h"
#include "state/consumers.h"
#include "table/history/fold_plan.h"
#include "table/schemas.h"
#include "table/snapshot_builder.h"
#include "table/summary.h"

namespace lakegate::table {
namespace {

using iceberg::SnapshotPtr;
using iceberg::TableMetadata;

// Stand-ins keep the small files that they name, and the collector holds a hash of each.
constexpr int64_t kMaxFoldedFiles = 1'000'000;
// How long a write-audit-publish snapshot waits to be published.
constexpr int64_t kUnpublishedLifetimeMs = 7 * kDayMs;
constexpr int64_t kMarkerLifetimeMs = 30 * kDayMs;
constexpr int64_t kMaxCarriers = 200;

std::set<int64_t> HeldByRefs(const TableMetadata& table, const Settings& settings, int64_t now_ms,
                             std::vector<std::string>& expired_refs) {
  std::set<int64_t> held;
  for (const auto& [name, ref] : table.refs) {
    const std::optional<int64_t> max_age_ms =
        ref.max_ref_age_ms ? ref.max_ref_age_ms : settings.max_ref_age_ms;
    if (name != iceberg::kMainBranch && max_age_ms &&
        now_ms - table.FindSnapshot(ref.snapshot_id)->timestamp_ms > *max_age_ms) {
      expired_refs.push_back(name);
      continue;
    }
    held.insert(ref.snapshot_id);
    int64_t count =
        ref.min_snapshots_to_keep ? *ref.min_snapshots_to_keep : settings.min_snapshots_to_keep;
    if (!ref.is_branch || (count <= 1 && !ref.max_snapshot_age_ms)) continue;
    for (const SnapshotPtr& snapshot : table.Ancestry(ref.snapshot_id)) {
      const bool young = now_ms - snapshot->timestamp_ms <= ref.max_snapshot_age_ms.value_or(-1);
      if (count-- <= 0 && !young) break;
      held.insert(snapshot->id);
    }
  }
  return held;
}

int64_t MaxSnapshotAgeMs(const Settings& settings) {
  if (settings.folds()) return settings.history_retain_ms.value_or(INT64_MAX);
  // A table that is to have no history keeps only its head, unless it has rules for its list.
  const bool keeps_none = !settings.has_snapshot_rules && settings.history_ms() == 0;
  return settings.max_snapshot_age_ms.value_or(keeps_none ? -1 : INT64_MAX);
}

bool AwaitsPublishing(const TableMetadata& table, const iceberg::Snapshot& snapshot,
                      int64_t now_ms) {
  if (!snapshot.summary.contains("wap.id") ||
      now_ms - snapshot.timestamp_ms > kUnpublishedLifetimeMs) {
    return false;
  }
  return std::ranges::none_of(table.snapshots, [&](const SnapshotPtr& other) {
    return other->parent_id == snapshot.id || other->Count("source-snapshot-id") == snapshot.id;
  });
}

// The snapshots that are on no branch, although main may have their files. When Java expires such a
// snapshot it takes it for one that was rolled back, and deletes all that the snapshot added.
std::set<int64_t> MisleadingSnapshots(const TableMetadata& table) {
  const SnapshotPtr head = table.current_snapshot();
  if (head == nullptr) return {};
  const std::vector<SnapshotPtr> line = table.Ancestry(head->id);
  if (line.size() == table.snapshots.size()) return {};
  std::set<int64_t> misleading;
  for (const SnapshotPtr& snapshot : table.snapshots) {
    const bool precedes_main =
        line.back()->parent_id && snapshot->timestamp_ms < line.back()->timestamp_ms;
    if (precedes_main || IsStandIn(*snapshot) || snapshot->summary.contains(kRecalledKey))
      misleading.insert(snapshot->id);
  }
  for (const iceberg::SnapshotRef& ref : std::views::values(table.refs)) {
    if (!ref.is_branch) continue;
    for (const SnapshotPtr& snapshot : table.Ancestry(ref.snapshot_id))
      misleading.erase(snapshot->id);
  }
  return misleading;
}

Result<std::set<int64_t>> HeldByConsumers(state::Sql& sql, int64_t table_id, int64_t now_ms) {
  std::set<int64_t> held;
  for (const state::Consumer& consumer : LG_TRY(ListConsumers(sql, table_id))) {
    if (consumer.expires_ms > now_ms) held.insert(consumer.snapshot_id);
  }
  return held;
}

// Writers walk back from the head and stop at the first gap, so a marker is lost with any snapshot
// between it and the head.
Status CarryMarkers(Draft& draft, const std::string& branch, const std::set<int64_t>& retiring) {
  std::set<std::string> seen;
  bool past_gap = false;
  int64_t carriers = 0;
  for (const SnapshotPtr& snapshot :
       draft.table().Ancestry(draft.table().refs[branch].snapshot_id)) {
    past_gap = past_gap || retiring.contains(snapshot->id);
    if (!past_gap && IsCarrier(*snapshot)) ++carriers;
    const int64_t written_ms = snapshot->Count(kCarriedSinceKey).value_or(snapshot->timestamp_ms);
    for (Marker& marker : MarkersOf(snapshot->summary)) {
      if (!seen.insert(marker.writer).second || !past_gap) continue;
      if (draft.now_ms() - written_ms > kMarkerLifetimeMs || ++carriers > kMaxCarriers) {
        LogWarning("{} forgets the progress of {}, last seen at {}", draft.table().location,
                   marker.writer, FormatTime(written_ms));
        continue;
      }
      marker.keys.emplace(kCarriedSinceKey, std::to_string(written_ms));
      LG_TRY(AddSnapshot(draft, {.summary = std::move(marker.keys), .branch = branch}));
    }
  }
  return {};
}

bool MayLoseMarkers(const TableMetadata& table, const std::set<int64_t>& retiring) {
  size_t left = retiring.size();
  for (const SnapshotPtr& snapshot : table.snapshots) {
    if (!MarkersOf(snapshot->summary).empty()) return true;
    if (retiring.contains(snapshot->id) && --left == 0) break;
  }
  return false;
}

// Which refs and snapshots leave the list now. It is trimmed from its old end, and stops at the
// first of `keep_from`, and within its bounds also at the first of `positions`. A snapshot that a
// ref holds is stepped over, and is not counted.
Retirement PlanRetirement(const TableMetadata& table, const Settings& settings, int64_t now_ms,
                          const std::set<int64_t>& keep_from, const std::set<int64_t>& positions) {
  Retirement plan;
  const std::set<int64_t> held = HeldByRefs(table, settings, now_ms, plan.refs);
  const auto retire = [&](const iceberg::Snapshot& snapshot) {
    return !held.contains(snapshot.id) && !AwaitsPublishing(table, snapshot, now_ms) &&
           plan.snapshot_ids.insert(snapshot.id).second;
  };
  const int64_t min_age_ms = settings.min_snapshot_age_ms();
  const int64_t max_age_ms = MaxSnapshotAgeMs(settings);
  int64_t count = 0;
  int64_t folded_files = 0;
  // An old stand-in serves only a reader whose position comes before it.
  int64_t needless_until_ms = INT64_MIN;
  for (const SnapshotPtr& snapshot : table.snapshots) {
    // Counting carriers would let many idle writers push out all real history.
    if (!IsCarrier(*snapshot)) ++count;
    if (!IsStandIn(*snapshot)) continue;
    folded_files += FilesChangedBy(*snapshot);
    if (now_ms - snapshot->timestamp_ms >= min_age_ms) needless_until_ms = snapshot->timestamp_ms;
  }
  for (const SnapshotPtr& snapshot : table.snapshots) {
    const int64_t age_ms = now_ms - snapshot->timestamp_ms;
    const bool is_position = positions.contains(snapshot->id);
    const bool aged = (count > settings.snapshots_target && age_ms >= min_age_ms) ||
                      snapshot->timestamp_ms <= needless_until_ms;
    const bool is_due = (aged && !is_position) || age_ms > max_age_ms ||
                        (is_position && age_ms > settings.history_ms());
    const bool is_excess = count > settings.snapshots_max || folded_files > kMaxFoldedFiles;
    if (keep_from.contains(snapshot->id) || (!is_due && !is_excess)) break;
    if (!IsCarrier(*snapshot)) --count;
    if (IsStandIn(*snapshot)) folded_files -= FilesChangedBy(*snapshot);
    if (retire(*snapshot) && !is_due) plan.cut_short |= age_ms < min_age_ms || is_position;
  }
  if (settings.history_ms() == 0) return plan;
  for (const int64_t id : MisleadingSnapshots(table)) {
    if (!keep_from.contains(id)) retire(*table.FindSnapshot(id));
  }
  return plan;
}

}  // namespace

std::set<int64_t> HeldByRefs(const TableMetadata& table, const Settings& settings, int64_t now_ms) {
  std::vector<std::string> expired_refs;
  return HeldByRefs(table, settings, now_ms, expired_refs);
}

int64_t FirstRetirementMs(const TableMetadata& table, const Settings& settings) {
  const int64_t count = std::ssize(table.snapshots);
  if (count > settings.snapshots_max || table.refs.size() > table.refs.count(iceberg::kMainBranch))
    return 0;
  if (count <= 1) return INT64_MAX;
  int64_t age_ms = MaxSnapshotAgeMs(settings);
  if (count > settings.snapshots_target ||
      std::ranges::any_of(table.snapshots, [](const auto& s) { return IsStandIn(*s); })) {
    age_ms = std::min(age_ms, settings.min_snapshot_age_ms());
  }
  const int64_t oldest_ms = std::max<int64_t>(table.snapshots.front()->timestamp_ms, 0);
  return oldest_ms + std::min(age_ms, INT64_MAX - oldest_ms);
}

Result<Retirement> RetireSnapshots(Draft& draft, const Settings& settings) {
  TableMetadata& table = draft.table();
  const int64_t table_id = draft.base().id;
  const int64_t now_ms = draft.now_ms();
  std::set<int64_t> keep_from = draft.NewSnapshotIds();
  Retirement plan = PlanRetirement(table, settings, now_ms, keep_from, {});
  // The server's history serves the consumers of main, which then need not hold the list.
  std::set<int64_t> on_main;
  if (!plan.snapshot_ids.empty()) {
    Environment& env = draft.env();
    std::set<int64_t> positions;
    if (const SnapshotPtr head = table.current_snapshot(); head != nullptr && settings.folds()) {
      const std::vector<SnapshotPtr> line = table.Ancestry(head->id);
      on_main.insert_range(std::views::transform(line, &iceberg::Snapshot::id));
      positions = LG_TRY(env.readers->Of(env, table_id)).HeldIn(line);
    }
    std::ranges::set_difference(LG_TRY(env.database.Read([&](state::Sql& sql) {
                                  return HeldByConsumers(sql, table_id, now_ms);
                                })),
                                on_main, std::inserter(keep_from, keep_from.end()));
    plan = PlanRetirement(table, settings, now_ms, keep_from, positions);
  }
  for (const std::string& name : plan.refs) table.refs.erase(name);
  if (plan.snapshot_ids.empty()) {
    RetireSchemas(table);
    return plan;
  }

  std::set<int64_t> retiring = plan.snapshot_ids;
  std::erase_if(retiring, [&](int64_t id) { return on_main.contains(id); });
  draft.Require([table_id, now_ms, retiring = std::move(retiring)](state::Sql& sql) -> Status {
    if (retiring.empty()) return {};
    for (const int64_t id : LG_TRY(HeldByConsumers(sql, table_id, now_ms))) {
      if (retiring.contains(id))
        return Fail(ErrorKind::kConflict, "a consumer now holds snapshot {}", id);
    }
    return {};
  });
  if (MayLoseMarkers(table, plan.snapshot_ids)) {
    for (const auto& [name, ref] : table.refs) {
      if (ref.is_branch) LG_TRY(CarryMarkers(draft, name, plan.snapshot_ids));
    }
  }
  RemoveSnapshots(table, plan.snapshot_ids);
  RetireSchemas(table);
  return plan;
}

}  // namespace lakegate::table
