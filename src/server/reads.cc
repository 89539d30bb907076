#include "server/reads.h"

#include "base/scheduler.h"
#include "base/text.h"
#include "ingest/publish/publisher.h"
#include "scan/changes.h"
#include "server/data_folder.h"
#include "server/lake.h"
#include "state/jobs.h"
#include "table/history/recall.h"

namespace lakegate::server {
namespace {

using catalog::TableName;
using state::Consumer;

constexpr int kMaxReads = 256;
constexpr size_t kMaxConsumers = 1000;
constexpr size_t kMaxConsumerNameBytes = 255;
constexpr int64_t kMaxConsumerLifetimeMs = 365 * kDayMs;

// A quarter of it caches deletes, a quarter staged rows, and half is for reads that have their
// turn.
int64_t ShareBytes(const Lake& lake) { return lake.options().memory_limit_bytes / 4; }

// An open read holds up to two batches even while it has no turn.
int64_t BatchBytes(const Lake& lake) {
  return std::clamp(ShareBytes(lake) / kMaxReads / 2, 64 * kKiB, kMiB);
}

scan::SchedulerLimits LimitsFor(const Lake& lake) {
  return {.memory_bytes = ShareBytes(lake) / 2, .max_reads = kMaxReads, .threads = CoreCount()};
}

Result<scan::BoundQuery> BindVersion(table::Environment& env, const table::TablePtr& table,
                                     scan::Query query) {
  if (!query.snapshot_id && !query.as_of_ms) return scan::Bind({table, &table->metadata}, query);
  const table::Recalled recalled = LG_TRY(query.as_of_ms ? RecallAsOf(env, table, *query.as_of_ms)
                                                         : Recall(env, table, *query.snapshot_id));
  query.as_of_ms.reset();
  query.snapshot_id = recalled.snapshot->id;
  return scan::Bind(recalled.table, query);
}

// Gives the query the snapshots from `from` on. A consumer that is far behind is taken a part of
// the way.
Status RecallChanges(table::Environment& env, const table::TablePtr& table, int64_t from,
                     bool may_stop_early, scan::BoundQuery& query) {
  LG_TRY(WithContext(Recall(env, table, from), "from"));
  const auto [since, last] = LG_TRY(RecallSince(env, table, from));
  query.table = since;
  if (query.snapshot == nullptr) return {};
  if (last == nullptr ||
      std::ranges::contains(since->Ancestry(query.snapshot->id), from, &iceberg::Snapshot::id))
    return {};
  if (!may_stop_early) {
    return Invalid("a read takes at most {} commits from the history; first read up to snapshot {}",
                   table::kMaxRecalledVersions, last->id);
  }
  query.snapshot = last;
  return {};
}

OpenRead Describe(const scan::BoundQuery& query) {
  OpenRead read{.schema_id = query.schema.schema_id, .last_column_id = query.table->last_column_id};
  read.has_staged_rows = query.staged != nullptr;
  if (query.snapshot != nullptr) read.snapshot_id = query.snapshot->id;
  return read;
}

Result<int64_t> TableId(state::Sql& sql, const TableName& name) {
  return LG_TRY(catalog::Find(sql, name, catalog::Kind::kTable)).id;
}

std::unexpected<Error> NoSuchConsumer(const TableName& name, std::string_view consumer) {
  return Fail(ErrorKind::kNotFound, "{} has no consumer '{}'; acknowledging a snapshot creates one",
              catalog::ToString(name), Excerpt(consumer));
}

// Gives whether the consumer is new.
Result<bool> Store(state::Sql& sql, const table::TableVersion& table, const Consumer& consumer,
                   const iceberg::Snapshot& snapshot) {
  const std::optional<Consumer> old = LG_TRY(state::FindConsumer(sql, table.id, consumer.name));
  if (!old && LG_TRY(state::ListConsumers(sql, table.id)).size() >= kMaxConsumers) {
    return Invalid("the table has {} consumers, the most allowed; delete some", kMaxConsumers);
  }
  iceberg::SnapshotPtr before = old ? table.metadata.FindSnapshot(old->snapshot_id) : nullptr;
  if (old && before == nullptr) {
    if (const auto version = LG_TRY(FindVersion(sql, table.id, old->snapshot_id)))
      before = LG_TRY(table::SnapshotOf(*version));
  }
  if (before != nullptr && iceberg::ComesAfter(*before, snapshot)) {
    return Fail(
        ErrorKind::kConflict,
        "the consumer '{}' is already at the later snapshot {}; to go back, delete it first",
        consumer.name, old->snapshot_id);
  }
  LG_TRY(state::PutConsumer(sql, table.id, consumer));
  return !old;
}

}  // namespace

Json OpenRead::Report() const {
  Json report = {{"snapshot-id", snapshot_id ? Json(*snapshot_id) : Json()}};
  if (!counts) return report;
  if (has_staged_rows) report["has-staged-rows"] = true;
  report["scanned-files"] = counts->files;
  report["scanned-bytes"] = counts->bytes;
  report["skipped-files"] = counts->skipped_files;
  report["skipped-bytes"] = counts->skipped_bytes;
  return report;
}

Reads::Reads(Lake& lake, int64_t cache_bytes)
    : lake_(lake),
      cache_(lake.env().store, DataFolder::SpoolDirectory(lake.options()), cache_bytes),
      previews_(lake.publisher().resources(), ShareBytes(lake) / 4),
      deletes_(cache_, ShareBytes(lake) / 4),
      scheduler_(LimitsFor(lake)),
      watching_(
          lake.scheduler(), "erasures", kSecondMs / 2, [this] { return WatchErasures(); },
          Chore::Pace::kThrifty) {}

Status Reads::WatchErasures() {
  if (cache_.empty() && erased_ms_ >= 0) return {};
  const int64_t erased_ms = LG_TRY(
      lake_.env().database.Read([](state::Sql& sql) { return LastJobChangeMs(sql, "erase"); }));
  if (std::exchange(erased_ms_, erased_ms) != erased_ms) cache_.Clear();
  return {};
}

scan::Environment Reads::environment() {
  return {cache_, lake_.env().manifests, deletes_, BatchBytes(lake_)};
}

// Staged rows go to main. They cannot change a snapshot that exists, a tag or another branch.
Result<table::TablePtr> Reads::Load(const TableName& name, const scan::Query& query) {
  const bool is_elsewhere = query.snapshot_id || (query.ref && query.ref != iceberg::kMainBranch);
  return is_elsewhere ? lake_.tables().Load(name) : lake_.LoadWhole(name);
}

Result<scan::BoundQuery> Reads::Bind(const TableName& name, const scan::Query& query) {
  // A row gets its lineage when it is published.
  const bool needs_lineage = query.columns.contains(scan::RowIdField().name) ||
                             query.columns.contains(scan::LastUpdatedField().name);
  if (!query.snapshot_id && !query.as_of_ms && !query.ref && !needs_lineage) {
    if (const auto preview = previews_.Of(LG_TRY(lake_.tables().Load(name))->id)) {
      scan::BoundQuery bound = LG_TRY(BindVersion(lake_.env(), preview->table, query));
      bound.staged = preview->staged;
      return bound;
    }
  }
  return BindVersion(lake_.env(), LG_TRY(Load(name, query)), query);
}

Result<OpenRead> Reads::Scan(const TableName& name, const scan::Query& query,
                             std::optional<scan::RowFormat> format, scan::Share share) {
  scan::BoundQuery bound = LG_TRY(Bind(name, query));
  OpenRead read = Describe(bound);
  const auto plan = [&]() -> Result<std::unique_ptr<scan::RowStream>> {
    scan::TableScan scan = LG_TRY(scan::ScanTable(environment(), std::move(bound), share));
    read.counts = scan.counts;
    return std::move(scan.rows);
  };
  read.rows = LG_TRY(scan::Read::Open(scheduler_, format, plan));
  return read;
}

Result<OpenRead> Reads::Changes(const TableName& name, const scan::Query& query,
                                const ChangesStart& start, scan::RowFormat format) {
  // Before the table, which is then at least as new as the position.
  std::optional<Consumer> consumer;
  if (start.consumer) consumer = LG_TRY(FindConsumer(name, *start.consumer));
  const table::TablePtr table = LG_TRY(Load(name, query));
  if (consumer && HasLapsed(*consumer) &&
      FailedWith(Recall(lake_.env(), table, consumer->snapshot_id), ErrorKind::kNotFound)) {
    return Fail(
        ErrorKind::kNotFound,
        "the consumer '{}' lapsed at {} and its snapshot has expired; delete it and start again",
        consumer->name, FormatTime(consumer->expires_ms));
  }
  const std::optional<int64_t> from = consumer ? consumer->snapshot_id : start.snapshot_id;
  scan::BoundQuery bound = LG_TRY(BindVersion(lake_.env(), table, query));
  const bool ends_at_head =
      bound.snapshot == table->metadata.current_snapshot() && !query.snapshot_id;
  if (from) LG_TRY(RecallChanges(lake_.env(), table, *from, consumer && ends_at_head, bound));
  OpenRead read = Describe(bound);
  const auto plan = [&] { return scan::ScanChanges(environment(), std::move(bound), from); };
  read.rows = LG_TRY(scan::Read::Open(scheduler_, format, plan));
  return read;
}

Result<std::vector<Consumer>> Reads::ListConsumers(const TableName& name) {
  return lake_.env().database.Read([&](state::Sql& sql) -> Result<std::vector<Consumer>> {
    return state::ListConsumers(sql, LG_TRY(TableId(sql, name)));
  });
}

Result<Consumer> Reads::FindConsumer(const TableName& name, std::string_view consumer) {
  return lake_.env().database.Read([&](state::Sql& sql) -> Result<Consumer> {
    auto found = LG_TRY(state::FindConsumer(sql, LG_TRY(TableId(sql, name)), consumer));
    if (!found) return NoSuchConsumer(name, consumer);
    return *std::move(found);
  });
}

Result<Consumer> Reads::Acknowledge(const TableName& name, std::string_view consumer,
                                    int64_t snapshot_id, int64_t lifetime_ms) {
  const auto is_control = [](unsigned char c) { return c < 0x20 || c == 0x7F; };
  if (consumer.empty() || consumer.size() > kMaxConsumerNameBytes || !IsUtf8(consumer) ||
      std::ranges::any_of(consumer, is_control)) {
    return Invalid("a consumer's name is 1 to {} bytes of printable UTF-8", kMaxConsumerNameBytes);
  }
  if (lifetime_ms <= 0 || lifetime_ms > kMaxConsumerLifetimeMs) {
    return Invalid("expires-after must be from 1ms to {}", FormatDuration(kMaxConsumerLifetimeMs));
  }
  const table::TablePtr table = LG_TRY(lake_.tables().Load(name));
  const iceberg::SnapshotPtr snapshot = LG_TRY(Recall(lake_.env(), table, snapshot_id)).snapshot;
  Consumer stored{std::string(consumer), snapshot_id, lake_.env().clock.NowMs() + lifetime_ms};
  const bool is_new = LG_TRY(lake_.env().database.Write(
      [&](state::Sql& sql) { return Store(sql, *table, stored, *snapshot); }));
  // Later commits see the consumer, but one may have retired the snapshot just before.
  const auto kept = Recall(lake_.env(), LG_TRY(lake_.committer().Head(table->id)), snapshot_id);
  if (!kept && is_new) LG_TRY(DeleteConsumer(name, consumer));
  LG_TRY(kept);
  return stored;
}

Status Reads::DeleteConsumer(const TableName& name, std::string_view consumer) {
  return lake_.env().database.Write([&](state::Sql& sql) -> Status {
    if (LG_TRY(state::DeleteConsumer(sql, LG_TRY(TableId(sql, name)), consumer))) return {};
    return NoSuchConsumer(name, consumer);
  });
}

bool Reads::HasLapsed(const Consumer& consumer) const {
  return consumer.expires_ms <= lake_.env().clock.NowMs();
}

}  // namespace lakegate::server
