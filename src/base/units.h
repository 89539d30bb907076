#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

namespace lakegate {

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;
inline constexpr int64_t kGiB = 1024 * kMiB;

inline constexpr int64_t kSecondMs = 1000;
inline constexpr int64_t kMinuteMs = 60 * kSecondMs;
inline constexpr int64_t kHourMs = 60 * kMinuteMs;
inline constexpr int64_t kDayMs = 24 * kHourMs;

// "500ms", "60s", "15m", "1h" or "7d".
Result<int64_t> ParseDurationMs(std::string_view text);

// "256MiB", "2GiB", "10MB" or a plain number of bytes.
Result<int64_t> ParseSizeBytes(std::string_view text);

std::string FormatDuration(int64_t duration_ms);
std::string FormatSize(int64_t bytes);

// "2026-01-31T12:00:00.000Z".
std::string FormatTime(int64_t time_ms);

}  // namespace lakegate
