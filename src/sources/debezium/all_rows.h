#pragma once

#include "ingest/gateway.h"
#include "sources/debezium/spooled_lines.h"

namespace lakegate::sources::debezium {

// Changes to every row of a keyed table, which become one change for each key.

// A JSON object that maps each column which the source has added with a default to the text
// "name":value. Its empty key holds the time of the last event that added such a column. Only
// events up to that time get the defaults.
inline constexpr const char* kDefaultsProperty = "debezium.defaults";
// In the same form, the defaults that the table's rows have yet to get.
inline constexpr const char* kUnfilledProperty = "debezium.unfilled";

// Reads a property that is a JSON object of texts. A missing or malformed one is empty.
StringMap MembersIn(const iceberg::TableMetadata& table, const char* property);

// Appends a delete for each row that has been acknowledged.
Status DeleteAll(ingest::Gateway& gateway, int64_t table_id, SpooledLines& lines);

// Gives the rows their unfilled defaults, if there are any. It must come before the table's next
// events, and may be run again, or by several at once.
Status FillDefaults(ingest::Gateway& gateway, const catalog::TableName& name);

}  // namespace lakegate::sources::debezium
