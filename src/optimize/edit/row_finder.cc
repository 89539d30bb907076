#include "optimize/edit/row_finder.h"

#include <arrow/api.h>

#include "base/text.h"

namespace lakegate::optimize {

Status VisitWithPositions(const Context& context, const scan::TaskReader& reader,
                          const scan::FileTask& task, const VisitRows& visit) {
  const auto rows = LG_TRY(reader.Open(task));
  while (const auto batch = LG_TRY(rows->Next())) {
    LG_TRY(context.CheckRunning());
    if (batch->num_rows() == 0) continue;
    const arrow::Int64Array positions(batch->column_data(batch->num_columns() - 1));
    LG_TRY(visit(*batch, {positions.raw_values(), static_cast<size_t>(positions.length())}));
  }
  return {};
}

Result<RowFinder> RowFinder::Make(const Context& context, scan::DeleteLoader& deletes,
                                  const iceberg::TableMetadata& table, int schema_id,
                                  iceberg::Expression filter) {
  const iceberg::Schema positions{schema_id, {scan::PositionField()}};
  return RowFinder(context, LG_TRY(scan::TaskReader::Make(context.store(), deletes, table,
                                                          positions, {std::move(filter)})));
}

Result<iceberg::PositionSet> RowFinder::Find(const scan::FileTask& task) const {
  iceberg::PositionSet found;
  LG_TRY(
      VisitWithPositions(*context_, *reader_, task, [&](auto&, std::span<const int64_t> positions) {
        for (const int64_t position : positions) found.add(static_cast<uint64_t>(position));
        return Status();
      }));
  return found;
}

Result<iceberg::Expression> ParseWhere(std::string_view where, const iceberg::Schema& schema) {
  if (Trim(where).empty()) return Invalid("give where, a filter such as \"user_id = 42\"");
  return WithContext(iceberg::ParseFilter(where, schema), "where");
}

}  // namespace lakegate::optimize
