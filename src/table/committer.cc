#include "table/committer.h"

#include "base/group_queue.h"
#include "base/guarded.h"
#include "base/log.h"
#include "base/metrics.h"
#include "cluster/cluster.h"
#include "datafile/file_layout.h"
#include "state/transactions.h"
#include "storage/uri.h"
#include "table/followed.h"
#include "table/retention.h"
#include "table/set_aside.h"
#include "table/stored_bytes.h"
#include "table/stranding.h"

namespace lakegate::table {
namespace {

constexpr size_t kMaxGroupSize = 100;
constexpr size_t kMaxWaiting = 2048;
constexpr int64_t kMaxQueueMs = 30 * kSecondMs;
// Only another process can move the pointer under a group.
constexpr int kMaxLostSwaps = 20;
constexpr int64_t kBytesPerVersion = 4 * kKiB;
constexpr size_t kRetention = SIZE_MAX;  // As the owner of a step.

// Two tables may be registered from one file.
std::string CacheKey(const auto& table) {
  return std::to_string(table.id) + table.metadata_location;
}

std::unexpected<Error> TooManyLostSwaps() {
  return Fail(ErrorKind::kOverloaded, "another process keeps changing the table; send it again");
}

bool IsWritable(const iceberg::TableMetadata& table) {
  return datafile::FileLayout::For(table.schema(), table.properties).has_value();
}

std::optional<std::string> WhyHeldRowsAreStranded(const iceberg::TableMetadata& before,
                                                  const iceberg::TableMetadata& after) {
  if (auto why = WhyRowsAreStranded(before, after)) return why;
  for (const iceberg::PartitionSpec& spec : before.specs) {
    if (after.FindSpec(spec.spec_id) == nullptr) return "a partition spec was removed";
  }
  if ((before.current_schema_id != after.current_schema_id ||
       before.properties != after.properties) &&
      !IsWritable(after) && IsWritable(before)) {
    return "a property or column kept the server from writing the table's files";
  }
  return std::nullopt;
}

// A node that stalls for longer than the grace period may find its head's files deleted.
Result<bool> FailedOnAnOldHead(const Draft& draft, const Status& applied) {
  if (!FailedWith(applied, ErrorKind::kNotFound)) return false;
  const state::Entry entry = LG_TRY(
      draft.env().database.Read([&](state::Sql& sql) { return GetEntry(sql, draft.base().id); }));
  return entry.metadata_location != draft.base().metadata_location;
}

// A prepared transaction has been promised that it can commit, so it comes before such a change.
Status ApplySparingTransactions(Draft& draft, size_t owner, const Change& change) {
  return draft.Apply(owner, [&](Draft&) -> Status {
    const auto apply = [&](Draft&) {
      return change.publishes_tickets ? change.apply(draft)
                                      : ApplyBehindSetAside(draft, change.apply);
    };
    LG_TRY(change.is_followers ? apply(draft) : ApplySparingFollowed(draft, apply));
    const int64_t table_id = draft.base().id;
    if (const auto why = WhyHeldRowsAreStranded(draft.base().metadata, draft.table()))
      draft.Require([=](state::Sql& sql) { return EvictTransactions(sql, table_id, *why); });
    return {};
  });
}

}  // namespace

struct Committer::Member {
  const Change& change;
  Deadline deadline;
  Result<TablePtr> result;
};

struct Committer::CommitQueue final : RuntimePart {
  bool IsIdle() override { return turns.IsIdle(); }

  Turns turns;
  GroupQueue<Member> waiting;
  // Held from reading the head to swapping it. It guards the next members too.
  std::mutex writing;
  Deadline quiet_until;
  cluster::FencingToken* fencing_token = nullptr;  // Of the group under way.
};

// One table's part of a transaction.
struct Committer::Attempt {
  Attempt(Environment& env, TablePtr base) : draft(env, std::move(base)) {}

  Draft draft;
  // Replaces the swap, for a new table.
  std::function<Status(state::Sql&, const TableVersion&)> insert;
  const cluster::FencingToken* fencing_token = nullptr;
  TablePtr next;
  bool lost_swap = false;
  std::optional<size_t> failed_owner;

  bool changes_table() const { return next.get() != &draft.base(); }

