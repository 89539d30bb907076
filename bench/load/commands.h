#pragma once

#include "cli/program.h"

namespace lakegate::load {

// Each prints its result as one line of JSON.
cli::Command GatewayCommand();
cli::Command CommitsCommand();

}  // namespace lakegate::load
