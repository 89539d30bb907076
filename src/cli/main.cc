#include "cli/commands.h"
#include "cli/maintenance_commands.h"
#include "cli/program.h"
#include "cli/read_commands.h"

int main(int argc, char** argv) {
  using namespace lakegate::cli;
  const Program program{"lakegate",
                        "An Iceberg catalog, ingestion gateway and maintenance service",
                        {
                            ServeCommand(),
                            IngestCommand(),
                            CreateCommand(),
                            SetCommand(),
                            TablesCommand(),
                            DescribeCommand(),
                            ScanCommand(),
                            ChangesCommand(),
                            ConsumersCommand(),
                            HistoryCommand(),
                            TagCommand(),
                            RollbackCommand(),
                            ReplayCommand(),
                            DropCommand(),
                            MaintainCommand(),
                            VerifyCommand(),
                            WorkerCommand(),
                        }};
  return Run(program, {argv, static_cast<size_t>(argc)});
}
