#include "base/log.h"

#define SPDLOG_COMPILED_LIB
#define SPDLOG_FMT_EXTERNAL
#include <spdlog/logger.h>
#include <spdlog/sinks/ansicolor_sink.h>

#include <cstdlib>

#include "base/result.h"
#include "base/text.h"

namespace lakegate {
namespace {

spdlog::logger& Logger() {
  static spdlog::logger logger = [] {
    spdlog::logger made("lakegate", std::make_shared<spdlog::sinks::ansicolor_stderr_sink_mt>());
    made.set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %^%l%$ %v", spdlog::pattern_time_type::utc);
    return made;
  }();
  return logger;
}

spdlog::level::level_enum ToSpdlog(LogLevel level) {
  if (level == LogLevel::kInfo) return spdlog::level::info;
  return level == LogLevel::kWarning ? spdlog::level::warn : spdlog::level::err;
}

}  // namespace

void WriteLog(LogLevel level, std::string_view message) {
  const std::string line = Printable(message);
  Logger().log(ToSpdlog(level), spdlog::string_view_t(line));
}

void SetLogThreshold(LogLevel level) { Logger().set_level(ToSpdlog(level)); }

void CheckFailed(const char* condition, const char* file, int line) {
  LogError("{}:{}: broken invariant: {}", file, line, condition);
  std::abort();
}

}  // namespace lakegate
