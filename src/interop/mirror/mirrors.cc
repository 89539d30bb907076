#include "interop/mirror/mirrors.h"

#include <condition_variable>

#include "base/clock.h"
#include "cluster/cluster.h"
#include "datafile/stored_schema.h"
#include "gc/live_files.h"
#include "interop/hudi/timeline.h"
#include "interop/mirror/follower.h"
#include "interop/mirror/partitions.h"

namespace lakegate::interop {
namespace {

using state::Sql;

// Commits that come faster than this share a version, which bounds what mirrors cost.
constexpr int64_t kRestMs = 300;
constexpr int64_t kMirrorSweepMs = kSecondMs;

constexpr int64_t kFollowerWaitMs = 30 * kSecondMs;
// Enough to finish a journal, remove the mirror and start it again.
constexpr int kMaxStepsToShow = 5;

struct Mirroring final : table::RuntimePart {
  // One format's follower, which one thread has at a time.
  struct Lane {
    std::optional<Follower> follower;
    bool is_busy = false;
    std::atomic<int64_t> runs = 0;
  };

  bool IsIdle() override { return delta_turns.IsIdle(); }

  Lane& LaneOf(std::string_view format) {
    return lanes.at(std::ranges::find(datafile::kMirrorFormats, format) -
                    std::begin(datafile::kMirrorFormats));
  }

