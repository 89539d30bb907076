#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "state/database.h"

namespace lakegate::state {

// Connects by a libpq URL, and brings the tables in the first schema of its search path up to this
// release's version. Any number of processes may share them. No error repeats the URL.
Result<std::unique_ptr<Database>> OpenPostgres(const std::string& url);

// A parameter as its TEXT column holds it. PostgreSQL takes only UTF-8 without NUL, so other text
// is kept as the byte 1 followed by hexadecimal digits.
std::string PostgresText(std::string_view text);

}  // namespace lakegate::state
