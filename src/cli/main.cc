#include "cli/commands.h"
#include "cli/program.h"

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
                            HistoryCommand(),
                            TagCommand(),
                            RollbackCommand(),
                            ReplayCommand(),
                            DropCommand(),
                        }};
  return Run(program, {argv, static_cast<size_t>(argc)});
}
