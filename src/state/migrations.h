#pragma once

#include "base/result.h"
#include "state/database.h"

namespace lakegate::state {

// Brings an empty or older database to the newest version, and refuses a newer one.
Status Migrate(Sql& sql);

}  // namespace lakegate::state
