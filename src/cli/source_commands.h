#pragma once

#include "cli/program.h"

namespace lakegate::cli {

Command SourcesCommand();

}  // namespace lakegate::cli