  Status Record(state::Sql& sql) {
    if (insert) {
      LG_TRY(insert(sql, *next));
    } else {
      const state::Entry entry{.id = next->id,
                               .location = storage::CanonicalUri(next->metadata.location),
                               .metadata_location = next->metadata_location,
                               .epoch = next->epoch,
                               .is_self_contained = IsSelfContained(*next)};
      lost_swap = !LG_TRY(
          SwapPointer(sql, entry, draft.base().metadata_location, StoredBytesOf(next->metadata)));
      if (lost_swap) return TooManyLostSwaps();
      LG_TRY(fencing_token->Check(sql));
    }
    return draft.Record(sql, failed_owner);
  }
};

Committer::Committer(Environment& env, int64_t cache_bytes)
    : env_(env), heads_(cache_bytes), outlines_(cache_bytes / 4), runtimes_(env.clock) {}
Committer::~Committer() = default;

void Committer::Remember(const TablePtr& table) {
  constexpr int64_t kBytesPerSnapshot = 3 * kKiB;
  const int64_t snapshots = std::ssize(table->metadata.snapshots) + std::ssize(table->retired);
  heads_.Insert(CacheKey(*table), table,
                kBytesPerVersion + 2 * std::ssize(table->json) + snapshots * kBytesPerSnapshot);
}

TablePtr Committer::RememberOutline(const TableVersion& table) {
  constexpr int64_t kBytesPerField = 300;
  auto outline = std::make_shared<const TableVersion>(OutlineOf(table));
  int64_t bytes = kBytesPerVersion;
  for (const iceberg::Schema& schema : table.metadata.schemas)
    VisitFields(schema.fields, [&](const iceberg::Field&) { bytes += kBytesPerField; });
  for (const auto& [key, value] : table.metadata.properties)
    bytes += std::ssize(key) + std::ssize(value);
  outlines_.Insert(CacheKey(table), outline, bytes);
  return outline;
}

Result<TablePtr> Committer::Load(const state::Entry& entry) {
  if (entry.is_view) return Fail(ErrorKind::kNoSuchTable, "{} is a view", entry.name);
  if (TablePtr cached = heads_.Find(CacheKey(entry))) return cached;
  Result<TableVersion> read = ReadTableVersion(env_.store, entry);
  if (!read && read.error().kind == ErrorKind::kInvalid) read.error().kind = ErrorKind::kCorrupt;
  auto table = std::make_shared<TableVersion>(LG_TRY(std::move(read)));
  Remember(table);
  return table;
}

Result<TablePtr> Committer::Head(int64_t table_id) {
  std::string missing;
  while (true) {
    const state::Entry entry =
        LG_TRY(env_.database.Read([&](state::Sql& sql) { return GetEntry(sql, table_id); }));
    Result<TablePtr> table = Load(entry);
    // Later commits may have deleted the file meanwhile.
    if (!FailedWith(table, ErrorKind::kNotFound) || missing == entry.metadata_location)
      return table;
    missing = entry.metadata_location;
  }
}

Result<TablePtr> Committer::Outline(const state::Entry& entry) {
  if (TablePtr cached = outlines_.Find(CacheKey(entry))) return cached;
  Result<TablePtr> table = Load(entry);
  // Later commits may have deleted the file meanwhile.
  if (FailedWith(table, ErrorKind::kNotFound)) table = Head(entry.id);
  return RememberOutline(*LG_TRY(std::move(table)));
}

Result<TablePtr> Committer::Outline(int64_t table_id) {
  return Outline(
      LG_TRY(env_.database.Read([&](state::Sql& sql) { return GetEntry(sql, table_id); })));
}

std::shared_ptr<Turns> Committer::TurnsOf(int64_t table_id) {
  const std::shared_ptr<CommitQueue> queue = runtimes_.PartOf<CommitQueue>(table_id);
  return {queue, &queue->turns};
}

Status Committer::Land(std::span<Attempt> attempts) {
  Status status;
  for (Attempt& attempt : attempts) {
    attempt.next = attempt.draft.Seal();
    if (status) status = attempt.draft.WriteFiles();
  }
  // Before the swap, so that a load right after it need not parse the file.
  for (const Attempt& attempt : attempts) Remember(attempt.next);
  if (status) {
    status = env_.database.Write([&](state::Sql& sql) -> Status {
      for (const Attempt& attempt : attempts) sql.QueueFor(attempt.next->id);
      for (Attempt& attempt : attempts) LG_TRY(attempt.Record(sql));
      return {};
    });
  }
  if (IsUnknownOutcome(status)) {
    const auto changed = std::ranges::find_if(attempts, &Attempt::changes_table);
    if (changed == attempts.end()) return status;
    const auto entry =
        env_.database.Read([&](state::Sql& sql) { return GetEntry(sql, changed->next->id); });
    // Not seeing it proves nothing: it may still turn up when the database recovers.
    if (!entry || entry->metadata_location != changed->next->metadata_location) return status;
    status = {};
  }
  for (Attempt& attempt : attempts) {
    if (!attempt.changes_table()) continue;
    heads_.Erase(CacheKey(status ? attempt.draft.base() : *attempt.next));
    if (!status) {
      attempt.draft.DeleteFiles();
      continue;
    }
    attempt.draft.OnCommitted();
    if (const std::string key = CacheKey(attempt.draft.base()); outlines_.Find(key)) {
      outlines_.Erase(key);
      RememberOutline(*attempt.next);
    }
    runtimes_.Announce({*attempt.next, &attempt.draft.base()});
  }
  return status;
}

// A failure here fails no commit: the next one tries again.
void Committer::Retire(CommitQueue& queue, Draft& draft) {
  const Settings settings = draft.settings();
  if (!settings.cleans_up()) return;
  const Status retired = draft.Apply(kRetention, [&](Draft&) -> Status {
    if (!LG_TRY(RetireSnapshots(draft, settings)).cut_short) return {};
    metrics::NoteSnapshotsCutShort(draft.base().id);
    if (HasPassed(queue.quiet_until)) {
      queue.quiet_until = DeadlineIn(10 * kMinuteMs);
      LogWarning(
          "{} commits so often that its list of snapshots is at its bound, which can fail a long "
          "MERGE or a paused stream; see lakegate.snapshots.max",
          draft.table().location);
    }
    return {};
  });
  if (!retired) LogWarning("cannot retire snapshots: {}", retired.error().message);
}

Result<bool> Committer::TryGroup(CommitQueue& queue, int64_t table_id,
                                 std::vector<Member*>& members, bool& retire) {
  Attempt attempt(env_, LG_TRY(Head(table_id)));
  attempt.fencing_token = queue.fencing_token;
  std::vector<Status> statuses;
  statuses.reserve(members.size());
  for (size_t i = 0; i < members.size(); ++i) {
    statuses.push_back(ApplySparingTransactions(attempt.draft, i, members[i]->change));
    if (LG_TRY(FailedOnAnOldHead(attempt.draft, statuses.back()))) return false;
  }

  if (std::ranges::any_of(statuses, &Status::has_value)) {
    if (retire) Retire(queue, attempt.draft);
    Status landed = Land({&attempt, 1});
    if (attempt.lost_swap) {
      queue.fencing_token->NoteLostSwap();
      return false;
    }
    if (attempt.failed_owner == kRetention) {
      retire = false;
      return false;
    }
    if (attempt.failed_owner) {
      members[*attempt.failed_owner]->result = std::unexpected(landed.error());
      members.erase(members.begin() + static_cast<ptrdiff_t>(*attempt.failed_owner));
      return false;
    }
    // Refused members get this error too, since a change that has not landed may have caused
    // theirs.
    LG_TRY(std::move(landed));
  }
  for (size_t i = 0; i < members.size(); ++i) {
    members[i]->result = statuses[i].transform([&] { return attempt.next; });
  }
  return true;
}

void Committer::CommitGroup(CommitQueue& queue, int64_t table_id, std::span<Member* const> group) {
  std::vector<Member*> members;
  for (Member* member : group) {
    if (HasPassed(member->deadline) ||
        (member->change.is_abandoned && member->change.is_abandoned())) {
      member->result = Fail(ErrorKind::kOverloaded, "the commit waited too long; send it again");
    } else {
      members.push_back(member);
    }
  }
  bool retire = true;
  Result<bool> done = members.empty();
  for (size_t tries = members.size() + kMaxLostSwaps; done && !*done; --tries) {
    done = tries == 0 ? TooManyLostSwaps()
                      : GuardedChange([&] { return TryGroup(queue, table_id, members, retire); });
  }
  if (done) return;
  // Such as a new location that cannot be written: the fault of one change, not of its group.
  const bool refused =
      done.error().kind == ErrorKind::kForbidden || done.error().kind == ErrorKind::kInvalid;
  for (Member* member : members) {
    member->result = std::unexpected(done.error());
    if (refused && members.size() > 1) CommitGroup(queue, table_id, std::array{member});
  }
}

Result<TablePtr> Committer::Commit(int64_t table_id, const Change& change) {
  const metrics::QueuedCommit queued_commit(table_id);
  const std::shared_ptr<CommitQueue> queue = runtimes_.PartOf<CommitQueue>(table_id);
  queue->turns.Enter(change.claim);
  Member member{change, DeadlineIn(kMaxQueueMs)};
  const bool queued =
      queue->waiting.Run(member, {kMaxGroupSize, kMaxWaiting}, [&](std::span<Member* const> group) {
        const std::lock_guard lock(queue->writing);
        cluster::FencingToken fencing_token(env_.cluster, table_id);
        queue->fencing_token = &fencing_token;
        CommitGroup(*queue, table_id, group);
        queue->fencing_token = nullptr;
      });
  queue->turns.Leave(change.claim);
  if (!queued)
    return Fail(ErrorKind::kOverloaded, "{} commits wait for this table already", kMaxWaiting);
  return member.result;
}

Status Committer::CommitTogether(const std::map<int64_t, Change>& changes) {
  std::vector<std::shared_ptr<CommitQueue>> queues;
  for (const auto& [table_id, change] : changes) {
    queues.push_back(runtimes_.PartOf<CommitQueue>(table_id));
    queues.back()->turns.Enter(change.claim);
  }
  const Status status = GuardedChange([&]() -> Status {
    // In order of id, so that two transactions cannot wait for each other.
    std::vector<std::unique_lock<std::mutex>> locks;
    locks.reserve(queues.size());
    for (const auto& queue : queues) locks.emplace_back(queue->writing);
    std::vector<cluster::FencingToken> fencing_tokens;
    fencing_tokens.reserve(changes.size());
    for (const int64_t table_id : std::views::keys(changes))
      fencing_tokens.emplace_back(env_.cluster, table_id);
    for (int tries = 0; tries < kMaxLostSwaps; ++tries) {
      std::vector<Attempt> attempts;
      attempts.reserve(changes.size());
      for (const auto& [table_id, change] : changes) {
        if (change.is_abandoned && change.is_abandoned())
          return Fail(ErrorKind::kOverloaded, "the client has gone");
        Draft& draft = attempts.emplace_back(env_, LG_TRY(Head(table_id))).draft;
        attempts.back().fencing_token = &fencing_tokens[attempts.size() - 1];
        const Status applied = ApplySparingTransactions(draft, 0, change);
        if (LG_TRY(FailedOnAnOldHead(draft, applied))) return TooManyLostSwaps();
        LG_TRY(applied);
        if (tries == 0) Retire(*queues[attempts.size() - 1], draft);
      }
      Status landed = Land(attempts);
      const auto again = [](const Attempt& a) {
        return a.lost_swap || a.failed_owner == kRetention;
      };
      if (std::ranges::none_of(attempts, again)) return landed;
      for (size_t i = 0; i < attempts.size(); ++i) {
        if (attempts[i].lost_swap) fencing_tokens[i].NoteLostSwap();
      }
    }
    return TooManyLostSwaps();
  });
  for (const auto& [queue, change] : std::views::zip(queues, std::views::values(changes)))
    queue->turns.Leave(change.claim);
  return status;
}

Result<TablePtr> Committer::Create(
    const Change& change, const std::function<Status(state::Sql&, const TableVersion&)>& insert) {
  Attempt attempt(env_, std::make_shared<TableVersion>(env_.random.PositiveId()));
  attempt.insert = insert;
  LG_TRY(attempt.draft.Apply(0, change.apply));
  LG_TRY(Land({&attempt, 1}));
  return attempt.next;
}

}  // namespace lakegate::table
