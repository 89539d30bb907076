#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "state/database.h"

namespace lakegate::state {

// The log outlives snapshots, so that a late resend is recognised and an old parent is found.
inline constexpr int64_t kCommitLogLength = 20'000;

struct LoggedCommit {
  int64_t snapshot_id = 0;
  // The manifest list that an engine's request named. Empty for the server's own snapshots.
  std::string sent_list;
  std::string snapshot_json;
};

// Forgets what falls beyond kCommitLogLength. Fails with kInvalid if a snapshot id is there.
Status LogCommits(Sql& sql, int64_t table_id, std::span<const LoggedCommit> commits);

Result<std::optional<LoggedCommit>> FindCommit(Sql& sql, int64_t table_id, int64_t snapshot_id);

}  // namespace lakegate::state
