#include "server/lake.h"

#include "catalog/delegation.h"
#include "cluster/node.h"
#include "cluster/peers.h"
#include "gc/live_files.h"
#include "ingest/gateway.h"
#include "ingest/transaction/transactions.h"
#include "keyed/indexes.h"
#include "server/commits.h"
#include "server/data_folder.h"
#include "server/idempotency.h"
#include "state/postgres.h"
#include "state/staging.h"
#include "table/guarded_store.h"
#include "table/history/folding.h"

namespace lakegate::server {
namespace {

// One for each file of a full commit group, so that a group costs one round trip to storage.
constexpr int kIoThreads = 108;
constexpr int64_t kMaxCacheBytes = 64 * kMiB;
constexpr int64_t kEvictionMs = 5 * kSecondMs;
constexpr int64_t kReadWaitMs = 30 * kSecondMs;
constexpr int64_t kPublishAllWaitMs = 60 * kSecondMs;

}  // namespace

struct Lake::Owned {
  DataFolder folder;
  SystemClock clock;
  Scheduler scheduler{clock, Scheduler::Mode::kThreads};
  Random random;
  // Null unless this is a server on PostgreSQL. Its end hands the tables over.
  std::unique_ptr<cluster::Cluster> node;
};

// Of the memory limit, the gateway takes a half less the publisher's eighth. Scans and maintenance
// take up to a quarter each, and each cache a sixteenth.
struct Lake::Parts {
  Parts(const Foundation& base, Options given)
      : options(std::move(given)),
        scheduler(base.scheduler),
        sixteenth(options.memory_limit_bytes / 16),
        guarded(options.isolate_tables ? table::GuardStore(base.store, base.database) : nullptr),
        manifests(guarded ? *guarded : base.store, std::min(sixteenth, kMaxCacheBytes),
                  std::make_shared<iceberg::DigestFile>(DataFolder::SpoolDirectory(options),
                                                        sixteenth / 4)),
        env{guarded ? *guarded : base.store,
            base.database,
            base.clock,
            base.random,
            manifests,
            io,
            DataFolder::SpoolDirectory(options),
            base.cluster,
            options.isolate_tables} {}

  Result<TaskQueue::Next> ForgetIdleSenders() {
    return env.cluster.DoesChores() && LG_TRY(gateway.ForgetIdleSenders()) ? 0 : kMinuteMs;
  }

