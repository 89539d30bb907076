#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "interop/mirror/differ.h"
#include "interop/mirror/obstacles.h"
#include "interop/mirror/progress.h"
#include "state/mirrors.h"

namespace lakegate::interop {

// A Delta writer's commit, which has to become exactly this version.
struct Proposal {
  int64_t version = 0;
  std::string_view commit;
  const state::DeltaTransactions& transactions;
  // Commits the writer's files to the table, and runs `allot` in that transaction.
  std::function<Status(const state::Step& allot)> land;
};

// Keeps one mirror of one table current. A step pins the head's files, works out an update, stores
// it, writes it and releases the old pin. Each change of the stored record is a compare-and-swap,
// so only one of two nodes decides a step, and either node can finish it. Not thread-safe.
class Follower {
 public:
  explicit Follower(Readers& readers) : readers_(readers), context_(readers.context) {}

  // Takes at most one step. What goes wrong is noted in the record, and tried again later.
  void Follow(state::MirrorRecord record);

  // Lands the proposal and writes it into the log. Fails with kConflict unless its version is next.
  Status Ratify(state::MirrorRecord record, const Proposal& proposal);

 private:
  int64_t SteadyMs() const { return context_.env().clock.SteadyMs(); }
  void TakeUp(state::MirrorRecord record);
  Result<MirrorStep> BeginStep(const table::TableVersion& head);
  Status FindFiles(const table::TableVersion& head, SnapshotFiles& files, MirrorStep& step);
  Status Restart(const table::TableVersion& head, std::string_view why);
  Status Advance(const table::TableVersion& head);
  Status Step(const table::TableVersion& head);
  Status Publish(const table::TableVersion& head, const MirrorStep& step);
  Status Decide(const MirrorUpdate& update);
  Status Finish(const MirrorUpdate& update);
  Status NoteFinished();
  Status MendSuccessor(const MirrorUpdate& late) const;
  Status DeleteFiles(const std::string& location, int64_t owner_id) const;
  Status Claim(const table::TableVersion& head);
  Status Remove(const table::TableVersion& head);
  Status Hold(const table::TableVersion& head, const std::string& reason);
  Status AskForRewrite(const table::TableVersion& head);
  Status Save(const state::Step& also = nullptr);
  Status CheckStillOurs() const;

  Readers& readers_;
  const optimize::Context& context_;
  state::MirrorRecord record_;
  Progress progress_;
  std::unique_ptr<Mirror> mirror_;
  // The metadata file whose obstacles the record holds.
  std::string blocked_at_;
  int64_t failures_ = 0;
  int64_t rest_until_ms_ = 0;
};

// Why the format cannot show the table, whatever is rewritten. It needs no step of the mirror.
std::optional<std::string> WhyNoMirror(std::string_view format, table::Environment& env,
                                       const iceberg::TableMetadata& table);

}  // namespace lakegate::interop
