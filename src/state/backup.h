#pragma once

#include <optional>
#include <string>

#include "state/staging.h"

// A backup is a SQLite copy of the state, with one more table that holds named texts.
namespace lakegate::state {

Status AddAttachments(Sql& sql);
Status PutAttachment(Sql& sql, std::string_view name, std::string_view bytes);
Result<std::optional<std::string>> FindAttachment(Sql& sql, std::string_view name);
// Turns the backup into a state again.
Status DropAttachments(Sql& sql);

// Forgets all that would have a server act on the original's files, sources or nodes.
Status CutTiesToOriginal(Sql& sql);
Status MoveTicket(Sql& sql, int64_t table_id, int64_t number, std::string_view uri);

// Fails with kCorrupt if SQLite finds the file damaged.
Status CheckIntegrity(Sql& sql);

}  // namespace lakegate::state
