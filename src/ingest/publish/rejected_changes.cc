#include "ingest/publish/rejected_changes.h"

#include "base/log.h"
#include "decode/arrow_json.h"
#include "ingest/gateway.h"
#include "ingest/stage/staged_object.h"
#include "ingest/transaction/spares.h"

namespace lakegate::ingest {
namespace {

constexpr int64_t kMaxLetterObjectBytes = 2 * kMiB;
constexpr const char* kSourceName = "merge";

}  // namespace

RejectedChanges::~RejectedChanges() {
  if (is_kept_) return;
  for (const state::Ticket& ticket : tickets_) std::ignore = env_.store.Delete(ticket.uri);
}

Status RejectedChanges::Add(const arrow::RecordBatch& staged, int64_t row, std::string reason) {
  std::string original = LG_TRY(decode::RowAsJson(staged, row));
  letter_bytes_ += letters_.emplace_back(std::move(original), std::move(reason), -1).size_bytes();
  return letter_bytes_ < kMaxLetterObjectBytes ? Status() : Flush();
}

Status RejectedChanges::Flush() {
  if (letters_.empty()) return {};
  const int64_t now_ms = env_.clock.NowMs();
  const Slice slice{LG_TRY(EncodeDeadLetters(letters_, {.name = kSourceName}, now_ms)),
                    Slice::kDeadLetters};
  std::string object(kStagedHeader);
  tickets_.push_back({.uri = StagedUri(table_location_, env_.random.Uuid()),
                      .slices = AppendSlice(object, slice),
                      .rows = std::ssize(letters_),
                      .size_bytes = std::exchange(letter_bytes_, 0),
                      .staged_ms = now_ms,
                      .kind = state::Ticket::Kind::kDeadLetters});
  letters_.clear();
  return env_.store.Put(tickets_.back().uri, object);
}

void RejectedChanges::AddTo(table::Draft& draft) const {
  draft.Require([this, table_id = draft.base().id](state::Sql& sql) -> Status {
    for (state::Ticket ticket : tickets_) {
      ticket.number = LG_TRY(TakeTicketNumber(sql, table_id)).number;
      LG_TRY(InsertTicket(sql, table_id, ticket));
    }
    return {};
  });
}

Status ForwardDeadLetters(Gateway& gateway, int64_t table_id, const state::Ticket& ticket) {
  table::Environment& env = gateway.committer().env();
  const state::Entry entry =
      LG_TRY(env.database.Read([&](state::Sql& sql) { return GetEntry(sql, table_id); }));
  const catalog::TableName name = DeadLetterTableOf({catalog::FromStored(entry.space), entry.name});
  const std::string object = LG_TRY(ReadStaged(env, table_id, ticket));
  const std::string letters = LG_TRY(ReadSlices(object, ticket.slices)).at(0).bytes;
  StringSource body(letters);
  const auto retire = [&](state::Sql& sql) { return RetireTickets(sql, table_id, {&ticket, 1}); };
  LG_TRY(WithContext(gateway.Ingest(name, body, {.size_bytes = std::ssize(letters)},
                                    {.also = retire}, {.name = kSourceName}),
                     "cannot keep dead letters in " + ToString(name)));
  metrics::NoteRows(table_id, {.source = kSourceName}, 0, ticket.rows);
  LogWarning("{} changes would have overflowed an aggregate, and are in {}", ticket.rows,
             ToString(name));
  std::ignore = env.store.Delete(ticket.uri);
  return {};
}

}  // namespace lakegate::ingest
