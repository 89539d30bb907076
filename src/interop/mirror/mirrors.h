#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/scheduler.h"
#include "optimize/context.h"
#include "state/mirrors.h"

namespace lakegate::interop {

class Follower;
struct Proposal;
struct Readers;

// What a mirror shows, for the clients that reach it through the catalog.
struct Showing {
  // False until the mirror has a first version of the shape that the table asks for.
  bool is_ready = false;
  int64_t version = 0;
  // The version has the files of this manifest list, and of any later Delta writers' commits.
  std::string manifest_list;
  int64_t sequence_number = 0;
  std::vector<int> partition_ids;
  std::string why_blocked;
};

// Keeps the mirrors of the tables that this node leads current. See docs/reference/mirrors.md.
class Mirrors {
 public:
  // `context` must outlive it.
  Mirrors(const optimize::Context& context, Scheduler& scheduler);
  ~Mirrors();

  void Start();
  // Waits for the work under way.
  void Stop();

  // The calls below work on any node, on the caller's thread. They require that the table has the
  // mirror.

  // Brings the mirror forward until it is ready and shows the commit with this sequence number.
  // Callers share their steps. Fails with kUnavailable, naming the reason, if the mirror is
  // blocked.
  Result<Showing> Show(const table::TableVersion& table, std::string_view format,
                       int64_t sequence_number = 0);

  // Takes one step towards the head. The result is ready, but may be blocked.
  Result<Showing> CatchUp(const table::TableVersion& table, std::string_view format);

  // See Follower::Ratify. Call it inside DeltaTurns.
  Status Ratify(const table::TableVersion& table, const Proposal& proposal);

  // The gate before the table's Delta log. The mirror's own background steps pass it too.
  std::shared_ptr<table::Turns> DeltaTurns(int64_t table_id);

 private:
  using Work = std::function<Status(Follower&, state::MirrorRecord)>;

  // Runs `work` with the current record once nobody else has the follower. If `unless_after` is
  // given and a run has ended since that count of runs, it does nothing.
  Status WithFollower(const table::TableVersion& table, std::string_view format, const Work& work,
                      std::optional<int64_t> unless_after = std::nullopt);
  // Adds a record for each mirror that has just been turned on.
  Result<std::vector<state::MirrorRecord>> RecordsOf(const table::TableVersion& table) const;
  Result<TaskQueue::Next> Follow(int64_t table_id);

  const optimize::Context& context_;
  Scheduler& scheduler_;
  const std::shared_ptr<Readers> readers_;
  TaskQueue queue_;
  std::optional<Chore> sweep_;
  const std::shared_ptr<void> subscription_;
};

// Makes a read of any version that has one of these files fail, for a format whose readers would
// not notice a missing file. Call it before deleting the files.
Status CloseMirrorHistory(const optimize::Context& context, int64_t table_id,
                          std::span<const std::string> uris);

// Has each of the table's mirrors removed and started again, and releases the files that they pin.
Status RestartMirrors(state::Database& database, int64_t table_id);
// Whether one of the table's mirrors is still being removed.
Result<bool> AreMirrorsRestarting(state::Database& database, int64_t table_id);

}  // namespace lakegate::interop
