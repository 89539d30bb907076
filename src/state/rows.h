#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "state/database.h"

// Turns what a query gives into values, and passes its error on.
namespace lakegate::state {

template <typename T>
Result<std::vector<T>> All(Result<std::vector<Row>> found, T (*read)(const Row&)) {
  const std::vector<Row> rows = LG_TRY(std::move(found));
  std::vector<T> items;
  items.reserve(rows.size());
  for (const Row& row : rows) items.push_back(read(row));
  return items;
}

template <typename T>
Result<std::optional<T>> First(Result<std::vector<Row>> found, T (*read)(const Row&)) {
  const std::vector<Row> rows = LG_TRY(std::move(found));
  if (rows.empty()) return std::nullopt;
  return read(rows[0]);
}

inline Result<bool> HasAny(Result<std::vector<Row>> found) {
  if (!found) return std::unexpected(std::move(found).error());
  return !found->empty();
}

// For a query of one number, such as a count. Null, or no row at all, gives 0.
inline Result<int64_t> IntegerOrZero(Result<std::vector<Row>> found) {
  const std::vector<Row> rows = LG_TRY(std::move(found));
  return rows.empty() ? 0 : rows[0].Integer(0);
}

// For rows of one column.
inline int64_t AsInteger(const Row& row) { return row.Integer(0); }
inline std::string AsText(const Row& row) { return row.Text(0); }

}  // namespace lakegate::state
