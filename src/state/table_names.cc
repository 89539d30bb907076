#include "state/table_names.h"

#include "state/rows.h"

namespace lakegate::state {
namespace {

#define LG_SELECT_NAME "SELECT id, namespace, name FROM entries WHERE is_view = 0 AND "

NamedTable NamedTableFromRow(const Row& row) { return {row.Integer(0), row.Text(1), row.Text(2)}; }

Result<std::vector<NamedTable>> AwaitNames(const std::vector<Later<std::vector<Row>>>& answers) {
  std::vector<NamedTable> tables;
  for (const auto& answer : answers) tables.append_range(LG_TRY(All(answer(), NamedTableFromRow)));
  return tables;
}

}  // namespace

Result<std::vector<NamedTable>> ListTableNames(Sql& sql, std::string_view like,
                                               const NamedTable& after, int64_t limit) {
  // It walks the index of names, so an entry that does not match is not read.
  return All(sql.Query(LG_SELECT_NAME "(namespace, name) > ($1, $2) "
                                      "AND LOWER(namespace || name) LIKE LOWER($3) "
                                      "ORDER BY namespace, name LIMIT $4",
                       {after.space, after.name, like, limit}),
             NamedTableFromRow);
}

Result<std::vector<NamedTable>> FindTableNames(Sql& sql, std::span<const int64_t> ids) {
  std::vector<Later<std::vector<Row>>> answers;
  for (const int64_t id : ids) answers.push_back(sql.Ask(LG_SELECT_NAME "id = $1", {id}));
  return AwaitNames(answers);
}

Result<std::vector<NamedTable>> FindTableIds(Sql& sql, std::span<const NamedTable> names) {
  std::vector<Later<std::vector<Row>>> answers;
  for (const NamedTable& table : names) {
    answers.push_back(
        sql.Ask(LG_SELECT_NAME "namespace = $1 AND name = $2", {table.space, table.name}));
  }
  return AwaitNames(answers);
}

}  // namespace lakegate::state
