#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/result.h"
#include "decode/row_policy.h"
#include "state/database.h"

namespace lakegate::ingest {

// What makes a resend harmless: a producer and its count. A default Sender is anonymous.
struct Sender {
  std::string producer;
  int64_t sequence = 0;
  // If not empty, the producer counts within this instead of within a table. Printable text.
  std::string scope;
  // For the table's history; see table/authors.h. May be empty.
  std::string author;

  // From the Lakegate-Producer, Lakegate-Sequence and Idempotency-Key headers. A key counts as a
  // producer that sends once, and is ignored beside a real one.
  static Result<Sender> Parse(std::string_view producer, std::string_view sequence,
                              std::string_view idempotency_key);

  // The producer's id or the key, as it was sent.
  std::string_view label() const;
};

struct Acknowledgement {
  int64_t rows = 0;
  bool duplicate = false;
  int64_t table_id = 0;
  // The rows are in the table once this ticket and all before it are published.
  int64_t ticket = 0;
  int64_t dead_letters = 0;
  // Zero for a duplicate.
  decode::Tally tally;
};

// What a request that uses up one of a sender's numbers is remembered by.
struct Delivery {
  std::string body_hash;
  int64_t rows = 0;
  int64_t dead_letters = 0;
};

// The last number that was accepted, or 0. Table 0 is one that does not exist yet.
state::Later<int64_t> AskLastSequence(state::Sql& sql, int64_t table_id, const Sender& sender);

// Whether the sender has used its number before. A gap fails with kConflict.
Result<bool> IsResend(state::Sql& sql, int64_t table_id, const Sender& sender);
Result<bool> IsResend(const Sender& sender, int64_t last_sequence);

// The answer to a resend. Fails with kConflict if the first request had another body.
Result<Acknowledgement> AcknowledgeAgain(state::Sql& sql, int64_t table_id, const Sender& sender,
                                         std::string_view body_hash);

// Uses up a number for each delivery, from the sender's on. Requires that it is no resend.
Status RecordDeliveries(state::Sql& sql, int64_t table_id, const Sender& sender,
                        std::span<const Delivery> deliveries, int64_t ticket, int64_t now_ms);

}  // namespace lakegate::ingest