  std::mutex mutex;
  std::condition_variable freed;
  // The followers use the readers and may outlive the Mirrors, so this comes before the lanes.
  std::shared_ptr<Readers> readers;
  std::array<Lane, std::size(datafile::kMirrorFormats)> lanes;
  table::Turns delta_turns;
  // Only the table's task uses this.
  int64_t rest_until_ms = 0;
};

bool HasAnyMirror(const table::TableVersion& table) {
  return datafile::HasAnyMirror(table.metadata.properties);
}

Status TakeStep(Follower& follower, state::MirrorRecord record) {
  follower.Follow(std::move(record));
  return {};
}

Result<Showing> ReadShowing(state::Database& database, const table::TableVersion& table,
                            std::string_view format) {
  const auto records = LG_TRY(database.Read([&](Sql& sql) { return ListMirrors(sql, table.id); }));
  const auto record = std::ranges::find(records, format, &state::MirrorRecord::format);
  if (record == records.end()) return Showing();
  const Progress progress = LG_TRY(ParseProgress(record->progress));
  return Showing{
      .is_ready = progress.shown.version && !progress.is_being_removed &&
                  progress.location == table.metadata.location &&
                  progress.shape == ShapeOf(table.metadata, format, progress.partition_ids),
      .version = ParseInteger(progress.shown.version.value_or("")).value_or(0),
      .manifest_list = record->shown_list,
      .sequence_number = progress.shown.sequence_number,
      .partition_ids = progress.partition_ids,
      .why_blocked = progress.reason};
}

}  // namespace

Mirrors::Mirrors(const optimize::Context& context, Scheduler& scheduler)
    : context_(context),
      scheduler_(scheduler),
      readers_(std::make_shared<Readers>(context)),
      queue_(scheduler, {"mirroring", 2 * CoreCount()}, std::bind_front(&Mirrors::Follow, this)),
      subscription_(context.committer.runtimes().Subscribe([this](const table::CommitEvent& event) {
        // The sweep finds a mirror that another process has turned off.
        if (HasAnyMirror(event.table) || (event.before != nullptr && HasAnyMirror(*event.before)))
          queue_.Wake(event.table.id);
      })) {}

Mirrors::~Mirrors() = default;

void Mirrors::Start() {
  queue_.Start();
  sweep_.emplace(
      scheduler_, "finding mirrors", kMirrorSweepMs,
      [this]() -> Status {
        for (const int64_t table_id : LG_TRY(context_.database().Read(state::TablesAheadOfMirrors)))
          queue_.WakeIfUnknown(table_id);
        return {};
      },
      Chore::Pace::kThrifty);
}

void Mirrors::Stop() {
  sweep_.reset();
  queue_.Stop();
}

Result<std::vector<state::MirrorRecord>> Mirrors::RecordsOf(
    const table::TableVersion& table) const {
  const auto list = [&](Sql& sql) { return ListMirrors(sql, table.id); };
  std::vector<state::MirrorRecord> records = LG_TRY(context_.database().Read(list));
  for (const std::string_view format : datafile::kMirrorFormats) {
    if (!datafile::HasMirror(table.metadata.properties, format) ||
        std::ranges::contains(records, format, &state::MirrorRecord::format))
      continue;
    // The revision starts above any revision of an earlier mirror of the table.
    const int64_t revision = context_.NowMs() * 1000;
    records = LG_TRY(context_.database().Write([&](Sql& sql) {
      return AddMirror(sql, table.id, format, revision).and_then([&] { return list(sql); });
    }));
  }
  return records;
}

Status Mirrors::WithFollower(const table::TableVersion& table, std::string_view format,
                             const Work& work, std::optional<int64_t> unless_after) {
  const auto mirroring = context_.committer.runtimes().PartOf<Mirroring>(table.id);
  Mirroring::Lane& lane = mirroring->LaneOf(format);
  const auto is_overtaken = [&] { return unless_after && lane.runs != *unless_after; };
  std::unique_lock lock(mirroring->mutex);
  if (!mirroring->freed.wait_until(lock, DeadlineIn(kFollowerWaitMs),
                                   [&] { return !lane.is_busy || is_overtaken(); }))
    return Fail(ErrorKind::kOverloaded, "the table's {} mirror is busy; try again", format);
  if (is_overtaken()) return {};
  lane.is_busy = true;
  mirroring->readers = readers_;
  if (!lane.follower) lane.follower.emplace(*readers_);
  lock.unlock();

  Status done = GuardedChange([&]() -> Status {
    for (state::MirrorRecord& record : LG_TRY(RecordsOf(table))) {
      if (record.format == format) return work(*lane.follower, std::move(record));
    }
    return Fail(ErrorKind::kUnavailable, "the table's {} mirror has been turned off", format);
  });
  lock.lock();
  lane.is_busy = false;
  ++lane.runs;
  mirroring->freed.notify_all();
  return done;
}

Result<Showing> Mirrors::Show(const table::TableVersion& table, std::string_view format,
                              int64_t sequence_number) {
  const auto mirroring = context_.committer.runtimes().PartOf<Mirroring>(table.id);
  for (int steps = 0;; ++steps) {
    const int64_t runs = mirroring->LaneOf(format).runs;
    Showing showing = LG_TRY(ReadShowing(context_.database(), table, format));
    if (showing.is_ready && showing.sequence_number >= sequence_number) return showing;
    if (steps == kMaxStepsToShow) {
      return Fail(ErrorKind::kUnavailable, "the table's {} mirror is behind: {}", format,
                  showing.why_blocked.empty() ? "try again" : showing.why_blocked);
    }
    LG_TRY(AsPreparation(WithFollower(table, format, TakeStep, runs)));
  }
}

Result<Showing> Mirrors::CatchUp(const table::TableVersion& table, std::string_view format) {
  LG_TRY(AsPreparation(WithFollower(table, format, TakeStep)));
  return Show(table, format);
}

Status Mirrors::Ratify(const table::TableVersion& table, const Proposal& proposal) {
  return WithFollower(table, "delta", [&](Follower& follower, state::MirrorRecord record) {
    return follower.Ratify(std::move(record), proposal);
  });
}

std::shared_ptr<table::Turns> Mirrors::DeltaTurns(int64_t table_id) {
  const auto mirroring = context_.committer.runtimes().PartOf<Mirroring>(table_id);
  return {mirroring, &mirroring->delta_turns};
}

Result<TaskQueue::Next> Mirrors::Follow(int64_t table_id) {
  Clock& clock = context_.env().clock;
  if (!context_.env().cluster.Leads(table_id)) return std::nullopt;
  const auto mirroring = context_.committer.runtimes().PartOf<Mirroring>(table_id);
  if (const int64_t left_ms = mirroring->rest_until_ms - clock.SteadyMs(); left_ms > 0)
    return left_ms;
  const Result<table::TablePtr> table = context_.committer.Outline(table_id);
  if (!table && gc::IsDamage(table.error())) return std::nullopt;
  mirroring->rest_until_ms = clock.SteadyMs() + kRestMs;
  const int64_t began_us = ThreadCpuUs();
  for (const state::MirrorRecord& record : LG_TRY(RecordsOf(*LG_TRY(table)))) {
    if (context_.stopping) break;
    const bool is_delta = record.format == "delta";
    if (is_delta) mirroring->delta_turns.Enter(std::nullopt);
    // A step that could not begin leaves the mirror behind, so the task runs again.
    std::ignore = WithFollower(**table, record.format, TakeStep);
    if (is_delta) mirroring->delta_turns.Leave(std::nullopt);
  }
  // A table whose steps are costly takes at most a third of a core.
  if (scheduler_.has_threads())
    mirroring->rest_until_ms = std::max(mirroring->rest_until_ms,
                                        clock.SteadyMs() + 2 * (ThreadCpuUs() - began_us) / 1000);
  const bool is_behind =
      LG_TRY(context_.database().Read([&](Sql& sql) { return IsAheadOfMirrors(sql, table_id); }));
  return is_behind ? TaskQueue::Next(mirroring->rest_until_ms - clock.SteadyMs()) : std::nullopt;
}

Status CloseMirrorHistory(const optimize::Context& context, int64_t table_id,
                          std::span<const std::string> uris) {
  const auto records =
      LG_TRY(context.database().Read([&](Sql& sql) { return ListMirrors(sql, table_id); }));
  const auto record = std::ranges::find(records, "hudi", &state::MirrorRecord::format);
  if (record == records.end()) return {};
  const Progress progress = LG_TRY(ParseProgress(record->progress));
  if (progress.shown.state.is_null() || progress.is_being_removed) return {};
  table::Environment& env = context.env();
  return hudi::CloseHistory({env.store, env.random, env.io, progress.first_version},
                            progress.location + "/base", uris);
}

Status RestartMirrors(state::Database& database, int64_t table_id) {
  return database.Write([&](Sql& sql) -> Status {
    for (state::MirrorRecord& record : LG_TRY(ListMirrors(sql, table_id)))
      LG_TRY(MarkForRemoval(sql, std::move(record)));
    return UnpinForMirrors(sql, table_id);
  });
}

Result<bool> AreMirrorsRestarting(state::Database& database, int64_t table_id) {
  for (const state::MirrorRecord& record :
       LG_TRY(database.Read([&](Sql& sql) { return ListMirrors(sql, table_id); }))) {
    if (LG_TRY(ParseProgress(record.progress)).is_being_removed) return true;
  }
  return false;
}

}  // namespace lakegate::interop
