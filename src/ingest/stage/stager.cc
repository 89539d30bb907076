#include "ingest/stage/stager.h"

#include <map>
#include <shared_mutex>
#include <thread>

#include "base/guarded.h"
#include "cluster/cluster.h"
#include "state/files.h"
#include "table/authors.h"

namespace lakegate::ingest {
namespace {

// The gateway's memory budget bounds a group's bytes.
constexpr size_t kMaxGroupSize = 256;
constexpr size_t kMaxWaiting = 4096;
// On slow storage a request would otherwise wait out another group's write before its own. Groups
// need no order, since a producer has one request in flight.
constexpr int kGroupsAtOnce = 8;
constexpr int64_t kStaggerMs = 8;
constexpr size_t kMaxGroupsPerTransaction = 256;
// A transaction that hangs must not hold up the tables that are not in it.
constexpr int kTransactionsAtOnce = 4;
constexpr int64_t kTransactionStaggerMs = 30;
constexpr int64_t kMaxPauseMs = 30 * kSecondMs;
constexpr auto kPausePoll = std::chrono::milliseconds(50);

std::unexpected<Error> BeingChanged() {
  return Fail(ErrorKind::kOverloaded, "the table is being changed; send it again");
}

// Takes the table's next number, or sets `paused` and fails.
Result<state::NextTicket> TakeNumber(state::Sql& sql, int64_t table_id, bool& paused) {
  const state::NextTicket next = LG_TRY(TakeTicketNumber(sql, table_id));
  paused = next.is_paused;
  if (paused) return BeingChanged();
  return next;
}

// Runs accept(sql, paused) as a transaction, and again while another node pauses staging.
template <typename Accept>
auto WriteUnlessPaused(state::Database& database, const Accept& accept) {
  for (const Deadline deadline = DeadlineIn(kMaxPauseMs);;) {
    bool paused = false;
    auto accepted = database.Write([&](state::Sql& sql) { return accept(sql, paused); });
    if (!paused || HasPassed(deadline)) return accepted;
    std::this_thread::sleep_for(kPausePoll);
  }
}

// A staged object in the making, with its ticket.
struct Object {
  const table::TableVersion* table = nullptr;
  std::vector<const Submission*> submissions;
  std::string bytes{kStagedHeader};
  state::Ticket ticket;
};

std::string NewUri(table::Environment& env, const table::TableVersion& table) {
  return StagedUri(table.metadata.location, env.random.Uuid());
}

// Gives their part of the ticket's text.
std::string AppendSlices(std::string& object, const Submission& rows) {
  std::string text;
  for (const Slice& slice : rows.slices) text += AppendSlice(object, slice);
  return text;
}

void AddToTicket(state::Ticket& ticket, const Submission& rows, std::string_view slices) {
  ticket.slices += slices;
  ticket.rows += rows.rows;
  ticket.size_bytes += rows.size_bytes;
  if (rows.instant_ms != 0) ticket.instant_ms = rows.instant_ms;
}

Status CheckStillFits(state::Sql& sql, const Submission& rows, int64_t epoch) {
  if (rows.epoch != epoch) {
    return Fail(ErrorKind::kOverloaded,
                "the table's schema changed while the request was read; send it again");
  }
  return rows.instant_ms == 0 ? Status() : CheckWriteJob(sql, rows.table->id, rows.instant_ms);
}

// In order of table id, and for one table in the order given. A ticket pins one write job.
std::vector<Object> PackObjects(table::Environment& env,
                                std::span<const Submission* const> submissions) {
  std::multimap<int64_t, const Submission*> by_table;
  for (const Submission* rows : submissions) by_table.emplace(rows->table->id, rows);
  std::vector<Object> objects;
  for (const Submission* rows : std::views::values(by_table)) {
    if (rows->slices.empty()) continue;
    if (objects.empty() || objects.back().table->id != rows->table->id ||
        (objects.back().ticket.instant_ms != 0 && rows->instant_ms != 0)) {
      objects.push_back({.table = rows->table.get(), .ticket = {.uri = NewUri(env, *rows->table)}});
    }
    Object& object = objects.back();
    object.submissions.push_back(rows);
    AddToTicket(object.ticket, *rows, AppendSlices(object.bytes, *rows));
  }
  return objects;
}

// Gives the ticket's number, which is 0 if it is held.
Result<int64_t> AcceptObject(state::Sql& sql, const Object& object, const Terms& terms,
                             int64_t now_ms, bool& paused) {
  const Holder& hold = terms.hold;
  const int64_t table_id = object.table->id;
  const state::NextTicket next =
      hold ? state::NextTicket{.epoch = LG_TRY(GetEntry(sql, table_id)).epoch}
           : LG_TRY(TakeNumber(sql, table_id, paused));
  for (const Submission* rows : object.submissions) LG_TRY(CheckStillFits(sql, *rows, next.epoch));
  state::Ticket ticket = object.ticket;
  ticket.number = next.number;
  ticket.staged_ms = now_ms;
  table::AddAuthors(ticket.authors, terms.sender.author);
  LG_TRY(hold ? hold(sql, table_id, ticket) : InsertTicket(sql, table_id, ticket));
  return ticket.number;
}

Result<Acknowledgement> AcceptObjects(state::Sql& sql, int64_t table_id,
                                      std::span<const Object> objects, const Terms& terms,
                                      int64_t now_ms, bool& paused) {
  if (table_id != 0) sql.QueueFor(table_id);
  for (const Object& object : objects) sql.QueueFor(object.table->id);
  if (LG_TRY(IsResend(sql, table_id, terms.sender)))
    return AcknowledgeAgain(sql, table_id, terms.sender, terms.deliveries[0].body_hash);
  Acknowledgement accepted{.table_id = table_id};
  for (const Object& object : objects) {
    const int64_t number = LG_TRY(AcceptObject(sql, object, terms, now_ms, paused));
    if (object.table->id == table_id) accepted.ticket = number;
  }
  LG_TRY(RecordDeliveries(sql, table_id, terms.sender, terms.deliveries, accepted.ticket, now_ms));
  if (terms.also) LG_TRY(terms.also(sql));
  return accepted;
}

}  // namespace

struct Stager::Member {
  const Submission& submission;
  const Terms& terms;
  std::string slices;
  Result<Acknowledgement> result;
};

struct Stager::StagingQueue final : table::RuntimePart {
  std::shared_lock<std::shared_mutex> Enter() {
    const std::lock_guard passing(gate);
    return std::shared_lock(staging);
  }

