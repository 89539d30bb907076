#include "sources/postgres/catalog.h"

#include <set>
#include "base/text.h"
#include "decode/limits.h"

namespace lakegate::sources::postgres {
namespace {

using iceberg::Type;
using iceberg::TypeId;

// For numbers whose digits the catalog does not bound, until a copy has measured them.
constexpr int kUsualScale = 18;
constexpr size_t kSlotNameBytes = 30;

constexpr const char* kTypes = R"(
SELECT t.oid, t.typbasetype, t.typtypmod, e.oid,
       (SELECT json_agg(oid || ' ' || enumlabel) FROM pg_enum WHERE enumtypid = t.oid AND t.typtype = 'e')
FROM pg_type t LEFT JOIN pg_type e ON e.oid = t.typelem AND t.typoutput = 'array_out'::regproc AND t.typtype = 'b'
WHERE t.typtype IN ('d', 'e') OR (e.typtype <> 'c' AND e.typdelim = ','))";

constexpr const char* kTables = R"(
WITH RECURSIVE chosen AS (
  SELECT c.*, n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence <> 't' AND c.oid >= 16384
    AND n.nspname <> 'information_schema' AND ($1 = '' OR n.nspname || '.' || c.relname = $1)
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
), tree AS (
  SELECT oid AS root, oid, relkind, '' AS attached FROM chosen
  UNION ALL
  SELECT t.root, c.oid, c.relkind, t.attached || ' ' || i.xmin::text
  FROM tree t JOIN pg_inherits i ON i.inhparent = t.oid AND t.relkind = 'p'
    JOIN pg_class c ON c.oid = i.inhrelid
), parts AS (
  SELECT t.root, json_agg(json_build_object(
    'oid', l.oid::bigint, 'file', l.relfilenode::bigint, 'identity', l.relreplident, 'kind', l.relkind,
    'logged', l.relpersistence = 'p', 'attached', t.attached, 'inserted', pg_stat_get_tuples_inserted(l.oid),
    'changed', pg_stat_get_tuples_updated(l.oid) + pg_stat_get_tuples_deleted(l.oid),
    'filled', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = l.oid AND atthasmissing)) ORDER BY l.oid) AS leaves
  FROM tree t JOIN pg_class l ON l.oid = t.oid AND l.relkind <> 'p' GROUP BY t.root
)
SELECT json_build_object(
  'oid', c.oid::bigint, 'schema', c.nspname, 'name', c.relname, 'kind', c.relkind, 'identity', c.relreplident,
  'owner', c.relowner::regrole, 'user', quote_ident(current_user), 'owns', pg_has_role(c.relowner, 'USAGE'),
  'reads', has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(c.relnamespace, 'USAGE'),
  'filtered', row_security_active(c.oid), 'leaves', coalesce(p.leaves, '[]'),
  'counted-since', (SELECT concat(stats_reset, pg_stat_get_db_stat_reset_time(d.oid))
                    FROM pg_stat_bgwriter, pg_database d WHERE datname = current_database()),
  'columns', (SELECT coalesce(json_agg(json_build_object(
      'number', attnum, 'name', attname, 'type', atttypid::bigint, 'modifier', atttypmod,
      'dropped', attisdropped, 'generated', attgenerated) ORDER BY attnum), '[]')
    FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0),
  'key', coalesce((SELECT to_json(indkey[0:indnkeyatts - 1]) FROM pg_index
    WHERE indrelid = c.oid AND indisvalid AND indimmediate
      AND CASE c.relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END), '[]'),
  'publications', (SELECT coalesce(json_object_agg(pubname, r.oid || ' ' || b.xmin), '{}')
    FROM pg_publication_rel r JOIN pg_publication b ON b.oid = r.prpubid WHERE prrelid = c.oid AND pubname IN ($2, $3)))
FROM chosen c LEFT JOIN parts p ON p.root = c.oid ORDER BY c.nspname, c.relname)";

Type NumericOf(int modifier) {
  if (modifier < 0) return {TypeId::kDecimal, decode::kMaxDecimalDigits, kUsualScale};
  const int precision = (modifier - 4) >> 16;
  // The scale has 11 bits with a sign, and may exceed the precision.
  const int scale = (((modifier - 4) & 0x7FF) ^ 0x400) - 0x400;
  const int digits = std::max(precision - std::min(scale, 0), scale);
  if (digits <= decode::kMaxDecimalDigits) return {TypeId::kDecimal, digits, std::max(scale, 0)};
  return {TypeId::kDecimal, decode::kMaxDecimalDigits, std::clamp(scale, 0, kUsualScale)};
}

