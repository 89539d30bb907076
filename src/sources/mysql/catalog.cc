#include "sources/mysql/catalog.h"

#include "base/names.h"
#include "base/text.h"
#include "decode/limits.h"

namespace lakegate::sources::mysql {
namespace {

using iceberg::Type;
using iceberg::TypeId;

// From "enum('a','b''c')".
std::vector<std::string> LabelsOf(std::string_view type) {
  std::vector<std::string> labels;
  for (size_t at = type.find('\''); at < type.size(); at = type.find('\'', at + 1)) {
    std::string& label = labels.emplace_back();
    for (++at; at + 1 < type.size() && (type[at] != '\'' || type[at + 1] == '\''); ++at) {
      const bool is_escape = type[at] == '\\';
      if (is_escape || type[at] == '\'') ++at;
      const size_t control =
          is_escape ? std::string_view("0nr").find(type[at]) : std::string_view::npos;
      label += control == std::string_view::npos ? type[at] : "\0\n\r"[control];
    }
  }
  return labels;
}

Type LakeTypeOf(const Column& column, int precision, int scale) {
  static const std::map<std::string, TypeId> kFixedTypes = {{"tinyint", TypeId::kInt},
                                                            {"smallint", TypeId::kInt},
                                                            {"mediumint", TypeId::kInt},
                                                            {"year", TypeId::kInt},
                                                            {"float", TypeId::kFloat},
                                                            {"double", TypeId::kDouble},
                                                            {"date", TypeId::kDate},
                                                            {"datetime", TypeId::kTimestamp},
                                                            {"timestamp", TypeId::kTimestampTz},
                                                            {"time", TypeId::kString},
                                                            {"json", TypeId::kString},
                                                            {"uuid", TypeId::kUuid}};
  constexpr int kFinestCutScale = 18;
  const Type unsigned_long{TypeId::kDecimal, 20, 0};

  const std::string& name = column.data_type;
  if (kFixedTypes.contains(name)) return {kFixedTypes.at(name)};
  if (name == "int") return {column.is_unsigned ? TypeId::kLong : TypeId::kInt};
  if (name == "bigint") return column.is_unsigned ? unsigned_long : Type{TypeId::kLong};
  if (name == "bit")
    return precision == 64 ? unsigned_long
                           : Type{precision == 1 ? TypeId::kBoolean : TypeId::kLong};
  if (name == "decimal" && precision <= decode::kMaxDecimalDigits)
    return {TypeId::kDecimal, precision, scale};
  if (name == "decimal")
    return {TypeId::kDecimal, decode::kMaxDecimalDigits, std::min(scale, kFinestCutScale)};
  return {column.charset.empty() || column.charset == "binary" ? TypeId::kBinary : TypeId::kString};
}

Status ReadColumns(Connection& connection, Catalog& catalog) {
  std::map<const Table*, size_t> counts;
  for (const auto& row :
       LG_TRY(connection.Query("SELECT table_name, ordinal_position, column_name, data_type, "
                               "column_type, character_set_name, numeric_precision, numeric_scale, "
                               "column_key, extra, privileges FROM information_schema.columns "
                               "WHERE table_schema = DATABASE() ORDER BY ordinal_position"))) {
    const auto found = catalog.tables.find(catalog.KeyOf(catalog.database, row[0]));
    if (found == catalog.tables.end()) continue;
    Table& table = found->second;
    replica::SourceTable& source = table.source;
    const auto number = [&](size_t i) {
      return static_cast<int>(ParseInteger(row[i]).value_or(0));
    };

    Column column{row[3], row[5], counts[&table]++};
    if (std::cmp_not_equal(number(1), column.ordinal + 1) || !row[10].contains("select"))
      source.obstacle = fmt::format("the user may not read all of it; GRANT it SELECT ON {}.{}",
                                    Quoted(catalog.database), Quoted(row[0]));
    const bool is_key = row[8] == "PRI";
    const bool is_virtual = row[9].contains("VIRTUAL");
    source.facts[fmt::format("column {}, {} of type {} {}{}{}", row[1], row[2], row[4], row[5],
                             is_virtual ? ", virtual" : "", is_key ? ", in its key" : "")] = false;
    if (is_virtual && is_key)
      source.obstacle = "its key has a virtual column; give it a primary key";
    if (is_virtual) continue;

    column.is_unsigned = row[4].contains(" unsigned");
    if (column.data_type == "enum" || column.data_type == "set") column.labels = LabelsOf(row[4]);
    if (is_key) source.key.push_back(source.columns.size());
    source.columns.push_back(
        {row[2], LakeTypeOf(column, number(6), number(7)), row[4], column.data_type == "json"});
    table.columns.push_back(std::move(column));
  }
  return {};
}

// MariaDB hides the rules in information_schema from a user who may only read.
Status ReadCascades(Connection& connection, Catalog& catalog) {
  std::map<std::string, std::string> definitions;
  for (const auto& row :
       LG_TRY(connection.Query("SELECT table_name, constraint_name, referenced_table_schema, "
                               "referenced_table_name, referenced_column_name "
                               "FROM information_schema.key_column_usage WHERE table_schema = "
                               "DATABASE() AND referenced_table_name IS NOT NULL"))) {
    std::string& definition = definitions[row[0]];
    if (definition.empty()) {
      const Result<Rows> shown = connection.Query("SHOW CREATE TABLE " + Quoted(row[0]));
      if (shown) definition = shown->at(0).at(1);
    }
    const size_t start = definition.find(fmt::format("CONSTRAINT {} FOREIGN KEY", Quoted(row[1])));
    const auto has_rule = [&](const std::string& event) {
      if (start == std::string::npos) return true;
      const std::string line = definition.substr(start, definition.find('\n', start) - start);
      return line.contains(event + " CASCADE") || line.contains(event + " SET");
    };
    const std::string parent = catalog.KeyOf(row[2], row[3]);
    const Cascade cascade{catalog.KeyOf(catalog.database, row[0]), has_rule("ON DELETE"),
                          has_rule("ON UPDATE"), row[4]};
    const auto child = catalog.tables.find(cascade.child);
    if ((!cascade.on_delete && !cascade.on_update) || child == catalog.tables.end()) continue;
    catalog.cascades.emplace(parent, cascade);
    replica::SourceTable& source = child->second.source;
    source.facts["a foreign key that cascades from " + parent] = false;
    // The parent's own parents could cascade through it unseen.
    if (!catalog.tables.contains(parent))
      source.obstacle = fmt::format(
          "a foreign key cascades into it from {}, which is in another database or is not granted "
          "to the user",
          parent);
  }
  return {};
}

}  // namespace

std::string Catalog::KeyOf(std::string_view schema, std::string_view table) const {
  const std::string key = fmt::format("{}.{}", Quoted(schema), table);
  return ignores_case ? FoldName(key) : key;
}

Result<Catalog> Catalog::Read(Connection& connection, const std::vector<std::string>& chosen) {
  const auto server = LG_TRY(connection.Query("SELECT DATABASE(), @@lower_case_table_names")).at(0);
  Catalog catalog{server[0], server[1] != "0"};
  for (const auto& row : LG_TRY(connection.Query(
           "SELECT table_name, engine, table_type, table_rows FROM information_schema.tables "
           "WHERE table_schema = DATABASE() AND table_type IN ('BASE TABLE', 'SYSTEM "
           "VERSIONED')"))) {
    Table table{.source = {row[0], row[0]},
                .is_chosen = chosen.empty() || std::ranges::contains(chosen, row[0]),
                .estimated_rows = ParseInteger(row[3]).value_or(0)};
    if (row[1] != "InnoDB")
      table.source.obstacle = fmt::format(
          "only InnoDB gives a copy at one position; run ALTER TABLE {} ENGINE = InnoDB;",
          Quoted(row[0]));
    if (row[2] != "BASE TABLE")
      table.source.obstacle = "it is system-versioned, so the binlog has its past rows too";
    catalog.tables[catalog.KeyOf(catalog.database, row[0])] = std::move(table);
  }
  LG_TRY(ReadColumns(connection, catalog));
  LG_TRY(ReadCascades(connection, catalog));
  // These were dropped between the two queries.
  std::erase_if(catalog.tables, [](const auto& item) { return item.second.columns.empty(); });
  return catalog;
}

}  // namespace lakegate::sources::mysql
