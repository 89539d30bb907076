#include "cli/program.h"
#include "commands.h"

int main(int argc, char** argv) {
  using namespace lakegate;
  const cli::Program program{"lakegate_load",
                             "Puts load on a Lakegate server",
                             {
                                 load::GatewayCommand(),
                                 load::CommitsCommand(),
                             }};
  return cli::Run(program, {argv, static_cast<size_t>(argc)});
}
