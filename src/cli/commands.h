#pragma once

#include "cli/program.h"

namespace lakegate::cli {

// main.cc lists these in the order of the help.
Command ServeCommand();
Command WorkerCommand();
Command MoveStateCommand();
Command IngestCommand();
Command CreateCommand();
Command SetCommand();
Command TablesCommand();
Command DescribeCommand();
Command HistoryCommand();
Command TagCommand();
Command RollbackCommand();
Command ReplayCommand();
Command DropCommand();

}  // namespace lakegate::cli
