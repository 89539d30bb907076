// The only file that includes CLI11, which is slow to compile.

#include "cli/program.h"

#include <unistd.h>

#include <cstdio>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/text.h"
#include "cli/settings.h"
#include "version.h"

namespace lakegate::cli {
namespace {

constexpr int kExitFailed = 1;
constexpr int kExitUsage = 2;

void AddParameter(CLI::App& app, const Parameter& parameter) {
  std::string help = parameter.help;
  if (!parameter.fallback.empty()) help += fmt::format(" (default: {})", parameter.fallback);
  const bool is_flag = parameter.name.starts_with("--");
  if (is_flag && parameter.value.empty()) {
    app.add_flag(parameter.name)->description(help)->disable_flag_override();
    return;
  }
  CLI::Option* option = app.add_option(parameter.name)->description(help);
  if (is_flag) {
    option->type_name(parameter.value);
    option->multi_option_policy(parameter.repeated ? CLI::MultiOptionPolicy::TakeAll
                                                   : CLI::MultiOptionPolicy::TakeLast);
    return;
  }
  option->required(!parameter.optional);
  if (parameter.repeated) option->expected(1, -1)->allow_extra_args();
}

Arguments Collect(const CLI::App& app, const Command& command) {
  Arguments arguments;
  for (const Parameter& parameter : ParametersOf(command)) {
    const std::vector<std::string>& given = app.get_option(parameter.name)->results();
    if (!given.empty()) arguments.values[parameter.name] = given;
  }
  return arguments;
}

StringMap Environment() {
  StringMap variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

int Complain(const Program& program, std::string_view message, int exit_status) {
  std::fflush(stdout);
  std::fputs(fmt::format("{}: {}\n", program.name, Printable(message)).c_str(), stderr);
  return exit_status;
}

int RunCommand(const Program& program, const Command& command, Arguments arguments) {
  const Status filled = FillSettings(program, command, Environment(), arguments);
  if (!filled) return Complain(program, filled.error().message, kExitUsage);
  const Status done = command.run(arguments);
  if (!done) return Complain(program, done.error().message, kExitFailed);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    return Complain(program, "cannot write to standard output", kExitFailed);
  }
  return 0;
}

}  // namespace

int Run(const Program& program, std::span<char*> argv) {
  CLI::App app(program.summary, program.name);
  app.set_version_flag("--version", fmt::format("{} {}", program.name, Version()));
  app.require_subcommand(0, 1);
  app.get_formatter()->enable_footer_formatting(false);
  for (const Command& command : program.commands) {
    CLI::App* subcommand = app.add_subcommand(command.name, command.summary);
    if (!command.example.empty()) subcommand->footer("Example:\n  " + command.example);
    for (const Parameter& parameter : ParametersOf(command)) AddParameter(*subcommand, parameter);
  }

  try {
    app.parse(static_cast<int>(argv.size()), argv.data());
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    if (const auto unknown = app.remaining(); !unknown.empty() && unknown[0] == argv[1]) {
      return Complain(program, fmt::format("'{}' is not a command; see --help", unknown[0]),
                      kExitUsage);
    }
    return Complain(program, fmt::format("{}; see --help", error.what()), kExitUsage);
  }

  for (const Command& command : program.commands) {
    const CLI::App* subcommand = app.get_subcommand(command.name);
    if (subcommand->parsed()) return RunCommand(program, command, Collect(*subcommand, command));
  }
  std::fputs(app.help().c_str(), stderr);
  return kExitUsage;
}

std::string_view Version() { return LAKEGATE_VERSION; }

}  // namespace lakegate::cli
