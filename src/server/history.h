#pragma once

#include <optional>
#include <string>

#include "catalog/names.h"
#include "table/history/recall.h"

// Listing a table's history, and moving refs to any snapshot in it. docs/reference/history.md
// explains the replies.
namespace lakegate::server {

class Lake;

Result<Json> DescribeHistory(Lake& lake, const catalog::TableName& name,
                             const table::HistoryQuery& query);

// Comes after the staged rows, which it takes back too. Publishing them moves the head, so with
// `if_head` it is refused if there are any.
Result<Json> Rollback(Lake& lake, const catalog::TableName& name, const table::When& when,
                      bool dry_run, std::optional<int64_t> if_head = std::nullopt);

Result<Json> Tag(Lake& lake, const catalog::TableName& name, const std::string& tag,
                 const table::When& when, std::optional<int64_t> retain_ms, bool dry_run);

}  // namespace lakegate::server
