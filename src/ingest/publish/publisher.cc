#include "ingest/publish/publisher.h"

#include "base/guarded.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/metrics_publishing.h"
#include "cluster/cluster.h"
#include "ingest/publish/publish.h"
#include "keyed/change_format.h"
#include "state/staging.h"

namespace lakegate::ingest {
namespace {

// Publishing mostly waits for storage. The memory budget limits how many large runs there are.
constexpr int kWorkersPerCore = 8;
constexpr int kMinLargeRuns = 4;
constexpr int64_t kMemoryWaitMs = 10 * kMinuteMs;
constexpr int64_t kIndexPollMs = 20;
// A run starts this much before the table's interval is over, or a tenth of it if that is less.
constexpr int64_t kMaxLeadMs = 2 * kSecondMs;
constexpr int64_t kLoadBurst = 20;
constexpr int64_t kRetryMs = 5 * kSecondMs;
constexpr int kMaxAsks = 3;
constexpr int kMaxLostRuns = 5;
constexpr int64_t kMaxBacklogBytes = 4 * kGiB;
constexpr int64_t kMaxBacklogTickets = 5 * kMaxTicketsPerRun;

// What a table's settings say about the time at which its rows are published.
struct Rules {
  explicit Rules(const table::Settings& settings)
      : delay_ms(settings.publish_interval_ms -
                 std::min(settings.publish_interval_ms / 10, kMaxLeadMs)),
        size_bytes(std::min(settings.target_file_bytes, kMaxBacklogBytes / 2)) {}

  int64_t MsUntilDue(const state::Backlog& backlog, int64_t now_ms) const {
    if (backlog.has_files || backlog.tickets >= kMaxTicketsPerRun ||
        backlog.size_bytes >= size_bytes)
      return 0;
    const int64_t age_ms = now_ms - backlog.oldest_ms;
    // The clock may have been set back since the rows were staged.
    return age_ms < -kMinuteMs ? 0 : std::max<int64_t>(delay_ms - std::max<int64_t>(age_ms, 0), 0);
  }

  int64_t delay_ms;
  int64_t size_bytes;
};

// More than an append of these rows holds at once.
int64_t AppendBytes(const table::TableVersion& table, const state::Backlog& backlog) {
  constexpr int64_t kBytesPerColumn = 16 * kKiB;
  return kMiB + 4 * backlog.size_bytes + kBytesPerColumn * table.metadata.last_column_id;
}

// Whether a run failed only because another node was quicker, or took the table over.
bool LostRace(const cluster::Cluster& cluster, const Status& outcome) {
  return cluster.is_shared() &&
         (FailedWith(outcome, ErrorKind::kConflict) || FailedWith(outcome, ErrorKind::kOverloaded));
}

int64_t MsUntil(Deadline deadline) {
  return std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now())
      .count();
}

Status OutcomeOf(const cluster::Answer& answer) {
  if (answer.status / 100 == 2) return {};
  const Json reply = ParseJson(answer.body).value_or(Json());
  const Json* error = Member(reply, "error");
  return Fail(answer.status == 429 ? ErrorKind::kOverloaded : ErrorKind::kUnavailable, "{}",
              Get<std::string>(error == nullptr ? reply : *error, "message")
                  .value_or(fmt::format("the table's committer answered {}", answer.status)));
}

}  // namespace

struct Publisher::Publishing final : table::RuntimePart {
  bool IsIdle() override { return missed <= missed_in_state; }

  std::mutex mutex;
  std::condition_variable run_ended;
  std::optional<Rules> rules;
  // Whether the next run is for someone who does not want to wait until the backlog is due.
  bool is_asked = false;
  bool is_running = false;
  int64_t runs = 0;
  Status last_outcome;
  int64_t retry_at_ms = 0;
  // The highest ticket that someone waits for.
  int64_t wanted = 0;
  // The highest ticket that a load went without, until nothing is staged, and the highest such
  // ticket that this node has stored for the others.
  int64_t missed = 0;
  int64_t missed_in_state = 0;
  // The token bucket of loads, as the time at which it will be full again.
  int64_t refilled_at_ms = 0;
};

Publisher::Publisher(table::Committer& committer, Scheduler& scheduler, ThreadPool& cpu,
                     int64_t memory_bytes, keyed::Indexes& indexes, Gateway& gateway)
    : committer_(committer),
      env_(committer.env()),
      has_workers_(scheduler.has_threads()),
      memory_(memory_bytes),
      deleter_(env_.store, scheduler.has_threads()),
      resources_{committer,
                 cpu,
                 memory_bytes / std::clamp<int64_t>(memory_bytes / (64 * kMiB), kMinLargeRuns,
                                                    std::max(kMinLargeRuns, CoreCount())),
                 indexes,
                 gateway,
                 deleter_},
      queue_(scheduler, {"publishing", kWorkersPerCore * CoreCount(), kRetryMs},
             std::bind_front(&Publisher::Run, this)),
      subscription_(committer.runtimes().Subscribe(std::bind_front(&Publisher::OnCommit, this))) {
  queue_.Start();
}

