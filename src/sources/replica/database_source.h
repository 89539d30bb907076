#pragma once

#include "sources/replica/database.h"
#include "sources/source.h"

namespace lakegate::sources::replica {

// Replicates a database on the one node that holds its lease. It does not connect yet.
Result<std::shared_ptr<Source>> OpenDatabaseSource(const Services& services, Settings settings,
                                                   OpenDatabase open, int64_t definition_id);

}  // namespace lakegate::sources::replica
