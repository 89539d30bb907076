#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "state/database.h"

namespace lakegate::ingest {

// What makes a resend harmless: a producer and its count. A default Sender is anonymous.
struct Sender {
  std::string producer;
  int64_t sequence = 0;

  // From the Lakegate-Producer, Lakegate-Sequence and Idempotency-Key headers. A key counts as a
  // producer that sends once, and is ignored beside a real one.
  static Result<Sender> Parse(std::string_view producer, std::string_view sequence,
                              std::string_view idempotency_key);
};

struct Acknowledgement {
  int64_t rows = 0;
  bool duplicate = false;
  int64_t table_id = 0;
  // The rows are in the table once this ticket and all before it are published.
  int64_t ticket = 0;
};

// Whether the sender has used its number before. A gap fails with kConflict. Table 0 is one that
// does not exist yet.
Result<bool> IsResend(state::Sql& sql, int64_t table_id, const Sender& sender);

// The answer to a resend. Fails with kConflict if the first request had another body.
Result<Acknowledgement> AcknowledgeAgain(state::Sql& sql, int64_t table_id, const Sender& sender,
                                         std::string_view body_hash);

}  // namespace lakegate::ingest
