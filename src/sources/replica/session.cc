#include "sources/replica/session.h"

#include <future>
#include <set>
#include <thread>
#include "base/guarded.h"
#include "base/log.h"
#include "base/text.h"
#include "ingest/publish/publisher.h"
#include "sources/replica/comparison.h"
#include "sources/replica/replicas.h"
#include "sources/replica/table_copy.h"

namespace lakegate::sources::replica {
namespace {

using ReplicaStatus = state::Replica::Status;

constexpr int64_t kSurveyEveryMs = kSecondMs;
// Surveys and a table's repeated copies take at most one part in this many of the time.
constexpr int kSurveyShare = 20;
constexpr int kCopyShare = 4;
constexpr int64_t kMinCopyPauseMs = kSecondMs;
constexpr int64_t kMaxCopyPauseMs = 10 * kMinuteMs;
// How long a check waits for tables that are about to be copied.
constexpr int64_t kCheckWaitMs = 20 * kSecondMs;
// The stream waits for a check's snapshot, and the snapshot for the database's open transactions.
constexpr int64_t kCheckSnapshotWaitMs = 10 * kSecondMs;

size_t ReaderCount() { return std::clamp(std::thread::hardware_concurrency(), 1U, 4U); }

int64_t MsSince(Deadline start) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(DeadlineIn(0) - start).count();
}

// Work on another thread, with connections of its own. Destroying it interrupts the work.
struct Job {
  ~Job() { stop.request_stop(); }

  void Start(std::function<Status()> work) {
    outcome = std::async(std::launch::async, [this, work = std::move(work)] {
      Status status = Guarded(work);
      is_done = true;
      return status;
    });
  }

  std::stop_source stop;
  std::unique_ptr<Database> database;
  std::unique_ptr<Snapshot> snapshot;
  std::atomic<bool> is_done = false;
  std::future<Status> outcome;  // Last, since its destructor waits for the work.
};

class Session {
 public:
  Session(const Context& context, Progress& progress, const std::stop_token& stop)
      : context_(context), progress_(progress), stop_(stop) {}

  Status Run() {
    database_ = LG_TRY(context_.open_database(context_.settings, stop_));
    if (const Status fit = database_->Check(); !fit)
      return Fail(ErrorKind::kUnavailable, "{}", fit.error().message);
    LG_TRY(Reopen());
    progress_.is_streaming = true;
    while (!stop_.stop_requested()) {
      LG_TRY(stream_->Read(*replicas_));
      if (!replicas_->is_within_transaction()) LG_TRY(Tend());
    }
    return {};
  }

 private:
  Status Reopen() {
    job_ = nullptr;
    stream_ = nullptr;
    replicas_ = LG_TRY(Replicas::Open(context_, *database_, progress_));
    stream_ = LG_TRY(database_->OpenStream(replicas_->position()));
    return Survey();
  }

  Status Survey() {
    const Deadline start = DeadlineIn(0);
    LG_TRY(replicas_->Survey());
    survey_at_ = DeadlineIn(std::max(kSurveyEveryMs, kSurveyShare * MsSince(start)));
    return {};
  }

  Status Tend() {
    LG_TRY(replicas_->BetweenTransactions());
    if (!HasPassed(tend_at_)) return {};
    tend_at_ = DeadlineIn(kSurveyEveryMs / 20);
    LG_TRY(stream_->Confirm(replicas_->needed_from()));
    if (job_ != nullptr && job_->is_done) {
      LG_TRY(replicas_->Flush());
      LG_TRY(job_->outcome.get());
      return Reopen();
    }
    if (HasPassed(survey_at_)) LG_TRY(Survey());
    if (job_ != nullptr) return {};

    std::vector<SourceTable> due;
    bool has_stale = false;
    for (const auto& [origin, table] : replicas_->tables()) {
      if (table.record.status != ReplicaStatus::kStale) continue;
      has_stale = true;
      if (HasPassed(copy_at_[origin])) due.push_back(table.source);
    }
    const int64_t check = progress_.wanted_check;
    if (check == 0 || (check == check_.id && check_.is_done)) {
      check_by_ = DeadlineIn(kCheckWaitMs);
    } else if (!has_stale || HasPassed(check_by_)) {
      return StartCheck(check);
    }
    return due.empty() ? Status() : StartCopies(due);
  }

