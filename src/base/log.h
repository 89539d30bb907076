#pragma once

#include <format>
#include <string_view>
#include <utility>

namespace lakegate {

enum class LogLevel { kInfo, kWarning, kError };

// Writes one line to standard error. Control characters are escaped, since messages quote users.
void WriteLog(LogLevel level, std::string_view message);

void SetLogThreshold(LogLevel level);

template <typename... Args>
void LogInfo(std::format_string<Args...> format, Args&&... args) {
  WriteLog(LogLevel::kInfo, std::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void LogWarning(std::format_string<Args...> format, Args&&... args) {
  WriteLog(LogLevel::kWarning, std::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void LogError(std::format_string<Args...> format, Args&&... args) {
  WriteLog(LogLevel::kError, std::format(format, std::forward<Args>(args)...));
}

}  // namespace lakegate
