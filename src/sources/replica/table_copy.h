#pragma once

#include "sources/replica/context.h"

namespace lakegate::sources::replica {

// Copies the table, and replaces the rows and columns of its replica in one commit, which also
// marks it as copied. Creates the replica if it is missing, and refuses a table that holds others'
// rows.
Status CopyTable(const Context& context, Database& database, Snapshot& snapshot, SourceTable source,
                 Progress& progress);

}  // namespace lakegate::sources::replica
