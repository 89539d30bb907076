#include "server/commits.h"

#include "ingest/publish/publisher.h"
#include "ingest/stage/stager.h"
#include "optimize/retyped.h"
#include "server/monitor/commit_notes.h"
#include "state/scans.h"

namespace lakegate::server {
namespace {

using table::TablePtr;

constexpr int64_t kDrainWaitMs = 30 * kSecondMs;
// A client that goes on scanning is recorded again after this, so that it stays among the latest.
constexpr int64_t kScanRenewalMs = 10 * kMinuteMs;
constexpr size_t kMaxTablesPerTransaction = 100;

// A failure may be told only when it is certain that the commit is not in the table.
std::unexpected<Error> Unsure(const Error& error) {
  return UnknownOutcome("cannot tell whether the commit has landed: {}", error.message);
}

bool WillRetry(const table::TableVersion& table, const Client& client) {
  if (client.retries != Retries::kAsTheTableSays) return client.retries == Retries::kAlways;
  return table.metadata.Property("commit.retry.num-retries") != "0";
}

}  // namespace

Status Commits::NoteScan(const catalog::TableName& name, const Client& client) {
  table::Environment& env = committer_.env();
  int64_t table_id = 0;
  const auto recorded_ms =
      LG_TRY(env.database.Read([&](state::Sql& sql) -> Result<std::optional<int64_t>> {
        table_id = LG_TRY(Find(sql, name, catalog::Kind::kTable)).id;
        return FindScan(sql, table_id, client.id);
      }));
  const int64_t now_ms = env.clock.NowMs();
  if (recorded_ms && now_ms - *recorded_ms < kScanRenewalMs) return {};
  return env.database.Write(
      [&](state::Sql& sql) { return RecordScan(sql, table_id, client.id, now_ms); });
}

Result<bool> Commits::MayAppendsBeMerges(const Target& target, const Client& client) {
  const auto& [table, request] = target;
  const table::Author author = request->AuthorOfAppends(table->settings, client.library);
  if (author != table::Author::kJavaProgram) return author == table::Author::kSqlEngine;
  // The library reports no scan of an empty table. Assuming one costs a plain append one retry.
  if (!request->parent_id() && WillRetry(*table, client)) return true;
  return LG_TRY(committer_.env().database.Read(
                    [&](state::Sql& sql) { return FindScan(sql, table->id, client.id); }))
      .has_value();
}

Result<bool> Commits::HaveLanded(std::span<const Target> targets) {
  for (const auto& [table, request] : targets) {
    // They land together, so one is proof for all.
    if (!request->snapshot_id()) continue;
    Result<bool> landed = request->HasLanded(committer_.env(), *table);
    return FailedWith(landed, ErrorKind::kUnavailable) ? Unsure(landed.error()) : landed;
  }
  return false;
}

// Rows that were acknowledged before a truncate, or before the load on which a MERGE or DELETE
// rests, must not turn up after it. Later rows are concurrent with the statement, and may.
Result<bool> Commits::MustFollowStagedRows(const Target& target) {
  using enum table::Request::Effect;
  const table::Request::Effect effect = target.request->effect();
  // On a table with a key, the order of two appends decides which row stays.
  const bool has_key = !target.table->metadata.schema().identifier_field_ids.empty();
  if (effect == kKeepsRows || (effect == kAddsRows && !has_key)) return false;
  // If this commit holds the turn, its refused attempt has published the staged rows already.
  const std::optional<int64_t> holder = committer_.TurnsOf(target.table->id)->Holder();
  if (holder && holder == target.request->claim()) return false;
  return effect == kSweepsRows ? true : publisher_.HasRowsThatALoadMissed(target.table->id);
}

Result<TablePtr> Commits::Land(std::span<const Target> targets, const Client& client,
                               const state::Step& also) {
  for (const auto& [table, request] : targets)
    LG_TRY(request->Prepare(committer_.env(), *table, memory_));
  std::vector<std::shared_ptr<void>> pauses;
  std::map<int64_t, table::Change> changes;
  for (const Target& target : targets) {
    const int64_t id = target.table->id;
    if (LG_TRY(MayAppendsBeMerges(target, client))) target.request->TakeAppendsForMerges();
    const bool may_strand = target.request->MayStrandRows(target.table->metadata);
    if (may_strand || LG_TRY(MustFollowStagedRows(target)))
      LG_TRY(publisher_.PublishAll(id, kDrainWaitMs));
    if (may_strand) {
      // Most were published above, so producers wait only for the few that came meanwhile.
      pauses.push_back(stager_.Pause(id));
      LG_TRY(publisher_.PublishAll(id, kDrainWaitMs));
    }
    const bool takes_step = also && &target == &targets.front();
    const auto apply = [&target, &also, takes_step](table::Draft& draft) {
      if (takes_step) draft.Require(also);
      return optimize::ApplyUnlessOutdated(
          draft, [&](table::Draft&) { return target.request->Apply(draft); });
    };
    changes[id] = {apply, client.is_gone, target.request->claim()};
  }
  const int64_t first = targets[0].table->id;
  if (changes.size() == 1) return committer_.Commit(first, changes[first]);
  LG_TRY(committer_.CommitTogether(changes));
  return targets[0].table;
}

void Commits::GrantTurn(const Target& target, const Client& client) {
  const table::TableVersion& table = *target.table;
  const std::optional<int64_t> claim = target.request->claim();
  // A request that was refused before it was prepared has not followed the staged rows yet.
  if (!claim || !target.request->is_prepared() || table.settings.turn_ms == 0 ||
      !WillRetry(table, client)) {
    return;
  }
  committer_.TurnsOf(table.id)->Grant(*claim, table.settings.turn_ms, client.id, client.is_gone);
}

Result<TablePtr> Commits::Run(std::span<const Target> targets, const Client& client,
                              const state::Step& also) {
  const auto with_snapshot = std::ranges::find_if(
      targets, [](const Target& t) { return t.request->snapshot_id().has_value(); });
  const auto note = [&](const Result<TablePtr>& landed) {
    for (const auto& [table, request] : targets)
      NoteCommit(committer_, table->id, *request, landed);
  };
  if (with_snapshot == targets.end() && !targets[0].request->claim()) {
    Result<TablePtr> landed = Land(targets, client, also);
    if (FailedWith(landed, ErrorKind::kConflict)) note(landed);
    return landed;
  }

  const Target& lead = with_snapshot == targets.end() ? targets[0] : *with_snapshot;
  const auto resends = in_flight_.Hold(*lead.request->claim());
  std::unique_lock lock(*resends);
  if (!LG_TRY(HaveLanded(targets))) {
    Result<TablePtr> landed = Land(targets, client, also);
    // Another process may have taken a resend, and an unknown outcome may be known by now.
    if (landed || !LG_TRY(HaveLanded(targets))) {
      note(landed);
      lock.unlock();
      if (FailedWith(landed, ErrorKind::kConflict) && targets.size() == 1) GrantTurn(lead, client);
      return landed;
    }
  }
  Result<TablePtr> head = committer_.Head(targets[0].table->id);
  return head ? head : Unsure(head.error());
}

Result<TablePtr> Commits::Create(TableCommit& commit, const state::Step& also) {
  const auto resends = in_flight_.Hold(commit.request.snapshot_id().value_or(0));
  const std::lock_guard lock(*resends);
  Result<TablePtr> existing = tables_.Load(commit.name);
  if (FailedWith(existing, ErrorKind::kNoSuchTable)) {
    LG_TRY(commit.request.Prepare(committer_.env(), {}, memory_));
    Result<TablePtr> created = tables_.CreateFrom(commit.name, commit.request, also);
    if (!FailedWith(created, ErrorKind::kAlreadyExists)) return created;
    // Another node may have taken a resend.
    existing = tables_.Load(commit.name);
    if (FailedWith(existing, ErrorKind::kNoSuchTable)) return created;
  }
  if (!existing) return Unsure(existing.error());
  const Result<bool> landed = commit.request.HasLanded(committer_.env(), **existing);
  if (FailedWith(landed, ErrorKind::kUnavailable)) return Unsure(landed.error());
  if (landed.value_or(false)) return existing;
  return Fail(ErrorKind::kConflict, "Requirement failed: table already exists");
}

Result<Commits::Target> Commits::TargetOf(TableCommit& commit) {
  const Result<TablePtr> table = tables_.Load(commit.name);
  // This may be the resend of a commit that has landed.
  if (FailedWith(table, ErrorKind::kUnavailable)) return Unsure(table.error());
  return Target{LG_TRY(table), &commit.request};
}

Result<TablePtr> Commits::Commit(TableCommit& commit, const Client& client,
                                 const state::Step& also) {
  if (commit.request.creates_table()) return Create(commit, also);
  return Run(std::array{LG_TRY(TargetOf(commit))}, client, also);
}

Status Commits::CommitTogether(std::span<TableCommit> commits, const Client& client,
                               const state::Step& also) {
  if (commits.empty()) return {};
  if (commits.size() == 1) return Commit(commits[0], client, also).transform([](const auto&) {});
  if (commits.size() > kMaxTablesPerTransaction) {
    return Fail(ErrorKind::kTooLarge, "a transaction may change at most {} tables",
                kMaxTablesPerTransaction);
  }
  std::vector<Target> targets;
  for (TableCommit& commit : commits) {
    if (commit.request.creates_table())
      return Invalid("create {} in a commit of its own", ToString(commit.name));
    targets.push_back(LG_TRY(TargetOf(commit)));
  }
  const auto id = [](const Target& target) { return target.table->id; };
  std::ranges::sort(targets, {}, id);
  if (std::ranges::adjacent_find(targets, {}, id) != targets.end())
    return Invalid("a transaction names a table twice");
  return Run(targets, client, also).transform([](const auto&) {});
}

}  // namespace lakegate::server
