#pragma once

#include <memory>
#include <string>

#include "base/result.h"
#include "state/database.h"

namespace lakegate::state {

// Creates the file if it is missing, and brings its tables up to this release's version. Several
// processes may share it.
Result<std::unique_ptr<Database>> OpenSqlite(const std::string& path);

}  // namespace lakegate::state
