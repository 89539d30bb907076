#pragma once

#include "cli/program.h"

namespace lakegate::cli {

Command ScanCommand();
Command ChangesCommand();
Command ConsumersCommand();

}  // namespace lakegate::cli
