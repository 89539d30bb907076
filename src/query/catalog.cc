#include "query/catalog.h"

#include <duckdb/catalog/catalog_entry/schema_catalog_entry.hpp>
#include <duckdb/catalog/catalog_entry/table_catalog_entry.hpp>
#include <duckdb/catalog/catalog_entry/view_catalog_entry.hpp>
#include <duckdb/catalog/similar_catalog_entry.hpp>
#include <duckdb/main/client_context_state.hpp>
#include <duckdb/parser/parsed_data/create_schema_info.hpp>
#include <duckdb/parser/parsed_data/create_table_info.hpp>
#include <duckdb/parser/parsed_data/create_view_info.hpp>
#include <duckdb/planner/tableref/bound_at_clause.hpp>
#include <duckdb/storage/database_size.hpp>
#include <duckdb/storage/storage_extension.hpp>
#include <duckdb/storage/table_storage_info.hpp>
#include <duckdb/transaction/transaction.hpp>
#include <duckdb/transaction/transaction_manager.hpp>
#include <list>
#include "base/text.h"
#include "iceberg/calendar.h"
#include "query/parsing.h"
#include "query/table_scan.h"
#include "query/types.h"
#include "query/views.h"

namespace lakegate::query {
namespace {

using duckdb::CatalogTransaction;
using duckdb::CatalogType;
using duckdb::ClientContext;
using duckdb::PhysicalOperator;
using EntryPtr = duckdb::optional_ptr<duckdb::CatalogEntry>;

// A listing holds the columns of every table.
constexpr size_t kMaxListedTables = 20'000;

[[noreturn]] void RefuseChange() { throw duckdb::PermissionException("SQL only reads"); }

class NamespaceEntry;

// One connection's view of the lake.
struct Session final : duckdb::ClientContextState {
  Session(Tables& tables, Failure& failure) : tables(tables), failure(failure) {}

  static Session* Of(ClientContext& context) {
    return context.registered_state->Get<Session>(kCatalogName).get();
  }
  NamespaceEntry* FindNamespace(duckdb::Catalog& catalog, const std::string& name);

  Tables& tables;
  Failure& failure;
  std::map<std::string, std::unique_ptr<NamespaceEntry>>
      namespaces;  // Null for one that is missing.
  size_t listed_tables = 0;
  // DuckDB lists tables on any of its threads. It guards the namespaces' entries too.
  std::recursive_mutex mutex;
};

duckdb::CreateTableInfo InfoOf(const std::string& name, const iceberg::Schema& schema) {
  duckdb::CreateTableInfo info(kCatalogName, "", name);
  auto names = std::views::transform(schema.fields, &iceberg::Field::name) |
               std::ranges::to<duckdb::vector<std::string>>();
  duckdb::QueryResult::DeduplicateColumns(names);
  for (const auto& [column, field] : std::views::zip(names, schema.fields))
    info.columns.AddColumn({column, ToDuckDb(field.type)});
  return info;
}

class TableEntry final : public duckdb::TableCatalogEntry {
 public:
  // An entry of a listing has no version, and is never scanned.
  TableEntry(duckdb::SchemaCatalogEntry& space, duckdb::CreateTableInfo&& info, Session& session,
             scan::BoundQuery version)
      : TableCatalogEntry(space.catalog, space, info),
        session_(session),
        version_(std::move(version)) {}

  duckdb::TableFunction GetScanFunction(ClientContext&,
                                        duckdb::unique_ptr<duckdb::FunctionData>& data) override {
    data = ScanOf(*this, session_.tables.environment(), version_, session_.failure);
    return ScanFunction();
  }
  duckdb::unique_ptr<duckdb::BaseStatistics> GetStatistics(ClientContext&,
                                                           duckdb::column_t) override {
    return nullptr;
  }
  duckdb::TableStorageInfo GetStorageInfo(ClientContext&) override { return {}; }
  duckdb::virtual_column_map_t GetVirtualColumns() const override { return {}; }
  duckdb::vector<duckdb::column_t> GetRowIdColumns() const override { return {}; }

