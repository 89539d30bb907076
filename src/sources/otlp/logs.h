#pragma once

#include "ingest/gateway.h"

#include "sources/otlp/log_rows.h"

// OpenTelemetry's logs, as rows of a table that is partitioned by day.
namespace lakegate::sources::otlp {

inline constexpr const char* kTableHeader = "lakegate-table";
// The table that a value of kTableHeader names. An empty value means otel.logs.
Result<catalog::TableName> TableOf(std::string_view header);

inline constexpr int64_t kMaxBodyBytes = 64 * kMiB;

// Takes a request and gives the response, which counts the records that became dead letters.
// Creates the table if it is missing.
Result<std::string> IngestLogs(ingest::Gateway& gateway, const catalog::TableName& table,
                               ByteSource& body, Encoding encoding, ingest::Terms terms,
                               ingest::Source source);

// Whether an exporter should send the records again, which is the case unless they or its
// credentials are at fault.
bool IsWorthRetrying(const Error& error);

}  // namespace lakegate::sources::otlp