std::shared_ptr<Publisher::Publishing> Publisher::PublishingOf(int64_t table_id) {
  return committer_.runtimes().PartOf<Publishing>(table_id);
}

void Publisher::OnCommit(const table::CommitEvent& event) {
  const auto publishing = committer_.runtimes().FindPart<Publishing>(event.table.id);
  if (publishing == nullptr) return;
  const std::lock_guard lock(publishing->mutex);
  publishing->rules.emplace(event.table.settings);
}

void Publisher::NoteStaged(const table::TableVersion& table, bool has_files) {
  queue_.Wake(table.id, has_files ? 0 : Rules(table.settings).delay_ms);
}

Result<std::pair<int64_t, int64_t>> Publisher::Waiting(int64_t table_id) {
  return env_.database.Read([&](state::Sql& sql) { return WaitingRange(sql, table_id); });
}

Result<TaskQueue::Next> Publisher::TimeUntilDue(int64_t table_id, Publishing& publishing) {
  std::unique_lock lock(publishing.mutex);
  const int64_t missed = publishing.missed;
  const int64_t rest_ms = publishing.retry_at_ms - env_.clock.SteadyMs();
  lock.unlock();
  const state::Backlog backlog =
      LG_TRY(env_.database.Read([&](state::Sql& sql) { return BacklogOf(sql, table_id); }));
  if (backlog.tickets == 0) {
    lock.lock();
    if (publishing.missed == missed) publishing.missed = 0;
    return std::nullopt;
  }
  if (!env_.cluster.Leads(table_id)) return std::nullopt;
  const Result<table::TablePtr> table = committer_.Outline(table_id);
  // The run reports what is wrong with the table.
  if (!table) return std::max<int64_t>(rest_ms, 0);
  lock.lock();
  const Rules& rules = publishing.rules.emplace((*table)->settings);
  return std::max(rules.MsUntilDue(backlog, env_.clock.NowMs()), rest_ms);
}

Status Publisher::PublishWithinBudget(int64_t table_id) {
  state::Backlog backlog;
  const state::Entry entry =
      LG_TRY(env_.database.Read([&](state::Sql& sql) -> Result<state::Entry> {
        backlog = LG_TRY(BacklogOf(sql, table_id));
        return GetEntry(sql, table_id);
      }));
  const table::TablePtr table = LG_TRY(committer_.Outline(entry));
  int64_t bytes = resources_.memory_bytes;
  if (!keyed::IsKeyed(table->metadata)) bytes = std::min(bytes, AppendBytes(*table, backlog));
  const MemoryBudget::Reservation memory = LG_TRY(memory_.Reserve(bytes, kMemoryWaitMs));
  return PublishOldest(resources_, table_id);
}

Result<TaskQueue::Next> Publisher::Run(int64_t table_id) {
  // A transaction may hold the key index for long, and waiting for it would take up a worker.
  if (has_workers_ && resources_.indexes.IsTaken(table_id)) return kIndexPollMs;
  const std::shared_ptr<Publishing> publishing = PublishingOf(table_id);
  std::unique_lock lock(publishing->mutex);
  if (!publishing->is_asked) {
    lock.unlock();
    const TaskQueue::Next left_ms = LG_TRY(TimeUntilDue(table_id, *publishing));
    if (left_ms != 0) return left_ms;
    lock.lock();
  }
  publishing->is_asked = false;
  publishing->is_running = true;
  lock.unlock();
  Status outcome = Guarded([&] { return PublishWithinBudget(table_id); });
  if (FailedWith(outcome, ErrorKind::kNoSuchTable)) outcome = {};
  if (!outcome) LogWarning("cannot publish staged rows yet: {}", outcome.error().message);
  metrics::NotePublishing(table_id, outcome ? "" : outcome.error().message);
  lock.lock();
  publishing->is_running = false;
  ++publishing->runs;
  const int64_t rest_ms = outcome ? 0 : kRetryMs;
  publishing->retry_at_ms = env_.clock.SteadyMs() + rest_ms;
  publishing->last_outcome = std::move(outcome);
  publishing->run_ended.notify_all();
  // Rows that are left have set a time of their own, or the next sweep finds them.
  return rest_ms == 0 && publishing->missed == 0 ? TaskQueue::Next() : std::max(rest_ms, kSecondMs);
}