 private:
  Session& session_;
  const scan::BoundQuery version_;
};

Result<scan::Query> VersionAt(const duckdb::BoundAtClause* at) {
  if (at == nullptr) return scan::Query();
  const duckdb::Value& value = at->GetValue();
  if (value.IsNull()) return Invalid("AT needs a value");
  if (AsciiLower(at->Unit()) == "timestamp")
    return scan::Query{
        .as_of_ms = iceberg::FloorDivide<int64_t>(
            value.DefaultCastAs(duckdb::LogicalType::TIMESTAMP_TZ).GetValueUnsafe<int64_t>(),
            1000)};
  if (const auto id = ParseInteger(value.ToString())) return scan::Query{.snapshot_id = id};
  return scan::Query{.ref = value.ToString()};
}

class NamespaceEntry final : public duckdb::SchemaCatalogEntry {
 public:
  NamespaceEntry(duckdb::Catalog& catalog, duckdb::CreateSchemaInfo& info, Session& session,
                 catalog::Namespace space)
      : SchemaCatalogEntry(catalog, info), session_(session), space_(std::move(space)) {}

  EntryPtr LookupEntry(CatalogTransaction, const duckdb::EntryLookupInfo& lookup) override {
    if (lookup.GetCatalogType() != CatalogType::TABLE_ENTRY) return nullptr;
    const std::lock_guard lock(session_.mutex);
    const duckdb::BoundAtClause* at = lookup.GetAtClause().get();
    auto& entry = found_[{lookup.GetEntryName(),
                          at != nullptr ? at->Unit() + at->GetValue().ToString() : ""}];
    if (entry == nullptr)
      entry = session_.failure.OrThrow(FindInAnyCase(lookup.GetEntryName(), at));
    return entry.get();
  }

  void Scan(ClientContext&, CatalogType type,
            const std::function<void(duckdb::CatalogEntry&)>& visit) override {
    if (type != CatalogType::TABLE_ENTRY && type != CatalogType::VIEW_ENTRY) return;
    const std::lock_guard lock(session_.mutex);
    if (!listed_) listed_ = session_.failure.OrThrow(ListEntries());
    for (const auto& entry : *listed_) visit(*entry);
  }
  void Scan(CatalogType, const std::function<void(duckdb::CatalogEntry&)>&) override {}
  // A guess at a misspelt name would load every table.
  duckdb::SimilarCatalogEntry GetSimilarEntry(CatalogTransaction,
                                              const duckdb::EntryLookupInfo&) override {
    return {};
  }

  EntryPtr CreateFunction(CatalogTransaction, duckdb::CreateFunctionInfo&) override {
    RefuseChange();
  }
  EntryPtr CreateTable(CatalogTransaction, duckdb::BoundCreateTableInfo&) override {
    RefuseChange();
  }
  EntryPtr CreateView(CatalogTransaction, duckdb::CreateViewInfo&) override { RefuseChange(); }
  EntryPtr CreateSequence(CatalogTransaction, duckdb::CreateSequenceInfo&) override {
    RefuseChange();
  }
  EntryPtr CreateTableFunction(CatalogTransaction, duckdb::CreateTableFunctionInfo&) override {
    RefuseChange();
  }
  EntryPtr CreateCopyFunction(CatalogTransaction, duckdb::CreateCopyFunctionInfo&) override {
    RefuseChange();
  }
  EntryPtr CreatePragmaFunction(CatalogTransaction, duckdb::CreatePragmaFunctionInfo&) override {
    RefuseChange();
  }
  EntryPtr CreateCollation(CatalogTransaction, duckdb::CreateCollationInfo&) override {
    RefuseChange();
  }
  EntryPtr CreateType(CatalogTransaction, duckdb::CreateTypeInfo&) override { RefuseChange(); }
  EntryPtr CreateIndex(CatalogTransaction, duckdb::CreateIndexInfo&,
                       duckdb::TableCatalogEntry&) override {
    RefuseChange();
  }
  void DropEntry(ClientContext&, duckdb::DropInfo&) override { RefuseChange(); }
  void Alter(CatalogTransaction, duckdb::AlterInfo&) override { RefuseChange(); }

 private:
  using Owned = std::unique_ptr<duckdb::CatalogEntry>;

  Result<Owned> FindInAnyCase(const std::string& wanted, const duckdb::BoundAtClause* at) {
    Result<Owned> exact = Find({space_, wanted}, at);
    if (!FailedWith(exact, ErrorKind::kNoSuchTable) && !FailedWith(exact, ErrorKind::kForbidden))
      return exact;
    for (const Listed& other : LG_TRY(session_.tables.List(space_))) {
      if (other.name != wanted && AsciiLower(other.name) == AsciiLower(wanted))
        return Find({space_, other.name}, at);
    }
    // DuckDB also searches the default schema for its own views, so a miss there is no error.
    return space_ == catalog::Namespace{DEFAULT_SCHEMA} ? Owned() : std::move(exact);
  }

