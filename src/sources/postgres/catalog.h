#pragma once

#include "sources/postgres/connection.h"
#include "sources/replica/database.h"

namespace lakegate::sources::postgres {

inline constexpr int64_t kByteaOid = 17;
inline constexpr int64_t kNumericOid = 1700;

// A table as PostgreSQL's catalog shows it.
struct Table {
  replica::SourceTable source;
  std::string sql_name;
  bool is_partitioned = false;
  bool is_chosen = false;
  std::vector<int64_t> oids;  // Its own, and its partitions'.
  // The publication that it belongs in, which may be none, and those that have it.
  std::string wanted_publication;
  std::vector<std::string> publications;

  // For FROM and for publications, without the tables that merely inherit from it.
  std::string Only() const { return (is_partitioned ? "" : "ONLY ") + sql_name; }
};

// The names of what a source keeps in the database.
struct Names {
  explicit Names(const replica::Settings& settings);

  std::string slot;
  // PostgreSQL refuses a writer's UPDATE of a table without a replica identity if a publication
  // wants it. So such tables are in the second publication, which has only inserts and truncates.
  std::string all_changes;
  std::string inserts;
};

std::string OriginOf(std::string_view schema, std::string_view name);
std::string SourceTypeOf(int64_t oid, int64_t modifier);

// Reads tables from the catalog, and takes no lock on any that it has seen before.
class Catalog {
 public:
  explicit Catalog(const replica::Settings& settings) : settings_(settings), names_(settings) {}

  // All tables, or only that one.
  Result<std::vector<Table>> Read(Connection& connection, const std::string& origin);

 private:
  struct Types;

  Result<Table> TableOf(Connection& connection, const Json& json, const Types& types);

  const replica::Settings& settings_;
  const Names names_;
  // Whether each partition was empty when it was first seen.
  std::map<std::string, bool> was_empty_;
};

}  // namespace lakegate::sources::postgres