Type PlainTypeOf(int64_t oid, int modifier) {
  static const std::map<int64_t, TypeId> kPlain = {
      {16, TypeId::kBoolean}, {kByteaOid, TypeId::kBinary}, {20, TypeId::kLong},
      {21, TypeId::kInt},     {23, TypeId::kInt},           {26, TypeId::kLong},
      {700, TypeId::kFloat},  {701, TypeId::kDouble},       {1082, TypeId::kDate},
      {1083, TypeId::kTime},  {1114, TypeId::kTimestamp},   {1184, TypeId::kTimestampTz},
      {2950, TypeId::kUuid}};
  if (oid == kNumericOid) return NumericOf(modifier);
  return {kPlain.contains(oid) ? kPlain.at(oid) : TypeId::kString};
}

std::string ObstacleOf(const Json& json, const Table& table) {
  const std::string user = json.at("user");
  if (json.at("owns") == false)
    return fmt::format("only its owner may publish its changes; run GRANT {} TO {};",
                       json.at("owner").get<std::string>(), user);
  if (json.at("reads") == false)
    return fmt::format(
        "the user may not read it; run GRANT USAGE ON SCHEMA {0} TO {2}; GRANT SELECT ON {1} TO "
        "{2};",
        QuoteName(json.at("schema").get<std::string>()), table.sql_name, user);
  if (json.at("filtered") == true)
    return fmt::format("row security hides rows of it; run ALTER ROLE {} BYPASSRLS;", user);
  if (table.source.columns.empty()) return "it has no column that PostgreSQL publishes";
  if (std::ranges::any_of(json.at("leaves"),
                          [](const Json& leaf) { return leaf.at("kind") == "f"; }))
    return "one of its partitions is a foreign table, whose changes the log lacks";
  return "";
}

}  // namespace

// Domains, arrays and enums.
struct Catalog::Types {
  struct Derived {
    int64_t base = 0;
    int modifier = -1;
    int64_t element = 0;
    std::vector<std::string> labels;
  };

  // An enum's label is a fact, since renaming it changes rows.
  Type Resolve(int64_t oid, int modifier, std::map<std::string, bool>& facts) const {
    const auto found = derived.find(oid);
    if (found == derived.end()) return PlainTypeOf(oid, modifier);
    const Derived& type = found->second;
    for (const std::string& label : type.labels) facts["the label " + label] = true;
    if (type.base != 0) return Resolve(type.base, type.modifier, facts);
    if (type.element == 0) return {TypeId::kString};
    Type element = Resolve(type.element, modifier, facts);
    if (element.is_nested() || element.id == TypeId::kBinary) element = {TypeId::kString};
    return {.id = TypeId::kList, .fields = {{.name = "element", .type = std::move(element)}}};
  }

  std::map<int64_t, Derived> derived;
};

Names::Names(const replica::Settings& settings) {
  std::string name = AsciiLower(settings.name.substr(0, kSlotNameBytes));
  std::ranges::replace(name, '-', '_');
  slot = all_changes =
      fmt::format("lakegate_{}_{:08x}", name, static_cast<uint32_t>(settings.identity));
  inserts = slot + "_inserts";
}

std::string OriginOf(std::string_view schema, std::string_view name) {
  return fmt::format("{}.{}", schema, name);
}

std::string SourceTypeOf(int64_t oid, int64_t modifier) {
  return fmt::format("{}({})", oid, modifier);
}