  GroupQueue<Member> waiting;
  // Groups share `staging`, and a pause takes it whole. The gate keeps new groups from starving a
  // pause.
  std::mutex gate;
  std::shared_mutex staging;
};

// The requests whose rows are in one staged object.
struct Stager::Group {
  enum class Fate {
    // Each member has its result.
    kSettled,
    // Another transaction has locked the table, or the table is gone.
    kNotReached,
    kPaused,
  };
  // The last number of each producer in each table, as far as this transaction has moved it.
  using Sequences = std::map<std::pair<int64_t, std::string_view>, int64_t>;

  void Ask(state::Sql& sql) {
    next = TryTakeTicketNumber(sql, table_id);
    stored_sequences.clear();
    for (const Member* member : members)
      stored_sequences.push_back(AskLastSequence(sql, table_id, member->terms.sender));
  }

  Status Settle(state::Sql& sql, Sequences& sequences, int64_t now_ms) {
    has_ticket = false;
    const std::optional<state::NextTicket> taken = LG_TRY(next());
    fate = !taken ? Fate::kNotReached : taken->is_paused ? Fate::kPaused : Fate::kSettled;
    if (!taken || taken->is_paused) return {};
    state::Ticket ticket{.number = taken->number, .uri = uri, .staged_ms = now_ms};
    for (const auto& [member, stored] : std::views::zip(members, stored_sequences)) {
      const Terms& terms = member->terms;
      int64_t& last =
          sequences.try_emplace({table_id, terms.sender.producer}, LG_TRY(stored())).first->second;
      member->result = [&]() -> Result<Acknowledgement> {
        if (LG_TRY(IsResend(terms.sender, last)))
          return AcknowledgeAgain(sql, table_id, terms.sender, terms.deliveries[0].body_hash);
        LG_TRY(CheckStillFits(sql, member->submission, taken->epoch));
        return Acknowledgement{.table_id = table_id, .ticket = ticket.number};
      }();
      if (FailedWith(member->result, ErrorKind::kUnavailable))
        return std::unexpected(member->result.error());
      if (!member->result || member->result->duplicate) continue;
      LG_TRY(
          RecordDeliveries(sql, table_id, terms.sender, terms.deliveries, ticket.number, now_ms));
      last += std::ssize(terms.deliveries);
      AddToTicket(ticket, member->submission, member->slices);
      table::AddAuthors(ticket.authors, terms.sender.author);
    }
    has_ticket = !ticket.slices.empty();
    return has_ticket ? InsertTicket(sql, table_id, ticket) : Status();
  }

  std::span<Member* const> members;
  int64_t table_id = 0;
  std::string uri;
  state::Later<std::optional<state::NextTicket>> next;
  std::vector<state::Later<int64_t>> stored_sequences;

