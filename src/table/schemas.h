#pragma once

#include "base/result.h"
#include "iceberg/table_metadata.h"

// How a table's schemas grow, and how those that were only steps of growth retire.
namespace lakegate::table {

// Adds the schema, unless the table has an equal one, and makes it the current schema.
Status SetSchema(iceberg::TableMetadata& table, iceberg::Schema schema);

// Whether `after` is `before` with nothing changed but optional fields added, without defaults.
bool OnlyAddsColumns(const iceberg::Schema& before, const iceberg::Schema& after);

// Removes the schemas that no snapshot uses and that were only steps of growth: each adds columns
// to the one before, and the next adds to it. So the rest still show every field id, name and type
// that the table has had, which equality deletes, old specs and mirrors depend on. The first schema
// stays, and so do the newest few, so an id is never given twice.
void RetireSchemas(iceberg::TableMetadata& table);

// The schema, or if RetireSchemas can have removed it, the next one, which takes all its rows.
// Otherwise null.
const iceberg::Schema* FindSchemaOrSuccessor(const iceberg::TableMetadata& table, int schema_id);

// A schema as it was before the table got the fields with higher ids.
iceberg::Schema WithoutLaterFields(iceberg::Schema schema, int last_id);

}  // namespace lakegate::table
