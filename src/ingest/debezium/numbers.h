#pragma once

#include <string>

#include "base/result.h"
#include "iceberg/schema.h"
#include "ingest/debezium/document.h"
#include "ingest/debezium/encoding.h"
#include "ingest/debezium/options.h"

namespace lakegate::ingest::debezium {

// A scalar or a variable-scale decimal as text, for a column of `type`. A decimal in any encoding
// comes in digits, and the rest as it is.
Result<std::string> PlainText(const Item& item, const Encoding& encoding, const iceberg::Type& type,
                              const Options& options);

}  // namespace lakegate::ingest::debezium
