#include "ingest/stage/sender.h"

#include "base/text.h"
#include "state/producers.h"
#include "state/staging.h"

namespace lakegate::ingest {
namespace {

constexpr size_t kMaxSenderIdBytes = 255;
// No producer's id can start with this.
constexpr char kKeyPrefix = '\x1f';
// Neither a producer's id nor a scope can hold this.
constexpr char kScopeEnd = '\x1e';

// Where a sender's receipts are kept. A scope's belong to no table.
struct Counter {
  Counter(int64_t table, const Sender& sender)
      : table_id(sender.scope.empty() ? table : 0),
        producer(sender.scope.empty() ? sender.producer
                                      : sender.scope + kScopeEnd + sender.producer) {}

  int64_t table_id;
  std::string producer;
};

Status CheckSenderId(std::string_view header, std::string_view id) {
  if (id.size() <= kMaxSenderIdBytes && Printable(id) == id) return {};
  return Invalid("{} must be printable text of at most {} bytes", header, kMaxSenderIdBytes);
}

Result<int64_t> LastSequenceOf(state::Sql& sql, int64_t table_id, const Sender& sender) {
  return AskLastSequence(sql, table_id, sender)();
}

}  // namespace

Result<Sender> Sender::Parse(std::string_view producer, std::string_view sequence,
                             std::string_view idempotency_key) {
  if (producer.empty() != sequence.empty())
    return Invalid("send both Lakegate-Producer and Lakegate-Sequence, or neither");
  if (!producer.empty()) {
    LG_TRY(CheckSenderId("Lakegate-Producer", producer));
    const int64_t number = ParseInteger(sequence).value_or(0);
    if (number < 1)
      return Invalid("Lakegate-Sequence must be a whole number from 1, not '{}'",
                     Excerpt(sequence));
    return Sender{std::string(producer), number};
  }
  if (idempotency_key.empty()) return Sender();
  LG_TRY(CheckSenderId("Idempotency-Key", idempotency_key));
  return Sender{kKeyPrefix + std::string(idempotency_key), 1};
}

std::string_view Sender::label() const {
  return std::string_view(producer).substr(producer.starts_with(kKeyPrefix) ? 1 : 0);
}

state::Later<int64_t> AskLastSequence(state::Sql& sql, int64_t table_id, const Sender& sender) {
  if (sender.producer.empty()) return [] { return Result<int64_t>(0); };
  const Counter counter(table_id, sender);
  return LastSequence(sql, counter.table_id, counter.producer);
}

Result<bool> IsResend(state::Sql& sql, int64_t table_id, const Sender& sender) {
  return IsResend(sender, LG_TRY(LastSequenceOf(sql, table_id, sender)));
}

Result<bool> IsResend(const Sender& sender, int64_t last_sequence) {
  if (sender.producer.empty()) return false;
  const int64_t expected = last_sequence + 1;
  if (sender.sequence <= expected) return sender.sequence < expected;
  return Fail(ErrorKind::kConflict,
              "producer '{}' sent sequence {}, which leaves a gap; expected {}", sender.producer,
              sender.sequence, expected);
}

Result<Acknowledgement> AcknowledgeAgain(state::Sql& sql, int64_t table_id, const Sender& sender,
                                         std::string_view body_hash) {
  const Counter counter(table_id, sender);
  const auto receipt =
      LG_TRY(FindReceipt(sql, counter.table_id, counter.producer, sender.sequence));
  // Too old to compare, or to know its rows.
  if (!receipt)
    return Acknowledgement{0, true, table_id, LG_TRY(WaitingRange(sql, table_id)).second};
  if (receipt->body_hash == body_hash)
    return Acknowledgement{receipt->rows, true, table_id, receipt->ticket, receipt->dead_letters};
  if (sender.producer.starts_with(kKeyPrefix)) {
    return Fail(ErrorKind::kConflict, "the Idempotency-Key '{}' was used for another body",
                sender.label());
  }
  return Fail(ErrorKind::kConflict, "producer '{}' used sequence {} for another body; expected {}",
              sender.producer, sender.sequence, LG_TRY(LastSequenceOf(sql, table_id, sender)) + 1);
}

Status RecordDeliveries(state::Sql& sql, int64_t table_id, const Sender& sender,
                        std::span<const Delivery> deliveries, int64_t ticket, int64_t now_ms) {
  if (sender.producer.empty()) return {};
  const Counter counter(table_id, sender);
  const int64_t count = std::ssize(deliveries);
  for (int64_t i = std::max<int64_t>(0, count - state::kReceiptsPerProducer); i < count; ++i) {
    const auto& [body_hash, rows, dead_letters] = deliveries[i];
    LG_TRY(InsertReceipt(sql, counter.table_id, counter.producer,
                         {sender.sequence + i, body_hash, rows, ticket, dead_letters}, now_ms));
  }
  return TrimReceipts(sql, counter.table_id, counter.producer, sender.sequence + count - 1);
}

}  // namespace lakegate::ingest
