#pragma once

#include <string>

#include "base/json.h"
#include "base/result.h"
#include "server/options.h"

namespace lakegate::server {

enum class RestoreMode {
  // In place if the data folder is the original's own, and otherwise a drill.
  kByFolder,
  kDrill,
  kTakeOver,
};

// Puts the backup into a data folder that no server has open, and gives a report.
//
// In a drill, each table moves to the folder's own warehouse and borrows the original's files,
// which no server of that folder can change.
Result<Json> RestoreBackup(const std::string& backup_folder, const Options& options,
                           RestoreMode mode);

}  // namespace lakegate::server
