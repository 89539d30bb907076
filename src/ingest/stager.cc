#include "ingest/stager.h"

#include "base/guarded.h"
#include "state/files.h"
#include "state/producers.h"
#include "state/staging.h"

namespace lakegate::ingest {
namespace {

// The gateway's memory budget bounds a group's bytes.
constexpr size_t kMaxGroupSize = 256;
constexpr size_t kMaxWaiting = 4096;
// On slow storage a request would otherwise wait out another group's write before its own. Groups
// need no order, since a producer has one request in flight.
constexpr int kGroupsAtOnce = 8;
constexpr int64_t kStaggerMs = 8;

}  // namespace

Status Stager::Accept(state::Sql& sql, std::span<Member* const> group, const std::string& uri,
                      bool& used) {
  const int64_t table_id = group[0]->submission.table->id;
  const int64_t epoch = LG_TRY(GetEntry(sql, table_id)).epoch;
  state::Ticket ticket{.number = LG_TRY(TakeTicketNumber(sql, table_id, epoch)),
                       .uri = uri,
                       .staged_ms = env_.clock.NowMs()};
  for (Member* member : group) {
    const Submission& rows = member->submission;
    member->result = [&]() -> Result<Acknowledgement> {
      if (LG_TRY(IsResend(sql, table_id, rows.sender)))
        return AcknowledgeAgain(sql, table_id, rows.sender, rows.body_hash);
      if (rows.epoch != epoch) {
        return Fail(ErrorKind::kOverloaded,
                    "the table's schema changed while the request was read; send it again");
      }
      if (rows.instant_ms != 0) LG_TRY(CheckWriteJob(sql, table_id, rows.instant_ms));
      return Acknowledgement{rows.rows, false, table_id, ticket.number};
    }();
    if (FailedWith(member->result, ErrorKind::kUnavailable))
      return std::unexpected(member->result.error());
    if (!member->result || member->result->duplicate) continue;
    if (!rows.sender.producer.empty()) {
      LG_TRY(InsertReceipt(sql, table_id, rows.sender.producer,
                           {rows.sender.sequence, rows.body_hash, rows.rows, ticket.number},
                           ticket.staged_ms));
    }
    ticket.slices += member->slices;
    ticket.rows += rows.rows;
    ticket.size_bytes += rows.size_bytes;
    ticket.instant_ms = rows.instant_ms;
  }
  used = !ticket.slices.empty();
  return used ? InsertTicket(sql, table_id, ticket) : Status();
}

void Stager::StageGroup(Lane& lane, std::span<Member* const> group) {
  std::unique_lock gate(lane.gate);
  const std::shared_lock lock(lane.staging);
  gate.unlock();
  const std::string uri = std::format(
      "{}/_staging/{}.staged", group[0]->submission.table->metadata.location, env_.random.Uuid());
  bool used = false;
  const Status status = Guarded([&]() -> Status {
    std::string object(kStagedHeader);
    for (Member* member : group) {
      for (const Slice& slice : member->submission.slices)
        member->slices += AppendSlice(object, slice);
    }
    LG_TRY(env_.store.Put(uri, object));
    return env_.database.Write([&](state::Sql& sql) { return Accept(sql, group, uri, used); });
  });
  if (status ? !used : status.error().kind != ErrorKind::kUnknownOutcome)
    std::ignore = env_.store.Delete(uri);
  if (status) return;
  for (Member* member : group) member->result = std::unexpected(status.error());
}

Result<Acknowledgement> Stager::Stage(const Submission& submission) {
  const std::shared_ptr<Lane> lane = lanes_.Hold(submission.table->id);
  Member member{submission};
  const auto work = [&](std::span<Member* const> group) { StageGroup(*lane, group); };
  if (submission.instant_ms != 0) {
    // A ticket pins one write job.
    work(std::array{&member});
  } else if (!lane->queue.Run(member, {kMaxGroupSize, kMaxWaiting, kGroupsAtOnce, kStaggerMs},
                              work)) {
    return Fail(ErrorKind::kOverloaded, "{} requests wait for this table already", kMaxWaiting);
  }
  return member.result;
}

std::shared_ptr<void> Stager::Pause(int64_t table_id) {
  const std::shared_ptr<Lane> lane = lanes_.Hold(table_id);
  const std::lock_guard gate(lane->gate);
  lane->staging.lock();
  return {lane.get(), [lane](void*) { lane->staging.unlock(); }};
}

}  // namespace lakegate::ingest