  Status OpenJob() {
    LG_TRY(replicas_->Flush());
    job_ = std::make_unique<Job>();
    job_->database = LG_TRY(context_.open_database(context_.settings, job_->stop.get_token()));
    return {};
  }

  Status StartCopies(const std::vector<SourceTable>& due) {
    LG_TRY(OpenJob());
    LG_TRY(replicas_->HoldPosition());
    std::map<std::string, state::Replica> records;
    for (const SourceTable& source : due) {
      Replicas::Table& table = replicas_->tables().at(source.origin);
      table.is_being_copied = true;
      records[source.origin] = table.record;
    }
    job_->Start([this, &job = *job_, records] { return Copy(job, records); });
    return {};
  }

  // Runs on the job's thread. Tend leaves `copy_at_` alone while there is a job.
  Status Copy(Job& job, std::map<std::string, state::Replica> records) {
    std::vector<SourceTable> tables = LG_TRY(job.database->Survey());
    std::erase_if(tables, [&](const SourceTable& table) {
      return !records.contains(table.origin) || !table.obstacle.empty();
    });
    for (const SourceTable& table : tables) {
      const Deadline start = DeadlineIn(0);
      const Status copied = [&]() -> Status {
        if (job.snapshot == nullptr || !job.snapshot->Has(table.origin)) {
          job.snapshot = nullptr;
          job.snapshot = LG_TRY(
              job.database->OpenSnapshot({&table, tables.data() + tables.size()}, ReaderCount()));
        }
        return CopyTable(context_, *job.database, *job.snapshot, table, progress_);
      }();
      copy_at_[table.origin] =
          DeadlineIn(std::clamp(kCopyShare * MsSince(start), kMinCopyPauseMs, kMaxCopyPauseMs));
      if (copied) continue;
      // A failed read may have broken the snapshot's connections.
      job.snapshot = nullptr;
      if (job.stop.stop_requested() || IsUnknownOutcome(copied)) return copied;
      state::Replica& record = records.at(table.origin);
      const std::string reason = std::string(kCopyFailed) + Printable(copied.error().message);
      if (std::exchange(record.reason, reason) != reason)
        LogWarning("source {}, table {}: {}", context_.settings.name, Printable(table.origin),
                   reason);
      LG_TRY(context_.env().database.Write(context_.Saving(table.origin, record)));
    }
    return {};
  }

  // The stream is not read while the snapshot is taken, so it cannot be past the snapshot. A check
  // takes further turns if a snapshot lacks some tables.
  Status StartCheck(int64_t id) {
    if (check_.id != id) check_ = {id};
    LG_TRY(OpenJob());
    const std::stop_callback interrupt(stop_, [&] { job_->stop.request_stop(); });
    std::vector<SourceTable> tables = LG_TRY(job_->database->Survey());
    std::erase_if(tables, [&](const SourceTable& table) {
      return !table.obstacle.empty() || check_.tables.contains(table.origin);
    });
    auto opening = std::async(std::launch::async, [&] {
      return Guarded([&] { return job_->database->OpenSnapshot(tables, ReaderCount()); });
    });
    const bool is_late =
        opening.wait_until(DeadlineIn(kCheckSnapshotWaitMs)) != std::future_status::ready;
    if (is_late) job_->stop.request_stop();
    auto snapshot = opening.get();
    if (is_late || !snapshot) {
      if (stop_.stop_requested()) return {};
      const std::string reason =
          is_late ? "a snapshot waits for a transaction that stays open in the database"
                  : Printable(snapshot.error().message);
      for (const SourceTable& table : tables) Note(table, {{"equal", nullptr}, {"reason", reason}});
      check_.is_done = true;
      job_->Start([this] { return SaveCheck(); });
      return {};
    }
    job_->snapshot = *std::move(snapshot);
    replicas_->CallAt(job_->snapshot->position(), [this]() -> Status {
      LG_TRY(Survey());
      check_.is_done = true;
      std::vector<std::pair<Replicas::Table, table::TablePtr>> versions;
      for (const auto& [origin, table] : replicas_->tables()) {
        if (table.record.status == ReplicaStatus::kDropped || check_.tables.contains(origin))
          continue;
        if (table.is_streaming() && !job_->snapshot->Has(origin)) {
          check_.is_done = false;
          continue;
        }
        table::TablePtr version =
            table.is_streaming()
                ? LG_TRY(context_.services.gateway.Find(context_.NameOf(table.record.name)))
                : nullptr;
        if (version != nullptr) {
          LG_TRY(Publish(version->id));
          version = LG_TRY(context_.services.gateway.committer().Head(version->id));
        }
        versions.emplace_back(table, version);
      }
      job_->Start([this, &job = *job_, versions] { return Compare(job, versions); });
      return {};
    });
    return {};
  }

