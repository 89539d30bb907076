#pragma once

#include <unistd.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/random.h"
#include "state/database.h"
#include "state/entries.h"
#include "state/staging.h"

// What making a backup and restoring one share. backup.cc has the definitions.
namespace lakegate::server {

inline constexpr int kBackupVersion = 1;

// A SQLite file that is deleted, with its log, when this goes out of scope.
struct ScratchDatabase {
  explicit ScratchDatabase(const std::string& folder)
      : path(fmt::format("{}/backup-{}.db", folder, Random().Uuid())) {}
  ScratchDatabase(const ScratchDatabase&) = delete;
  ~ScratchDatabase() {
    for (const char* suffix : {"", "-wal", "-shm"}) unlink((path + suffix).c_str());
  }
  const std::string path;
};

// Visits all tables, a few at a time and outside any transaction. Views are left out.
Status VisitTables(state::Database& database,
                   const std::function<Status(std::span<const state::Entry>)>& visit);

// The table's tickets that are set aside, and then those that wait.
Result<std::vector<state::Ticket>> TicketsOf(state::Database& database, int64_t table_id);

}  // namespace lakegate::server
