#include "table/history_guard.h"

#include "base/text.h"
#include "table/settings.h"

namespace lakegate::table {
namespace {

using iceberg::SnapshotRef;
using iceberg::TableMetadata;

// For this long after its last commit, a branch is work in progress that a writer may give up.
constexpr int64_t kBranchInProgressMs = 7 * kDayMs;

// How much a rule keeps: a lower number gives up more.
struct KeepingRule {
  std::string_view property;
  int64_t (*keeps)(const Settings&);
};

constexpr int64_t OrEndless(std::optional<int64_t> limit) { return limit.value_or(INT64_MAX); }

constexpr KeepingRule kKeepingRules[] = {
    {"gc.enabled", [](const Settings& s) -> int64_t { return s.gc_enabled ? 0 : 1; }},
    {kMaintenanceProperty,
     [](const Settings& s) -> int64_t { return s.automatic_maintenance ? 0 : 1; }},
    {"lakegate.files.delete-after", [](const Settings& s) { return s.delete_after_ms; }},
    {"history.expire.max-snapshot-age-ms",
     [](const Settings& s) { return OrEndless(s.max_snapshot_age_ms); }},
    {"history.expire.max-ref-age-ms",
     [](const Settings& s) { return OrEndless(s.max_ref_age_ms); }},
    {"history.expire.min-snapshots-to-keep",
     [](const Settings& s) { return s.min_snapshots_to_keep; }},
    {"lakegate.snapshots.target", [](const Settings& s) { return s.snapshots_target; }},
    {"lakegate.snapshots.max", [](const Settings& s) { return s.snapshots_max; }},
    {"lakegate.snapshots.min-age", [](const Settings& s) { return s.min_snapshot_age_ms(); }},
    {"lakegate.history.retain", [](const Settings& s) { return s.history_ms(); }},
    {"lakegate.history.retain", [](const Settings& s) { return s.undrop_ms(); }},
    {"lakegate.partitions.max-age",
     [](const Settings& s) { return OrEndless(s.partitions_max_age_ms); }},
    {"lakegate.partitions.max-count",
     [](const Settings& s) { return OrEndless(s.partitions_max_count); }},
    {"lakegate.partitions.max-bytes",
     [](const Settings& s) { return OrEndless(s.partitions_max_bytes); }},
};

std::optional<std::string> HowRulesAreLowered(const TableMetadata& before,
                                              const TableMetadata& after) {
  if (before.properties == after.properties) return std::nullopt;
  const Settings old_rules = SettingsOf(before.properties);
  const Settings new_rules = SettingsOf(after.properties);
  for (const auto& [property, keeps] : kKeepingRules) {
    if (keeps(new_rules) < keeps(old_rules)) return fmt::format("keeps less by {}", property);
  }
  // Engines obey this property even on an imported table, where the server does not.
  const auto lets_engines_delete = [](const TableMetadata& table) {
    return AsciiLower(table.Property("gc.enabled").value_or("true")) == "true";
  };
  if (lets_engines_delete(after) && !lets_engines_delete(before)) return "keeps less by gc.enabled";
  return std::nullopt;
}

// Whether the new value keeps as much, once an omitted one has been put back.
template <typename T>
bool KeepsAsMuch(const std::optional<T>& old_value, std::optional<T>& new_value, int64_t fallback) {
  const auto kept = [&](const std::optional<T>& value) -> int64_t {
    return value ? *value : fallback;
  };
  if (!new_value && kept(new_value) < kept(old_value)) new_value = old_value;
  return kept(new_value) >= kept(old_value);
}

bool IsOnABranch(const TableMetadata& table, int64_t snapshot_id) {
  return std::ranges::any_of(std::views::values(table.refs), [&](const SnapshotRef& ref) {
    return ref.is_branch && std::ranges::contains(table.Ancestry(ref.snapshot_id), snapshot_id,
                                                  &iceberg::Snapshot::id);
  });
}

std::optional<std::string> HowRefIsWeakened(const std::string& name, const SnapshotRef& old,
                                            TableMetadata& after, int64_t now_ms) {
  const auto found = after.refs.find(name);
  SnapshotRef* ref = found == after.refs.end() ? nullptr : &found->second;
  if (ref != nullptr && *ref == old) return std::nullopt;
  const auto how = [&](std::string_view verb) {
    return fmt::format("{} the {} {}", verb, old.is_branch ? "branch" : "tag", Excerpt(name));
  };
  const bool is_gone = ref == nullptr || ref->is_branch != old.is_branch;
  if (is_gone || ref->snapshot_id != old.snapshot_id) {
    const bool has_own_rules = old.min_snapshots_to_keep || old.max_snapshot_age_ms;
    const bool abandons_old_work =
        name != iceberg::kMainBranch &&
        now_ms - after.FindSnapshot(old.snapshot_id)->timestamp_ms > kBranchInProgressMs &&
        !IsOnABranch(after, old.snapshot_id);
    const bool leaves_its_history =
        is_gone || (name != iceberg::kMainBranch &&
                    !std::ranges::contains(after.Ancestry(ref->snapshot_id), old.snapshot_id,
                                           &iceberg::Snapshot::id));
    if (!old.is_branch || abandons_old_work || (leaves_its_history && has_own_rules))
      return how(is_gone ? "removes" : "moves");
  }
  if (is_gone) return std::nullopt;
  const Settings rules = SettingsOf(after.properties);
  if (KeepsAsMuch(old.min_snapshots_to_keep, ref->min_snapshots_to_keep,
                  rules.min_snapshots_to_keep) &&
      KeepsAsMuch(old.max_snapshot_age_ms, ref->max_snapshot_age_ms, -1) &&
      KeepsAsMuch(old.max_ref_age_ms, ref->max_ref_age_ms, OrEndless(rules.max_ref_age_ms))) {
    return std::nullopt;
  }
  return how("lowers the retention of");
}

template <typename Items, typename Id>
bool LosesAny(const Items& before, const Items& after, Id id) {
  const auto kept = after | std::views::transform(id) | std::ranges::to<std::unordered_set>();
  return !std::ranges::all_of(before, [&](const auto& key) { return kept.contains(key); }, id);
}

}  // namespace

std::optional<std::string> HowHistoryIsShortened(const TableMetadata& before, TableMetadata& after,
                                                 int64_t now_ms) {
  // By address, so that a snapshot cannot be swapped for another with its id.
  if (LosesAny(before.snapshots, after.snapshots, [](const auto& s) { return s.get(); }))
    return "removes snapshots";
  if (LosesAny(before.schemas, after.schemas, &iceberg::Schema::schema_id) ||
      LosesAny(before.specs, after.specs, &iceberg::PartitionSpec::spec_id)) {
    return "removes a schema or partition spec";
  }
  if (auto how = HowRulesAreLowered(before, after)) return how;
  for (const auto& [name, ref] : before.refs) {
    if (auto how = HowRefIsWeakened(name, ref, after, now_ms)) return how;
  }
  return std::nullopt;
}

}  // namespace lakegate::table
