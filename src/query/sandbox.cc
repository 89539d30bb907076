#include "query/sandbox.h"

#include <duckdb/catalog/catalog_entry/scalar_function_catalog_entry.hpp>
#include <duckdb/catalog/catalog_entry/schema_catalog_entry.hpp>
#include <duckdb/catalog/catalog_entry/table_function_catalog_entry.hpp>
#include <duckdb/main/database_manager.hpp>
#include <duckdb/parser/parsed_data/create_table_function_info.hpp>
#include "base/scheduler.h"
#include "query/catalog.h"
#include "query/memory.h"
#include "query/table_scan.h"

namespace lakegate::query {
namespace {

// What is allowed is listed, since a later DuckDB may have new ways to reach the machine.
const std::set<std::string> kTableFunctions = {
    "range",           "generate_series",    "unnest",        "repeat",
    "repeat_row",      "json_each",          "json_tree",     "pg_timezone_names",
    "duckdb_keywords", "duckdb_schemas",     "duckdb_tables", "duckdb_views",
    "duckdb_columns",  "duckdb_constraints", "duckdb_types"};
// The scalar functions that touch anything but their arguments.
const std::set<std::string> kRefusedFunctions = {
    "current_setting", "getenv", "getvariable", "write_log", "json_serialize_plan", "sleep_ms"};

[[noreturn]] void RefuseFunction() {
  throw duckdb::PermissionException(
      "SQL reaches only tables, and this function reaches files or the server");
}

// A statement can be interrupted only between calls, and the time of these functions grows with the
// square of their arguments' length.
const std::set<std::string> kQuadraticFunctions = {"levenshtein", "editdist3",
                                                   "damerau_levenshtein", "jaro_similarity",
                                                   "jaro_winkler_similarity"};
constexpr size_t kMaxComparedBytes = 2000;

void LimitArguments(duckdb::ScalarFunction& function) {
  function.SetFunctionCallback(
      [compare = function.GetFunctionCallback()](
          duckdb::DataChunk& arguments, duckdb::ExpressionState& state, duckdb::Vector& result) {
        for (duckdb::idx_t i = 0; i < 2 * arguments.size(); ++i) {
          const duckdb::Value text = arguments.GetValue(i % 2, i / 2);
          if (!text.IsNull() && duckdb::StringValue::Get(text).size() > kMaxComparedBytes)
            throw duckdb::InvalidInputException("a distance takes texts of up to %d bytes",
                                                kMaxComparedBytes);
        }
        compare(arguments, state, result);
      });
}

// Binding comes before any other use of a function, however the statement names it.
void Disarm(duckdb::CatalogEntry& entry) {
  if (entry.type == duckdb::CatalogType::TABLE_FUNCTION_ENTRY &&
      !kTableFunctions.contains(entry.name)) {
    for (duckdb::TableFunction& function :
         entry.Cast<duckdb::TableFunctionCatalogEntry>().functions.functions) {
      function.bind_replace = nullptr;
      function.bind_operator = nullptr;
      function.bind = [](auto&, auto&, auto&, auto&) -> duckdb::unique_ptr<duckdb::FunctionData> {
        RefuseFunction();
      };
    }
  } else if (entry.type == duckdb::CatalogType::SCALAR_FUNCTION_ENTRY &&
             kQuadraticFunctions.contains(entry.name)) {
    std::ranges::for_each(entry.Cast<duckdb::ScalarFunctionCatalogEntry>().functions.functions,
                          LimitArguments);
  } else if (entry.type == duckdb::CatalogType::SCALAR_FUNCTION_ENTRY &&
             kRefusedFunctions.contains(entry.name)) {
    for (duckdb::ScalarFunction& function :
         entry.Cast<duckdb::ScalarFunctionCatalogEntry>().functions.functions)
      function.SetBindCallback([](auto&, auto&, auto&) -> duckdb::unique_ptr<duckdb::FunctionData> {
        RefuseFunction();
      });
  }
}

}  // namespace

std::unique_ptr<duckdb::DuckDB> OpenSandbox(const Limits& limits) {
  LimitMemory(limits.memory_bytes);

  duckdb::DBConfig config;
  config.allocator = CountingAllocator();
  config.options.maximum_memory = limits.memory_bytes;
  config.options.maximum_threads = CoreCount();
  config.options.temporary_directory = limits.spill_directory;
  for (const char* setting : {"autoinstall_known_extensions", "autoload_known_extensions",
                              "allow_persistent_secrets", "preserve_insertion_order"})
    config.SetOptionByName(setting, false);
  config.SetOptionByName("disable_database_invalidation", true);
  RegisterCatalog(config);
  auto database = std::make_unique<duckdb::DuckDB>(nullptr, &config);

  duckdb::Connection connection(*database);
  const auto run = [&](const std::string& sql) {
    if (const auto result = connection.Query(sql); result->HasError()) result->ThrowError();
  };
  // DuckDB ignores this limit in the configuration that it starts with.
  run(fmt::format("SET max_temp_directory_size = '{}B'", limits.spill_bytes));
  run(fmt::format("ATTACH '' AS {0} (TYPE {0}, READ_ONLY)", kCatalogName));
  // A listing of columns needs those of DuckDB's own views, which can be bound only now.
  run("FROM duckdb_columns()");
  connection.context->RunFunctionInTransaction([&] {
    duckdb::ClientContext& context = *connection.context;
    duckdb::DatabaseManager::Get(context).SetDefaultDatabase(context, kCatalogName);
    // A copy of a plan finds its scans by name. The name itself is disarmed below.
    duckdb::CreateTableFunctionInfo scan(ScanFunction());
    duckdb::Catalog::GetSystemCatalog(context).CreateTableFunction(context, scan);
    auto& functions = duckdb::Catalog::GetSystemCatalog(context).GetSchema(context, DEFAULT_SCHEMA);
    functions.Scan(duckdb::CatalogType::TABLE_FUNCTION_ENTRY, Disarm);
    functions.Scan(duckdb::CatalogType::SCALAR_FUNCTION_ENTRY, Disarm);
  });
  for (const char* sql :
       {"DETACH memory", "SET GLOBAL TimeZone = 'UTC'", "SET GLOBAL Calendar = 'gregorian'",
        "SET GLOBAL catalog_error_max_schemas = 0", "SET enable_external_access = false",
        "SET lock_configuration = true"})
    run(sql);
  return database;
}

}  // namespace lakegate::query