  Result<Owned> Find(const catalog::TableName& table, const duckdb::BoundAtClause* at) {
    Result<scan::BoundQuery> version = session_.tables.Bind(table, LG_TRY(VersionAt(at)));
    if (version)
      return std::make_unique<TableEntry>(*this, InfoOf(table.name, version->schema), session_,
                                          *version);
    if (!FailedWith(version, ErrorKind::kNoSuchTable)) return std::unexpected(version.error());
    Result<Owned> view = FindView(table);
    if (FailedWith(view, ErrorKind::kNoSuchView)) return std::unexpected(version.error());
    if (at != nullptr)
      return Invalid("{} is a view, which has no earlier rows of its own", ToString(table));
    return WithContext(std::move(view), "view " + ToString(table));
  }

  Result<Owned> FindView(const catalog::TableName& view) {
    const ViewText text = LG_TRY(TextOf(LG_TRY(session_.tables.View(view))));
    duckdb::CreateViewInfo info(kCatalogName, name, view.name);
    auto statement = LG_TRY(ParseStatement(text.sql));
    if (statement->type != duckdb::StatementType::SELECT_STATEMENT)
      return Invalid("it is no SELECT");
    info.query = duckdb::unique_ptr_cast<duckdb::SQLStatement, duckdb::SelectStatement>(
        std::move(statement));
    info.aliases.assign(text.columns.begin(), text.columns.end());
    // DuckDB looks for a view's tables in the schema of its entry.
    NamespaceEntry* home = text.default_space.empty()
                               ? this
                               : session_.FindNamespace(catalog, Join(text.default_space, "."));
    if (home == nullptr) return Invalid("its default namespace is missing");
    return std::make_unique<duckdb::ViewCatalogEntry>(catalog, *home, info);
  }

  // A view is listed as a table with its declared columns, so that nothing has to be run.
  Result<std::vector<Owned>> ListEntries() {
    std::vector<Owned> entries;
    for (const Listed& listed : LG_TRY(session_.tables.List(space_))) {
      if (++session_.listed_tables > kMaxListedTables)
        return Fail(ErrorKind::kTooLarge, "SQL lists at most {} tables; use `lakegate tables`",
                    kMaxListedTables);
      // One that is broken, or has just been dropped, must not hide the others.
      if (const auto columns = session_.tables.SchemaOf({space_, listed.name}))
        entries.push_back(std::make_unique<TableEntry>(*this, InfoOf(listed.name, *columns),
                                                       session_, scan::BoundQuery()));
    }
    return entries;
  }

  Session& session_;
  const catalog::Namespace space_;
  std::map<std::pair<std::string, std::string>, Owned> found_;  // By name and version.
  std::optional<std::vector<Owned>> listed_;
};

NamespaceEntry* Session::FindNamespace(duckdb::Catalog& catalog, const std::string& name) {
  const std::lock_guard lock(mutex);
  const auto [found, is_new] = namespaces.try_emplace(name);
  if (!is_new) return found->second.get();

  catalog::Namespace space = Split(name, '.');
  if (!failure.OrThrow(tables.Has(space))) {
    // Most statements ask for DuckDB's own schemas.
    if (name == DEFAULT_SCHEMA || name == "information_schema" || name == "pg_catalog")
      return nullptr;
    const auto all = failure.OrThrow(tables.Namespaces());
    const auto match = std::ranges::find(
        all, AsciiLower(name),
        [](const catalog::Namespace& other) { return AsciiLower(Join(other, ".")); });
    if (match == all.end()) return nullptr;
    space = *match;
  }
  duckdb::CreateSchemaInfo info;
  info.schema = Join(space, ".");
  found->second = std::make_unique<NamespaceEntry>(catalog, info, *this, space);
  return found->second.get();
}

class LakeCatalog final : public duckdb::Catalog {
 public:
  using Catalog::Catalog;

  duckdb::optional_ptr<duckdb::SchemaCatalogEntry> LookupSchema(
      CatalogTransaction transaction, const duckdb::EntryLookupInfo& lookup,
      duckdb::OnEntryNotFound otherwise) override {
    Session* session = transaction.context ? Session::Of(*transaction.context) : nullptr;
    NamespaceEntry* found =
        session != nullptr ? session->FindNamespace(*this, lookup.GetEntryName()) : nullptr;
    if (found == nullptr && otherwise == duckdb::OnEntryNotFound::THROW_EXCEPTION)
      throw duckdb::CatalogException("there is no namespace %s", lookup.GetEntryName());
    return found;
  }

