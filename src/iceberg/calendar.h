#pragma once

#include <chrono>
#include <cstdint>

#include "iceberg/schema.h"

namespace lakegate::iceberg {

inline constexpr int64_t kSecondsPerDay = 86'400;

// Rounds toward negative infinity. Requires a positive divisor.
template <typename T>
constexpr T FloorDivide(T value, T divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

template <typename T>
constexpr T FloorRemainder(T value, T divisor) {
  return value % divisor + (value % divisor < 0 ? divisor : 0);
}

// For time and timestamp types.
constexpr int64_t TicksPerSecond(TypeId type) {
  return type == TypeId::kTimestampNs || type == TypeId::kTimestampTzNs ? 1'000'000'000 : 1'000'000;
}

struct CivilDate {
  int64_t year;
  unsigned month;
  unsigned day;
};

// std::chrono ends at the year 32767, so whole 400-year cycles are counted apart.
constexpr CivilDate ToCivil(int64_t days_since_1970) {
  constexpr int64_t kCycleDays = 146'097;
  const std::chrono::year_month_day date{
      std::chrono::sys_days(std::chrono::days(FloorRemainder(days_since_1970, kCycleDays)))};
  return {static_cast<int>(date.year()) + 400 * FloorDivide(days_since_1970, kCycleDays),
          static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day())};
}

}  // namespace lakegate::iceberg
