#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "optimize/context.h"
#include "scan/task_reader.h"

namespace lakegate::optimize {

// Visits the task's rows in batches, each with its positions. The reader's last column must be
// _pos.
using VisitRows = std::function<Status(const arrow::RecordBatch&, std::span<const int64_t>)>;
Status VisitWithPositions(const Context& context, const scan::TaskReader& reader,
                          const scan::FileTask& task, const VisitRows& visit);

// Finds the rows that match a filter.
class RowFinder {
 public:
  // The filter is bound to the table's schema with that id.
  static Result<RowFinder> Make(const Context& context, scan::DeleteLoader& deletes,
                                const iceberg::TableMetadata& table, int schema_id,
                                iceberg::Expression filter);
  Result<iceberg::PositionSet> Find(const scan::FileTask& task) const;

 private:
  RowFinder(const Context& context, std::unique_ptr<scan::TaskReader> reader)
      : context_(&context), reader_(std::move(reader)) {}

  const Context* context_;
  std::unique_ptr<scan::TaskReader> reader_;
};

// Refuses an empty filter, which would match every row.
Result<iceberg::Expression> ParseWhere(std::string_view where, const iceberg::Schema& schema);

}  // namespace lakegate::optimize
