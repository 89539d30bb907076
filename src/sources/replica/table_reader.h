#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "sources/replica/database.h"
#include "sources/replica/row_builder.h"

namespace lakegate::sources::replica {

// Takes the batches of one reader, on that reader's thread.
using TakeBatch =
    std::function<Status(size_t reader, const RowBuilder&, std::shared_ptr<arrow::RecordBatch>)>;

// Reads the snapshot's table into batches of these fields, with all of its readers.
Status ReadTable(Snapshot& snapshot, const SourceTable& source,
                 const std::vector<iceberg::Field>& fields, int rescued_id, const TakeBatch& take);

}  // namespace lakegate::sources::replica