  Status transaction;
  Fate fate = Fate::kNotReached;
  bool has_ticket = false;
};

// Taking a ticket's number locks the table, which covers all else that is read here.
void Stager::AcceptTogether(std::span<Group* const> groups, bool waits) {
  const Status status = GuardedChange([&] {
    return env_.database.Transact(state::Access::kWriteUnderLocks, [&](state::Sql& sql) -> Status {
      if (waits) sql.QueueFor(groups[0]->table_id);
      for (Group* group : groups) group->Ask(sql);
      Group::Sequences sequences;
      for (Group* group : groups) LG_TRY(group->Settle(sql, sequences, env_.clock.NowMs()));
      return {};
    });
  });
  for (Group* group : groups) group->transaction = status;
}

Status Stager::Accept(Group& group) {
  using enum Group::Fate;
  // If this queue is full, the group goes on alone.
  accepting_.Run(
      group, {kMaxGroupsPerTransaction, kMaxWaiting, kTransactionsAtOnce, kTransactionStaggerMs},
      [&](std::span<Group* const> groups) { AcceptTogether(groups, /*waits=*/false); });
  for (const Deadline deadline = DeadlineIn(kMaxPauseMs);
       group.transaction && group.fate != kSettled;) {
    if (HasPassed(deadline)) return BeingChanged();
    if (group.fate == kPaused) std::this_thread::sleep_for(kPausePoll);
    AcceptTogether(std::array{&group}, /*waits=*/true);
    if (group.transaction && group.fate == kNotReached)
      return Fail(ErrorKind::kNoSuchTable, "Table does not exist: it was just dropped");
  }
  return group.transaction;
}

void Stager::StageGroup(StagingQueue& queue, std::span<Member* const> members) {
  const auto lock = queue.Enter();
  const table::TableVersion& table = *members[0]->submission.table;
  Group group{members, table.id, NewUri(env_, table)};
  const Status status = Guarded([&]() -> Status {
    std::string object(kStagedHeader);
    for (Member* member : members) member->slices = AppendSlices(object, member->submission);
    LG_TRY(env_.store.Put(group.uri, object));
    return Accept(group);
  });
  if (status ? !group.has_ticket : !IsUnknownOutcome(status))
    std::ignore = env_.store.Delete(group.uri);
  if (status) return;
  for (Member* member : members) member->result = std::unexpected(status.error());
}

Result<Acknowledgement> Stager::StageAlone(std::span<const Submission* const> submissions,
                                           const Terms& terms) {
  const int64_t table_id = submissions.empty() ? 0 : submissions[0]->table->id;
  const std::vector<Object> objects = PackObjects(env_, submissions);
  if (objects.empty() && terms.sender.producer.empty() && !terms.also)
    return Acknowledgement{.table_id = table_id};

  // Entered in order of id, as pauses are taken.
  std::map<int64_t, std::shared_ptr<StagingQueue>> queues;
  std::vector<std::shared_lock<std::shared_mutex>> locks;
  for (const Object& object : objects) {
    std::shared_ptr<StagingQueue>& queue = queues[object.table->id];
    if (queue) continue;
    queue = runtimes_.PartOf<StagingQueue>(object.table->id);
    locks.push_back(queue->Enter());
  }
  const Status written = env_.io.ForEach(objects.size(), [&](size_t i) {
    return Guarded([&] { return env_.store.Put(objects[i].ticket.uri, objects[i].bytes); });
  });
  Result<Acknowledgement> accepted = written.and_then([&] {
    return WriteUnlessPaused(env_.database, [&](state::Sql& sql, bool& paused) {
      return AcceptObjects(sql, table_id, objects, terms, env_.clock.NowMs(), paused);
    });
  });
  if (accepted ? accepted->duplicate : !IsUnknownOutcome(accepted)) {
    for (const Object& object : objects) std::ignore = env_.store.Delete(object.ticket.uri);
  }
  return accepted;
}

Result<Acknowledgement> Stager::Stage(std::span<const Submission* const> submissions,
                                      const Terms& terms) {
  if (terms.inspect) {
    for (const Submission* rows : submissions) LG_TRY(terms.inspect(*rows));
  }
  if (submissions.size() != 1 || submissions[0]->slices.empty() ||
      submissions[0]->instant_ms != 0 || terms.also || terms.hold || !terms.sender.scope.empty()) {
    return StageAlone(submissions, terms);
  }
  const std::shared_ptr<StagingQueue> queue =
      runtimes_.PartOf<StagingQueue>(submissions[0]->table->id);
  Member member{*submissions[0], terms};
  const auto work = [&](std::span<Member* const> group) { StageGroup(*queue, group); };
  if (!queue->waiting.Run(member, {kMaxGroupSize, kMaxWaiting, kGroupsAtOnce, kStaggerMs}, work))
    return Fail(ErrorKind::kOverloaded, "{} requests wait for this table already", kMaxWaiting);
  return member.result;
}

std::shared_ptr<void> Stager::Pause(int64_t table_id) {
  const std::shared_ptr<StagingQueue> queue = runtimes_.PartOf<StagingQueue>(table_id);
  const std::lock_guard gate(queue->gate);
  queue->staging.lock();
  return {queue.get(), [queue, others = env_.cluster.PauseStaging(table_id)](void*) mutable {
            others.reset();
            queue->staging.unlock();
          }};
}

}  // namespace lakegate::ingest
