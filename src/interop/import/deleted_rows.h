#pragma once

#include "interop/import/source.h"

// The rows of a source's files that its table does not show.
namespace lakegate::interop::imports {

// The block at `offset` that Delta and Paimon store a deletion vector in: a big-endian size, so
// many bytes, and a checksum.
Result<std::string> ReadVectorBlock(storage::ObjectStore& store, const std::string& uri,
                                    int64_t offset);

// Fails unless the vector deletes as many rows as the source says.
Result<iceberg::PositionSet> CheckCardinality(iceberg::PositionSet positions,
                                              std::optional<int64_t> cardinality);

// Makes these the file's deleted rows, and appends their digest to its `deletes_id`. Gives about
// the memory that they take.
int64_t SetDeleted(SourceFile& file, iceberg::PositionSet deleted);

}  // namespace lakegate::interop::imports