std::optional<Status> Publisher::AskCommitter(int64_t table_id, std::string_view action,
                                              const Json& question, Deadline deadline) {
  using enum cluster::Answer::Fate;
  for (int asks = 0; asks < kMaxAsks && env_.cluster.HasPeers(); ++asks) {
    const Result<cluster::LeasePtr> lease = env_.cluster.LeaseOf(table_id);
    if (!lease || (*lease)->is_ours) break;
    const int64_t wait_ms = MsUntil(deadline);
    if (wait_ms <= 0)
      return Fail(ErrorKind::kOverloaded, "the table's committer did not publish its rows in time");
    const cluster::Answer answer = env_.cluster.Ask(**lease, action, question, wait_ms);
    if (answer.fate == kAnswered) return OutcomeOf(answer);
    if (answer.fate == kNotTaken && answer.status != cluster::kMisdirected) break;
  }
  return std::nullopt;
}

Status Publisher::PublishThrough(int64_t table_id, int64_t ticket, int64_t wait_ms, Where where) {
  const Deadline deadline = DeadlineIn(wait_ms);
  if (where == Where::kAtCommitter) {
    if (auto outcome = AskCommitter(table_id, "publish", {{"ticket", ticket}}, deadline))
      return *outcome;
  }
  const std::shared_ptr<Publishing> publishing = PublishingOf(table_id);
  std::unique_lock lock(publishing->mutex);
  publishing->wanted = std::max(publishing->wanted, ticket);
  for (int lost_runs = 0;;) {
    const int64_t runs = publishing->runs;
    lock.unlock();
    const int64_t first = LG_TRY(Waiting(table_id)).first;
    if (first == 0 || first > ticket) return {};
    lock.lock();
    if (publishing->runs == runs && !publishing->is_running) {
      publishing->is_asked = true;
      lock.unlock();
      queue_.Demand(table_id);
      lock.lock();
    }
    if (!publishing->run_ended.wait_until(lock, deadline,
                                          [&] { return publishing->runs != runs; })) {
      return Fail(ErrorKind::kOverloaded, "the table's staged rows were not published within {}",
                  FormatDuration(wait_ms));
    }
    if (LostRace(env_.cluster, publishing->last_outcome) && ++lost_runs < kMaxLostRuns) continue;
    // To the caller nothing is unknown: the rows stay staged, or are published.
    if (!publishing->last_outcome) {
      return Fail(ErrorKind::kUnavailable, "cannot publish the table's staged rows: {}",
                  publishing->last_outcome.error().message);
    }
  }
}

Status Publisher::PublishAll(int64_t table_id, int64_t wait_ms) {
  const int64_t last = LG_TRY(Waiting(table_id)).second;
  return last == 0 ? Status() : PublishThrough(table_id, last, wait_ms);
}

Result<iceberg::SnapshotPtr> Publisher::AwaitVisible(int64_t table_id, int64_t ticket,
                                                     int64_t wait_ms) {
  LG_TRY(PublishThrough(table_id, ticket, wait_ms));
  const auto why = LG_TRY(
      env_.database.Read([&](state::Sql& sql) { return WhySetAside(sql, table_id, ticket); }));
  if (why) return Fail(ErrorKind::kCorrupt, "they are set aside: {}", *why);
  return LG_TRY(committer_.Head(table_id))->metadata.current_snapshot();
}

bool Publisher::AdmitLoad(Publishing& publishing, const table::Settings& settings, int64_t ticket) {
  // Joining a run that is asked for already is free.
  if (ticket <= publishing.wanted) return true;
  const int64_t now_ms = env_.clock.SteadyMs();
  const int64_t refill_ms = std::min(settings.max_staleness_ms, 365 * kDayMs);
  const int64_t debt_ms =
      std::clamp<int64_t>(publishing.refilled_at_ms - now_ms, 0, kLoadBurst * refill_ms);
  const bool allowed = debt_ms + refill_ms <= kLoadBurst * refill_ms;
  publishing.refilled_at_ms = now_ms + debt_ms + (allowed ? refill_ms : 0);
  if (allowed) publishing.wanted = ticket;
  return allowed;
}