  Status Compare(Job& job,
                 const std::vector<std::pair<Replicas::Table, table::TablePtr>>& versions) {
    for (const auto& [table, version] : versions) {
      Result<Json> compared =
          version ? CompareTable(context_.env(), *job.snapshot, table.source, version,
                                 job.stop.get_token())
                  : Invalid("{}", table.is_streaming() ? "its table in the lake is gone"
                                                       : table.record.reason);
      if (job.stop.stop_requested()) return {};
      Note(table.source,
           compared ? *compared
                    : Json{{"equal", nullptr}, {"reason", Printable(compared.error().message)}});
      if (version != nullptr)
        check_.sequences[table.source.origin] = version->metadata.last_sequence_number;
    }
    return check_.is_done ? SaveCheck() : Status();
  }

  Status Publish(int64_t table_id) const {
    while (true) {
      Status published = context_.services.gateway.publisher().PublishAll(table_id, kSecondMs);
      if (!FailedWith(published, ErrorKind::kOverloaded) || stop_.stop_requested())
        return published;
    }
  }

  void Note(const SourceTable& table, Json outcome) {
    outcome.update(
        {{"source-table", table.origin}, {"table", ToString(context_.NameOf(table.name))}});
    check_.tables[table.origin] = std::move(outcome);
  }

  Status SaveCheck() const {
    Json result = {{"equal", true},
                   {"tables", Json::array()},
                   {"time", FormatTime(context_.env().clock.NowMs())}};
    for (const Json& item : std::views::values(check_.tables)) {
      if (item.at("equal") != true) result["equal"] = false;

      result["tables"].push_back(item);
    }
    const std::string& source = context_.settings.name;
    return context_.env().database.Write(
        context_.Editing([&](state::Sql& sql, state::Replication& replication) -> Status {
          if (replication.check_id == check_.id) replication.check_result = ToText(result);
          for (auto& [origin, replica] : LG_TRY(ListReplicas(sql, source))) {
            const Json equal =
                check_.tables.contains(origin) ? check_.tables.at(origin).at("equal") : Json();
            if (equal.is_null() || replica.status != ReplicaStatus::kStreaming) continue;
            replica.own_sequence = check_.sequences.at(origin);
            replica.reason =
                equal == true
                    ? ""
                    : fmt::format("a check found it different; run `lakegate sources resync {} {}`",
                                  source, replica.name);
            LG_TRY(SaveReplica(sql, source, origin, replica));
          }
          return {};
        }));
  }

  const Context& context_;
  Progress& progress_;
  const std::stop_token stop_;
  std::unique_ptr<Database> database_;
  std::unique_ptr<Replicas> replicas_;
  std::unique_ptr<ChangeStream> stream_;
  std::map<std::string, Deadline> copy_at_;
  Deadline tend_at_;
  Deadline survey_at_;
  Deadline check_by_ = DeadlineIn(kCheckWaitMs);
  // The last check that was begun. A job has it to itself while it runs.
  struct {
    int64_t id = 0;
    std::map<std::string, Json> tables;
    std::map<std::string, int64_t> sequences;  // Of the versions that were compared.
    bool is_done = false;
  } check_;
  std::unique_ptr<Job> job_;  // Last, so that it stops first.
};

}  // namespace

Status RunSession(const Context& context, Progress& progress, const std::stop_token& stop) {
  return Session(context, progress, stop).Run();
}

}  // namespace lakegate::sources::replica
