#include "table/history/recall.h"

#include "base/text.h"
#include "table/history/timeline.h"
#include "table/schemas.h"
#include "table/summary.h"

namespace lakegate::table {
namespace {

using iceberg::SnapshotPtr;
using iceberg::TableMetadata;
using state::PastVersion;
using state::Sql;

auto OrderOf(const SnapshotPtr& snapshot) {
  return std::pair(snapshot->sequence_number, snapshot->timestamp_ms);
}

void AddSchemaInOrder(TableMetadata& table, iceberg::Schema schema) {
  const auto later = std::ranges::find_if(
      table.schemas, [&](const auto& other) { return other.schema_id > schema.schema_id; });
  table.schemas.insert(later, std::move(schema));
}

// Adds the versions' snapshots, and those of their schemas that have retired.
Status AddVersions(TableMetadata& table, std::span<const PastVersion> versions) {
  auto known = table.snapshots | std::views::transform(&iceberg::Snapshot::id) |
               std::ranges::to<std::unordered_set>();
  std::vector<SnapshotPtr> added;
  for (const PastVersion& version : versions) {
    if (!known.insert(version.snapshot_id).second) continue;
    const int schema_id = added.emplace_back(LG_TRY(SnapshotOf(version)))->schema_id.value_or(-1);
    const iceberg::Schema* successor = FindSchemaOrSuccessor(table, schema_id);
    if (successor == nullptr || successor->schema_id == schema_id) continue;
    iceberg::Schema schema =
        WithoutLaterFields(*successor, static_cast<int>(version.last_column_id));
    schema.schema_id = schema_id;
    AddSchemaInOrder(table, std::move(schema));
  }
  table.snapshots.insert_range(table.snapshots.begin(), added);
  std::ranges::stable_sort(table.snapshots, {}, OrderOf);
  return {};
}

Result<Recalled> WithVersion(const TableVersion& table, const PastVersion& version) {
  auto copy = std::make_shared<TableMetadata>(table.metadata);
  LG_TRY(AddVersions(*copy, {&version, 1}));
  return Recalled{copy, copy->FindSnapshot(version.snapshot_id)};
}

TableMetadata Unfolded(const TableMetadata& table) {
  TableMetadata copy = table;
  std::erase_if(copy.snapshots, [](const SnapshotPtr& snapshot) { return IsStandIn(*snapshot); });
  std::ranges::transform(copy.snapshots, copy.snapshots.begin(), AsCommitted);
  return copy;
}

// The first version that became the head after that time.
Result<std::optional<iceberg::SnapshotLogEntry>> NextHead(Sql& sql, const TableVersion& table,
                                                          int64_t time_ms) {
  if (const auto next = LG_TRY(FirstVersionAfter(sql, table.id, time_ms)))
    return iceberg::SnapshotLogEntry{next->since_ms, next->snapshot_id};
  if (table.metadata.snapshot_log.empty()) return std::nullopt;
  return table.metadata.snapshot_log.front();
}

std::string RuleThatEndsHistory(const Settings& settings) {
  if (settings.history_ms() == 0 && !settings.history_retain_ms)
    return "its lakegate.snapshots.* rules end its history, unless lakegate.history.retain is set";
  return "lakegate.history.retain is " + FormatDuration(settings.history_ms());
}

}  // namespace

Result<Recalled> Recall(Environment& env, const TablePtr& table, int64_t snapshot_id) {
  if (SnapshotPtr listed = table->metadata.FindSnapshot(snapshot_id)) {
    LG_TRY(CheckNotStandIn(*listed));
    return Recalled{{table, &table->metadata}, std::move(listed)};
  }
  return env.database.Read([&](Sql& sql) -> Result<Recalled> {
    if (const auto version = LG_TRY(FindVersion(sql, table->id, snapshot_id)))
      return WithVersion(*table, *version);
    const auto first = LG_TRY(NextHead(sql, *table, INT64_MIN));
    if (!first) return Fail(ErrorKind::kNotFound, "the table has no snapshots");
    return Fail(ErrorKind::kNotFound,
                "snapshot {} has expired or never existed; the table's oldest is {}, from {}, and "
                "{}. `lakegate history` lists those that are kept",
                snapshot_id, first->snapshot_id, FormatTime(first->timestamp_ms),
                RuleThatEndsHistory(table->settings));
  });
}

Result<Recalled> RecallAsOf(Environment& env, const TablePtr& table, int64_t time_ms) {
  for (const auto& entry : std::views::reverse(table->metadata.snapshot_log)) {
    if (entry.timestamp_ms <= time_ms) return Recall(env, table, entry.snapshot_id);
  }
  return env.database.Read([&](Sql& sql) -> Result<Recalled> {
    const auto before = LG_TRY(LastVersionBy(sql, table->id, time_ms));
    if (before && time_ms < before->until_ms) return WithVersion(*table, *before);
    const auto next = LG_TRY(NextHead(sql, *table, time_ms));
    if (!next) return Fail(ErrorKind::kNotFound, "the table has no history yet");
    if (!before) {
      return Fail(ErrorKind::kNotFound,
                  "the table has no snapshot that old; its history begins at {} with snapshot {}, "
                  "and {}",
                  FormatTime(next->timestamp_ms), next->snapshot_id,
                  RuleThatEndsHistory(table->settings));
    }
    return Fail(ErrorKind::kNotFound,
                "the table as of {} is no longer kept; the nearest are snapshot {}, until {}, and "
                "snapshot {}, from {}",
                FormatTime(time_ms), before->snapshot_id, FormatTime(before->until_ms),
                next->snapshot_id, FormatTime(next->timestamp_ms));
  });
}

Result<Recalled> Recall(Environment& env, const TablePtr& table, const When& when) {
  if (when.snapshot && when.as_of_ms) return Invalid("give a snapshot or a time, not both");
  if (when.as_of_ms) return RecallAsOf(env, table, *when.as_of_ms);
  const std::string name = when.snapshot.value_or(std::string(iceberg::kMainBranch));
  const std::optional<int64_t> id = ParseInteger(name);
  const SnapshotPtr named = table->metadata.SnapshotOf(name);
  if (named != nullptr && !(id && table->metadata.FindSnapshot(*id)))
    return Recalled{{table, &table->metadata}, named};
  if (id) return Recall(env, table, *id);
  if (name == iceberg::kMainBranch) return Invalid("the table has no snapshot yet");
  return Fail(ErrorKind::kNotFound,
              "the table has no snapshot, tag or branch '{}'; lakegate history lists them",
              Excerpt(name));
}

Result<Recalled> RecallSince(Environment& env, const TablePtr& table, int64_t from_id) {
  const auto versions = LG_TRY(env.database.Read([&](Sql& sql) -> Result<std::vector<PastVersion>> {
    const auto first = LG_TRY(FindVersion(sql, table->id, from_id));
    if (!first) return {};
    return VersionsAfter(sql, table->id, first->number - 1, kMaxRecalledVersions);
  }));
  auto copy = std::make_shared<TableMetadata>(Unfolded(table->metadata));
  LG_TRY(AddVersions(*copy, versions));
  if (std::ssize(versions) < kMaxRecalledVersions) return Recalled{copy};
  return Recalled{copy, copy->FindSnapshot(versions.back().snapshot_id)};
}

Result<RecalledHistory> RecallHistory(Environment& env, const TablePtr& table,
                                      const HistoryQuery& query) {
  RecalledHistory history{Unfolded(table->metadata)};
  const auto versions = LG_TRY(env.database.Read([&](Sql& sql) -> Result<std::vector<PastVersion>> {
    const auto last = LG_TRY(LastVersionBy(sql, table->id, query.until_ms));
    if (!last) return {};
    if (!query.only_removals)
      return VersionsBefore(sql, table->id, last->number + 1, query.limit + 1);
    std::vector<PastVersion> found = {*last};
    for (PastVersion& removal :
         LG_TRY(RemovalsBefore(sql, table->id, last->number + 1, query.limit))) {
      found.append_range(LG_TRY(VersionsBefore(sql, table->id, removal.number, 1)));
      found.push_back(std::move(removal));
    }
    return found;
  }));
  LG_TRY(AddVersions(history.table, versions));
  for (const SnapshotPtr& snapshot : std::views::reverse(history.table.snapshots)) {
    if (std::ssize(history.snapshots) < query.limit && snapshot->timestamp_ms <= query.until_ms &&
        (!query.only_removals || IsRemoval(history.table, *snapshot))) {
      history.snapshots.push_back(snapshot);
    }
  }
  std::ranges::reverse(history.snapshots);
  return history;
}

Status Reinstate(Draft& draft, const Recalled& recalled) {
  TableMetadata& table = draft.table();
  const int64_t id = recalled.snapshot->id;
  if (table.FindSnapshot(id) != nullptr) return {};
  if (draft.settings().is_rewriting)
    return Invalid(
        "an erasure or retype is rewriting the table's history; wait for it, or run it again");
  iceberg::Snapshot snapshot = *AsCommitted(recalled.snapshot);
  snapshot.summary.emplace(kRecalledKey, "true");
  const iceberg::Schema* schema = recalled.table->FindSchema(snapshot.schema_id.value_or(-1));
  if (schema != nullptr && table.FindSchema(schema->schema_id) == nullptr)
    AddSchemaInOrder(table, *schema);
  // Since it was recalled, the version may have been thinned out, or rewritten by an erasure. One
  // that an earlier change of this draft has folded is not in the state yet.
  if (draft.base().metadata.FindSnapshot(id) != nullptr)
    return Fail(ErrorKind::kOverloaded, "snapshot {} is just being folded; send it again", id);
  draft.Require(
      [id, list = snapshot.manifest_list, table_id = draft.base().id](Sql& sql) -> Status {
        const auto version = LG_TRY(FindVersion(sql, table_id, id));
        if (version && version->manifest_list == list) return {};
        return Fail(ErrorKind::kConflict, "snapshot {} has just left the table's history", id);
      });
  const SnapshotPtr sealed = Seal(std::move(snapshot));
  table.snapshots.insert(std::ranges::upper_bound(table.snapshots, OrderOf(sealed), {}, OrderOf),
                         sealed);
  return {};
}

Result<Reach> ReachOf(Environment& env, const TableVersion& table) {
  return env.database.Read([&](Sql& sql) -> Result<Reach> {
    Reach reach{.bytes = LG_TRY(SumRemovedBytes(sql, table.id))};
    if (const auto first = LG_TRY(NextHead(sql, table, INT64_MIN)))
      reach.from_ms = reach.dense_from_ms = first->timestamp_ms;
    if (const auto review = LG_TRY(FindReview(sql, table.id));
        review && review->thinned_number > 0) {
      const auto dense = LG_TRY(VersionsAfter(sql, table.id, review->thinned_number - 1, 1));
      if (!dense.empty()) reach.dense_from_ms = dense[0].since_ms;
    }
    const auto last = LG_TRY(VersionsBefore(sql, table.id, INT64_MAX, 1));
    SnapshotPtr previous = last.empty() ? nullptr : LG_TRY(SnapshotOf(last[0]));
    for (const Moment& moment : TimelineOf(table.metadata)) {
      if (moment.snapshot == nullptr) continue;
      reach.bytes += RemovedBytes(previous.get(), *moment.snapshot);
      previous = moment.snapshot;
    }
    return reach;
  });
}

}  // namespace lakegate::table