  void ScanSchemas(ClientContext& context,
                   std::function<void(duckdb::SchemaCatalogEntry&)> visit) override {
    Session* session = Session::Of(context);
    if (session == nullptr) return;
    for (const catalog::Namespace& space : session->failure.OrThrow(session->tables.Namespaces())) {
      if (NamespaceEntry* entry = session->FindNamespace(*this, Join(space, "."))) visit(*entry);
    }
  }

  duckdb::CatalogLookupBehavior CatalogTypeLookupRule(CatalogType type) const override {
    return type == CatalogType::TABLE_ENTRY ? duckdb::CatalogLookupBehavior::STANDARD
                                            : duckdb::CatalogLookupBehavior::NEVER_LOOKUP;
  }
  bool SupportsTimeTravel() const override { return true; }
  void Initialize(bool) override {}
  std::string GetCatalogType() override { return kCatalogName; }
  duckdb::DatabaseSize GetDatabaseSize(ClientContext&) override { return {}; }
  bool InMemory() override { return false; }
  std::string GetDBPath() override { return ""; }

  PhysicalOperator& PlanCreateTableAs(ClientContext&, duckdb::PhysicalPlanGenerator&,
                                      duckdb::LogicalCreateTable&, PhysicalOperator&) override {
    RefuseChange();
  }
  PhysicalOperator& PlanInsert(ClientContext&, duckdb::PhysicalPlanGenerator&,
                               duckdb::LogicalInsert&,
                               duckdb::optional_ptr<PhysicalOperator>) override {
    RefuseChange();
  }
  PhysicalOperator& PlanDelete(ClientContext&, duckdb::PhysicalPlanGenerator&,
                               duckdb::LogicalDelete&, PhysicalOperator&) override {
    RefuseChange();
  }
  PhysicalOperator& PlanUpdate(ClientContext&, duckdb::PhysicalPlanGenerator&,
                               duckdb::LogicalUpdate&, PhysicalOperator&) override {
    RefuseChange();
  }
  EntryPtr CreateSchema(CatalogTransaction, duckdb::CreateSchemaInfo&) override { RefuseChange(); }
  void DropSchema(ClientContext&, duckdb::DropInfo&) override { RefuseChange(); }
};

// A connection's session fixes the versions that it reads, so a transaction has nothing to do.
class NoTransactions final : public duckdb::TransactionManager {
 public:
  using TransactionManager::TransactionManager;

  duckdb::Transaction& StartTransaction(ClientContext& context) override {
    const std::lock_guard lock(mutex_);
    return open_.emplace_back(*this, context);
  }
  duckdb::ErrorData CommitTransaction(ClientContext&, duckdb::Transaction& transaction) override {
    RollbackTransaction(transaction);
    return {};
  }
  void RollbackTransaction(duckdb::Transaction& transaction) override {
    const std::lock_guard lock(mutex_);
    open_.remove_if([&](const duckdb::Transaction& other) { return &other == &transaction; });
  }
  void Checkpoint(ClientContext&, bool) override {}

 private:
  std::mutex mutex_;
  std::list<duckdb::Transaction> open_;
};

}  // namespace

void RegisterCatalog(duckdb::DBConfig& config) {
  using Info = duckdb::optional_ptr<duckdb::StorageExtensionInfo>;
  auto extension = duckdb::make_shared_ptr<duckdb::StorageExtension>();
  extension->attach = [](Info, ClientContext&, duckdb::AttachedDatabase& database,
                         const std::string&, duckdb::AttachInfo&,
                         duckdb::AttachOptions&) -> duckdb::unique_ptr<duckdb::Catalog> {
    return duckdb::make_uniq<LakeCatalog>(database);
  };
  extension->create_transaction_manager =
      [](Info, duckdb::AttachedDatabase& database,
         duckdb::Catalog&) -> duckdb::unique_ptr<duckdb::TransactionManager> {
    return duckdb::make_uniq<NoTransactions>(database);
  };
  duckdb::StorageExtension::Register(config, kCatalogName, std::move(extension));
}

void ShowTables(ClientContext& connection, Tables& tables, Failure& failure) {
  connection.registered_state->Insert(kCatalogName,
                                      duckdb::make_shared_ptr<Session>(tables, failure));
}

}  // namespace lakegate::query