Result<Table> Catalog::TableOf(Connection& connection, const Json& json, const Types& types) {
  const std::string schema = json.at("schema");
  const std::string name = json.at("name");
  Table table{{OriginOf(schema, name), schema == "public" ? name : schema + "_" + name},
              QuoteName(schema) + "." + QuoteName(name),
              json.at("kind") == "p"};
  replica::SourceTable& source = table.source;
  table.oids.push_back(json.at("oid"));
  source.facts[fmt::format("the oid {}", json.at("oid").get<int64_t>())] = false;

  const Json& identity = json.at("identity");
  bool has_identity = identity == "f" || (identity != "n" && !json.at("key").empty());
  // A new partition has an identity only by its primary key, and its writers would fail without.
  if (table.is_partitioned)
    has_identity = has_identity && identity != "i" && !json.at("key").empty();
  bool is_logged = true;
  bool has_whole_rows = identity == "f";
  std::set<std::string> filled;
  int64_t inserted = 0;
  int64_t changed = 0;
  for (const Json& leaf : json.at("leaves")) {
    const int64_t oid = leaf.at("oid");
    const std::string fact = fmt::format("the file {} of {}{}", leaf.at("file").get<int64_t>(), oid,
                                         leaf.at("attached").get<std::string>());
    table.oids.push_back(oid);
    if (table.is_partitioned && !was_empty_.contains(fact)) {
      // A partition that is attached may bring rows, which the log does not show.
      const auto size = connection.Query(
          fmt::format("SET LOCAL lock_timeout = 200; SELECT pg_relation_size({})", oid));
      was_empty_[fact] = leaf.at("file") == oid && size && size->at(0).at(0) == "0";
    }
    source.facts[fact] = table.is_partitioned && was_empty_.at(fact);
    const Json& own = leaf.at("identity");

    has_identity = has_identity && (!table.is_partitioned || own == "f" || own == "d");
    has_whole_rows = has_whole_rows || own == "f";
    is_logged = is_logged && leaf.at("logged") == true;
    filled.insert_range(leaf.at("filled").get<std::vector<std::string>>());
    inserted += leaf.at("inserted").get<int64_t>();
    changed += leaf.at("changed").get<int64_t>();
  }

  for (const Json& column : json.at("columns")) {
    const int number = column.at("number");
    const std::string column_name = column.at("name");
    const bool is_key = std::ranges::contains(json.at("key"), Json(number));
    const std::string type = SourceTypeOf(column.at("type"), column.at("modifier"));
    const bool is_dropped = column.at("dropped");
    const bool is_published = column.at("generated").get_ref<const std::string&>().empty() ||
                              (column.at("generated") == "s" && connection.version() >= 18);
    if (!is_dropped && !is_published && (is_key || (has_whole_rows && connection.version() >= 18)))
      has_identity = false;
    source.facts[is_dropped ? fmt::format("a dropped column {}", number)
                            : fmt::format("column {}, {} of type {}{}{}", number, column_name, type,
                                          is_published ? "" : ", generated",
                                          is_key ? ", in its key" : "")] =
        !is_dropped && !is_key && !filled.contains(column_name);
    if (is_dropped || !is_published) continue;
    if (is_key) source.key.push_back(source.columns.size());
    source.columns.push_back(
        {column_name, types.Resolve(column.at("type"), column.at("modifier"), source.facts), type});
  }

  if (!has_identity || !is_logged) {
    source.key.clear();
    source.unseen_changes = fmt::format("{} since {}", changed + (is_logged ? 0 : inserted),
                                        json.at("counted-since").get<std::string>());
  }
  table.wanted_publication = !is_logged ? "" : has_identity ? names_.all_changes : names_.inserts;
  for (const auto& [publication, entry] : json.at("publications").items()) {
    table.publications.push_back(publication);
    source.facts["the publication's entry " + entry.get<std::string>()] = false;
  }
  source.obstacle = ObstacleOf(json, table);
  return table;
}

Result<std::vector<Table>> Catalog::Read(Connection& connection, const std::string& origin) {
  const Rows rows = LG_TRY(connection.Query(kTables, {origin, names_.all_changes, names_.inserts}));
  Types types;
  for (const auto& row : LG_TRY(connection.Query(kTypes))) {
    const auto number = [&](size_t i) { return ParseInteger(row[i]).value_or(0); };
    types.derived[number(0)] = {number(1), static_cast<int>(number(2)), number(3),
                                row[4].empty()
                                    ? std::vector<std::string>()
                                    : LG_TRY(ParseJson(row[4])).get<std::vector<std::string>>()};
  }
  std::vector<Table> tables;
  for (const auto& row : rows) {
    Table table = LG_TRY(TableOf(connection, LG_TRY(ParseJson(row[0])), types));
    const std::vector<std::string>& chosen = settings_.tables;
    table.is_chosen = chosen.empty() || std::ranges::contains(chosen, table.source.origin) ||
                      std::ranges::contains(chosen, table.source.name);
    if (!table.is_chosen) table.wanted_publication.clear();
    tables.push_back(std::move(table));
  }
  return tables;
}

}  // namespace lakegate::sources::postgres
