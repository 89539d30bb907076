#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "state/database.h"

namespace lakegate::state {

// How a catalog request with an Idempotency-Key ended.
struct Reply {
  std::string request_hash;
  Status outcome;
};

Result<std::optional<Reply>> FindReply(Sql& sql, std::string_view key);

// Keeps the first reply for a key. Forgets some that expired before `now_ms`.
Status RecordReply(Sql& sql, std::string_view key, const Reply& reply, int64_t now_ms,
                   int64_t lifetime_ms);

}  // namespace lakegate::state
