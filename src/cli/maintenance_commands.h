#pragma once

#include "cli/program.h"

namespace lakegate::cli {

Command MaintainCommand();
Command VerifyCommand();

}  // namespace lakegate::cli
