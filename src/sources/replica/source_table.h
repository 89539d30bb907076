#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>
#include "iceberg/schema.h"

namespace lakegate::sources::replica {

struct SourceColumn {
  std::string name;
  iceberg::Type type;
  // The database's own name for the type, in any form.
  std::string source_type;
  // Whether the same value may come in several spellings of JSON.
  bool is_json = false;
};

// A table as the database's catalog shows it.
struct SourceTable {
  std::string origin;  // Its name there, which is unique.
  std::string name;    // Its name in the lake.
  std::vector<SourceColumn> columns;
  // Positions of columns. Empty if changes do not identify their rows.
  std::vector<size_t> key;
  // Each key describes something that can change its rows without showing in the stream, such as a
  // column or a file. A copy becomes stale if a fact goes, or if a new fact has the value false.
  std::map<std::string, bool> facts;
  // A count of the changes that the stream leaves out. A copy stays valid while it is the same.
  std::string unseen_changes;
  // Why it cannot be replicated, with the remedy.
  std::string obstacle;
};

// The form of state::Replica::shape.
std::string ShapeOf(const SourceTable& table);
// The number of columns that the table had.
size_t WidthOf(std::string_view shape);
// Why a copy of a table of that shape may differ from the table as it is now, or nothing.
std::optional<std::string> WhyStale(std::string_view shape, const SourceTable& now);

// Fails unless each of `chosen` names one of the tables, and none of them has an obstacle.
Status CheckChoice(const std::vector<SourceTable>& tables, const std::vector<std::string>& chosen);

// The columns' names in the lake, where they must differ by more than case and must not be marks.
std::vector<std::string> ColumnNames(const SourceTable& table);

}  // namespace lakegate::sources::replica