  const Options options;
  Scheduler& scheduler;
  const int64_t sixteenth;
  const std::unique_ptr<storage::ObjectStore> guarded;
  ThreadPool io{"io", scheduler.has_threads() ? kIoThreads : 0};
  ThreadPool cpu{"cpu", scheduler.has_threads() ? CoreCount() : 0};
  iceberg::ManifestReader manifests;
  table::Environment env;
  table::Committer committer{env, sixteenth};
  table::Folding folding{committer, scheduler};
  catalog::Tables tables{committer, options.warehouse};
  catalog::Delegation delegation{tables, env, options.sections};
  catalog::Views views{env, options.warehouse};
  keyed::Indexes indexes{env.clock, 2 * sixteenth, DataFolder::SpoolDirectory(options)};
  // These two refer to each other. The publisher has threads, so it must end first.
  ingest::Gateway gateway{committer, tables,        publisher,
                          cpu,       6 * sixteenth, DataFolder::SpoolDirectory(options)};
  ingest::Publisher publisher{committer, scheduler, cpu, 2 * sixteenth, indexes, gateway};
  ingest::Transactions transactions{tables, gateway, publisher};
  Commits commits{committer, tables, gateway.stager(), publisher, 8 * sixteenth};
  Idempotency idempotency{env};
  std::list<Chore> chores;
  TaskQueue forgetting{scheduler, {"old senders"}, [this](int64_t) { return ForgetIdleSenders(); }};
};

Result<std::unique_ptr<Lake>> Lake::Open(const Options& options, Role role) {
  auto owned = std::make_unique<Owned>(LG_TRY(DataFolder::Open(options, role == Role::kServer)));
  DataFolder& folder = owned->folder;
  if (role == Role::kServer && !options.state_url.empty()) {
    const cluster::NodeOptions node{options.advertised_url, folder.options.warehouse,
                                    options.lease_ms, state::PostgresProcessId()};
    owned->node = LG_TRY(
        cluster::JoinCluster({*folder.database, state::OpenPostgresForLeases(options.state_url),
                              LG_TRY(cluster::HttpTransport(options.ca_file)), owned->scheduler,
                              owned->clock, owned->random},
                             node));
  }
  auto lake = std::make_unique<Lake>(
      Foundation{*folder.store, *folder.database, owned->clock, owned->random, owned->scheduler,
                 owned->node ? *owned->node : cluster::Alone()},
      folder.options);
  lake->owned_ = std::move(owned);
  if (role == Role::kServer) LG_TRY(lake->Start());
  return lake;
}

Status Lake::Start() {
  Parts& parts = *parts_;
  LG_TRY(publisher().AssumeBacklogWasMissed());
  parts.chores.emplace_back(
      parts.scheduler, "finding rows", kSecondMs, [&parts] { return parts.publisher.Sweep(); },
      Chore::Pace::kThrifty);
  parts.chores.emplace_back(parts.scheduler, "transactions", kSecondMs,
                            [&parts] { return parts.transactions.Tick(); });
  parts.forgetting.Wake(0, kMinuteMs);
  parts.forgetting.Start();
  parts.folding.Start();
  return {};
}

Lake::Lake(const Foundation& foundation, Options options)
    : parts_(std::make_unique<Parts>(foundation, std::move(options))) {
  parts_->chores.emplace_back(parts_->scheduler, "eviction", kEvictionMs, [&parts = *parts_] {
    parts.committer.runtimes().EvictIdle();
    parts.indexes.DropIdle();
    return Status();
  });
}

Lake::~Lake() = default;

const Options& Lake::options() const { return parts_->options; }
table::Environment& Lake::env() { return parts_->env; }
Scheduler& Lake::scheduler() { return parts_->scheduler; }
table::Committer& Lake::committer() { return parts_->committer; }
table::Folding& Lake::folding() { return parts_->folding; }
catalog::Tables& Lake::tables() { return parts_->tables; }
catalog::Views& Lake::views() { return parts_->views; }
catalog::Delegation& Lake::delegation() { return parts_->delegation; }
ingest::Gateway& Lake::gateway() { return parts_->gateway; }
ingest::Publisher& Lake::publisher() { return parts_->publisher; }
ingest::Transactions& Lake::transactions() { return parts_->transactions; }
Commits& Lake::commits() { return parts_->commits; }
Idempotency& Lake::idempotency() { return parts_->idempotency; }

Result<table::TablePtr> Lake::Load(const catalog::TableName& name, std::string_view client) {
  const table::TablePtr table = LG_TRY(tables().Load(name));
  LG_TRY(publisher().PublishForLoad(*table, client));
  // The head is read again even if nothing was staged, since publishing may have ended meanwhile.
  return committer().Head(table->id);
}

Result<table::TablePtr> Lake::LoadWhole(const catalog::TableName& name) {
  const int64_t id = LG_TRY(tables().Load(name))->id;
  LG_TRY(publisher().PublishAll(id, kReadWaitMs));
  // Dead letters that are set aside are no rows of this table.
  for (const auto kind : {state::Ticket::Kind::kRows, state::Ticket::Kind::kPassed}) {
    const auto set_aside = LG_TRY(
        env().database.Read([&](state::Sql& sql) { return ListTickets(sql, id, true, 1, kind); }));
    if (set_aside.empty()) continue;
    return Fail(
        ErrorKind::kConflict,
        "{} lacks acknowledged rows that are set aside ({}); see `lakegate replay`, or name "
        "a snapshot to read without them",
        ToString(name), set_aside[0].set_aside);
  }
  return committer().Head(id);
}

Result<state::Step> Lake::PrepareDrop(const catalog::TableName& name, catalog::Disposal disposal) {
  const int64_t id = LG_TRY(env().database.Read([&](state::Sql& sql) {
                       return Find(sql, name, catalog::Kind::kTable);
                     })).id;
  const auto pause = gateway().stager().Pause(id);
  bool is_published = false;
  if (disposal == catalog::Disposal::kPurge) {
    // Rows that cannot be published are given up, since a broken table has to go too.
    Status published = publisher().PublishAll(id, kPublishAllWaitMs);
    if (!published && !gc::IsDamage(published.error())) return std::unexpected(published.error());
    is_published = published.has_value();
  } else if (disposal != catalog::Disposal::kPurgeNow) {
    LG_TRY(publisher().PublishAll(id, kPublishAllWaitMs));
    const auto left =
        LG_TRY(env().database.Read([&](state::Sql& sql) { return ListTickets(sql, id, true, 1); }));
    if (!left.empty()) {
      return Invalid(
          "{} has acknowledged rows that are set aside ({}); run `lakegate replay`, or drop it "
          "with purge to give them up",
          ToString(name), left[0].set_aside);
    }
  }
  return [pause, id, is_published,
          drop = LG_TRY(tables().Dropping(id, disposal))](state::Sql& sql) -> Status {
    sql.QueueFor(id);
    // An undrop would lack the rows that another node has acknowledged since.
    if (is_published && LG_TRY(WaitingRange(sql, id)).first != 0) LG_TRY(CheckNoTickets(sql, id));
    return drop(sql);
  };
}

Result<table::TablePtr> Lake::Drop(const catalog::TableName& name, catalog::Disposal disposal,
                                   const state::Step& also) {
  const state::Step drop = LG_TRY(PrepareDrop(name, disposal));
  const state::Entry last = LG_TRY(env().database.Write(
      [&](state::Sql& sql) -> Result<state::Entry> {
        state::Entry entry = LG_TRY(Find(sql, name, catalog::Kind::kTable));
        LG_TRY(drop(sql));
        return entry;
      },
      also));
  parts_->indexes.Forget(last.id);
  return disposal == catalog::Disposal::kUnregister ? committer().Load(last).value_or(nullptr)
                                                    : nullptr;
}

Result<table::TablePtr> Lake::RegisterOver(const catalog::TableName& name,
                                           const std::string& metadata_location,
                                           const state::Step& also) {
  Result<state::Step> drop = PrepareDrop(name, catalog::Disposal::kKeepFiles);
  if (FailedWith(drop, ErrorKind::kNoSuchTable)) drop = nullptr;
  return tables().Register(name, metadata_location, also, LG_TRY(std::move(drop)));
}

Status Lake::Drain() {
  Status status = env().readers->Store(env());
  for (const state::Backlog& backlog : LG_TRY(env().database.Read(state::ListBacklogs))) {
    if (!env().cluster.Leads(backlog.table_id)) continue;
    Status published = publisher().PublishAll(backlog.table_id, kPublishAllWaitMs);
    if (status) status = std::move(published);
  }
  return status;
}

}  // namespace lakegate::server
