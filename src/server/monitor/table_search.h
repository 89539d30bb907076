#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "base/result.h"
#include "catalog/names.h"

namespace lakegate::state {
class Database;
}

namespace lakegate::server {

class Troubles;

// Whether the caller may read a table. The empty name stands for the whole server.
using MayRead = std::function<bool(const catalog::TableName&)>;

struct TableSearch {
  // A text that the names hold, whatever its ASCII case.
  std::string match;
  // The `next` of the page before, or empty.
  std::string after;
  int64_t limit = 100;
};

struct TablePage {
  // Ids and names. Those that the text names come first, then those in trouble, and then the rest.
  std::vector<std::pair<int64_t, std::string>> tables;
  // Of all matches, and of those before this page.
  int64_t count = 0;
  int64_t skipped = 0;
  // Empty on the last page.
  std::string next;
};

// Looks at every table's name, but holds only a batch of them at a time.
Result<TablePage> SearchTables(state::Database& database, const TableSearch& search,
                               const Troubles& troubles, const MayRead& may_read);

}  // namespace lakegate::server
