#pragma once

#include <map>
#include "sources/mysql/connection.h"
#include "sources/replica/source_table.h"

namespace lakegate::sources::mysql {

struct Column {
  // As information_schema has them.
  std::string data_type;
  std::string charset;
  // Its place among all of its table's columns, virtual ones too.
  size_t ordinal = 0;
  bool is_unsigned = false;
  std::vector<std::string> labels;  // Of an ENUM or a SET.
};

struct Table {
  replica::SourceTable source;
  std::vector<Column> columns;  // One for each of the source's.
  bool is_chosen = false;
  int64_t estimated_rows = 0;
};

// A foreign key through which InnoDB changes a child's rows, which the binlog does not show.
struct Cascade {
  std::string child;  // A key of Catalog::tables.
  bool on_delete = false;
  bool on_update = false;
  std::string parent_column;
};

// The tables of one database, as information_schema shows them.
struct Catalog {
  static Result<Catalog> Read(Connection& connection, const std::vector<std::string>& chosen);

  std::string KeyOf(std::string_view schema, std::string_view table) const;
  const Table& TableOf(const std::string& origin) const {
    return tables.at(KeyOf(database, origin));
  }

  std::string database;
  bool ignores_case = false;
  // The keys of both maps come from KeyOf. A cascade is listed under its parent.
  std::map<std::string, Table> tables;
  std::multimap<std::string, Cascade> cascades;
};

}  // namespace lakegate::sources::mysql
