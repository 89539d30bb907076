#pragma once

#include "optimize/task.h"

// Removes rows from storage for good. docs/reference/history.md tells what that covers.
//
// For the table, its clones and its dead letters in turn, the job copies every file that has such
// rows, swaps the copies into all snapshots in one commit, and then does the same for the server's
// history. Then it deletes whatever else in their folders may hold the rows. Each part can be done
// again after a crash.
namespace lakegate::optimize {

// The table's clones, which an erasure changes too. Dropped ones are left out.
Result<std::vector<state::Entry>> ClonesToErase(state::Database& database, int64_t table_id);

Result<bool> Erase(const Context& context, Work& work);

}  // namespace lakegate::optimize
