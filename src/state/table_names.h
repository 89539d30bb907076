#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "state/database.h"

// Reads tables' names alone, which is much cheaper than reading their entries. Views are left out.
namespace lakegate::state {

struct NamedTable {
  int64_t id = 0;
  std::string space;
  std::string name;
};

// The tables after `after`, in the database's order of namespaces and names. `like` is a pattern of
// SQL's LIKE for the stored namespace followed by the name, and ignores ASCII case at least.
Result<std::vector<NamedTable>> ListTableNames(Sql& sql, std::string_view like,
                                               const NamedTable& after, int64_t limit);

// These two leave out what does not exist, and take one round trip. The second finds the ids.
Result<std::vector<NamedTable>> FindTableNames(Sql& sql, std::span<const int64_t> ids);
Result<std::vector<NamedTable>> FindTableIds(Sql& sql, std::span<const NamedTable> names);

}  // namespace lakegate::state