Result<bool> Publisher::PublishIfAdmitted(const table::TableVersion& table, int64_t ticket,
                                          std::string_view client, Deadline deadline) {
  const bool is_in_turn = committer_.TurnsOf(table.id)->IsHeldBy(client);
  {
    const std::shared_ptr<Publishing> publishing = PublishingOf(table.id);
    const std::lock_guard lock(publishing->mutex);
    const bool is_admitted = AdmitLoad(*publishing, table.settings, ticket);
    // Publishing waits for the turn to end, so the turn's holder cannot wait for publishing.
    if (is_admitted && is_in_turn) {
      publishing->is_asked = true;
      queue_.WakeFirst(table.id);
    }
    if (!is_admitted || is_in_turn) {
      if (!LostRace(env_.cluster, publishing->last_outcome)) LG_TRY(publishing->last_outcome);
      return false;
    }
  }
  LG_TRY(PublishThrough(table.id, ticket, MsUntil(deadline), Where::kHere));
  return true;
}

Status Publisher::NoteMissed(int64_t table_id, int64_t ticket) {
  const std::shared_ptr<Publishing> publishing = PublishingOf(table_id);
  std::unique_lock lock(publishing->mutex);
  publishing->missed = std::max(publishing->missed, ticket);
  queue_.Wake(table_id, kMinuteMs);
  if (!env_.cluster.is_shared() || ticket <= publishing->missed_in_state) return {};
  lock.unlock();
  // The commit that rests on this load may reach another node.
  const Status stored =
      env_.database.Write([&](state::Sql& sql) { return NoteMissedTicket(sql, table_id, ticket); });
  if (!stored) {
    return Fail(ErrorKind::kUnavailable,
                "the table has staged rows, and the state cannot record that this load would lack "
                "them: {}",
                stored.error().message);
  }
  lock.lock();
  publishing->missed_in_state = std::max(publishing->missed_in_state, ticket);
  return {};
}

Status Publisher::PublishForLoad(const table::TableVersion& table, std::string_view client,
                                 Where where) {
  const int64_t last = LG_TRY(Waiting(table.id)).second;
  if (last == 0) return {};
  const Deadline deadline = DeadlineIn(kLoadWaitMs);
  // A committer that answers has noted what the load goes without.
  const std::optional<Status> asked =
      where == Where::kAtCommitter ? AskCommitter(table.id, "load", {{"client", client}}, deadline)
                                   : std::nullopt;
  const Result<bool> is_settled = asked ? asked->transform([] { return true; })
                                        : PublishIfAdmitted(table, last, client, deadline);
  if (!is_settled) metrics::NoteStaleLoad(table.id);
  return is_settled.value_or(false) ? Status() : NoteMissed(table.id, last);
}

Status Publisher::AssumeBacklogWasMissed() {
  const std::vector<state::Backlog> backlogs = LG_TRY(env_.database.Read(state::ListBacklogs));
  for (const state::Backlog& backlog : backlogs) {
    const std::shared_ptr<Publishing> publishing = PublishingOf(backlog.table_id);
    const std::lock_guard lock(publishing->mutex);
    publishing->missed = backlog.last_ticket;
  }
  return {};
}

Result<bool> Publisher::HasRowsThatALoadMissed(int64_t table_id) {
  const int64_t first = LG_TRY(Waiting(table_id)).first;
  if (first == 0) return false;
  const auto stored = [&](state::Sql& sql) { return MissedTicket(sql, table_id); };
  if (env_.cluster.is_shared() && first <= LG_TRY(env_.database.Read(stored))) return true;
  const std::shared_ptr<Publishing> publishing = PublishingOf(table_id);
  const std::lock_guard lock(publishing->mutex);
  return first <= publishing->missed;
}

Status Publisher::Sweep() {
  const std::vector<state::Backlog> backlogs = LG_TRY(env_.database.Read(state::ListBacklogs));
  const int64_t now_ms = env_.clock.NowMs();
  std::set<int64_t> full;
  for (const state::Backlog& backlog : backlogs) {
    if (backlog.size_bytes >= kMaxBacklogBytes || backlog.tickets >= kMaxBacklogTickets)
      full.insert(backlog.table_id);
    if (!env_.cluster.Leads(backlog.table_id)) continue;
    const std::shared_ptr<Publishing> publishing = PublishingOf(backlog.table_id);
    const std::lock_guard lock(publishing->mutex);
    if (!publishing->is_running)
      queue_.Wake(backlog.table_id,
                  publishing->rules ? publishing->rules->MsUntilDue(backlog, now_ms) : 0);
  }
  const std::lock_guard lock(full_mutex_);
  full_tables_ = std::move(full);
  return {};
}

Status Publisher::CheckRoom(int64_t table_id) {
  const std::lock_guard lock(full_mutex_);
  if (!full_tables_.contains(table_id)) return {};
  return Fail(ErrorKind::kOverloaded, "too many of the table's rows wait to be published");
}

}  // namespace lakegate::ingest
