#include "catalog/tables.h"

#include "base/text.h"
#include "commit/borrowing.h"
#include "iceberg/table_editor.h"
#include "state/files.h"
#include "storage/uri.h"

namespace lakegate::catalog {
namespace {

using commit::TablePtr;
using iceberg::TableEditor;

constexpr std::pair<const char*, const char*> kDefaultProperties[] = {
    // The server merges, and a client's merge would only be undone by a rebase.
    {"commit.manifest-merge.enabled", "false"},
    {"commit.retry.num-retries", "10"},
    // A longer sleep would outlast the client's turn at the head.
    {"commit.retry.max-wait-ms", "1000"},
    {"write.parquet.compression-codec", "zstd"}};

Status GiveFreshIds(NewTable& table) {
  std::vector<int> old_ids;
  VisitFields(table.schema.fields,
              [&](const iceberg::Field& field) { old_ids.push_back(field.id); });
  int last_id = 0;
  AssignFreshIds(table.schema.fields, last_id);
  std::multimap<int, int> fresh;
  VisitFields(table.schema.fields,
              [&](const iceberg::Field& field) { fresh.emplace(old_ids[fresh.size()], field.id); });
  const auto follow = [&](int& id) -> Status {
    if (fresh.count(id) != 1)
      return Invalid("field id {} does not name one column of the schema", id);
    id = fresh.find(id)->second;
    return {};
  };
  for (int& id : table.schema.identifier_field_ids) LG_TRY(follow(id));
  for (iceberg::SortField& field : table.sort_order.fields) LG_TRY(follow(field.source_id));
  int partition_id = iceberg::kFirstPartitionFieldId;
  for (iceberg::PartitionField& field : table.spec.fields) {
    LG_TRY(follow(field.source_id));
    field.field_id = partition_id++;
  }
  return {};
}

}  // namespace

Result<TablePtr> Tables::Load(const TableName& name) {
  const state::Entry entry =
      LG_TRY(env_.database.Read([&](state::Sql& sql) { return Find(sql, name, Kind::kTable); }));
  Result<TablePtr> table = committer_.Load(entry);
  return FailedWith(table, ErrorKind::kNotFound) ? committer_.Head(entry.id) : table;
}

Result<iceberg::TableMetadata> Tables::Define(const TableName& name, NewTable table) {
  LG_TRY(Validate(name));
  LG_TRY(GiveFreshIds(table));
  iceberg::TableMetadata metadata;
  metadata.uuid = env_.random.Uuid();
  metadata.last_updated_ms = env_.clock.NowMs();
  metadata.location = table.location.value_or(DefaultLocation(warehouse_, name, metadata.uuid));
  while (metadata.location.ends_with('/')) metadata.location.pop_back();
  LG_TRY(env_.store.CheckAllowed(metadata.location));
  if (const auto version = table.properties.extract("format-version")) {
    const int64_t number = ParseInteger(version.mapped()).value_or(0);
    if (number < 1 || number > iceberg::kMaxFormatVersion) {
      return Invalid("format version '{}' is not supported; use 1 to {}", Excerpt(version.mapped()),
                     iceberg::kMaxFormatVersion);
    }
    metadata.format_version = static_cast<int>(number);
  }
  LG_TRY(commit::CheckProperties({}, table.properties));
  metadata.properties = std::move(table.properties);
  metadata.properties.insert(std::begin(kDefaultProperties), std::end(kDefaultProperties));

  TableEditor editor(metadata);
  LG_TRY(editor.AddSchema(std::move(table.schema)));
  LG_TRY(editor.SetCurrentSchema(TableEditor::kLastAdded));
  LG_TRY(editor.AddSpec(std::move(table.spec)));
  LG_TRY(editor.SetDefaultSpec(TableEditor::kLastAdded));
  LG_TRY(editor.AddSortOrder(std::move(table.sort_order)));
  LG_TRY(editor.SetDefaultSortOrder(TableEditor::kLastAdded));
  LG_TRY(editor.Finish());
  return metadata;
}

Result<iceberg::TableMetadata> Tables::Stage(const TableName& name, const NewTable& table) {
  LG_TRY(env_.database.Read([&](state::Sql& sql) { return CheckFree(sql, name, Kind::kTable); }));
  iceberg::TableMetadata metadata = LG_TRY(Define(name, table));
  // DuckDB does not make this folder on a local disk. An unfinished object leaves only its folder.
  LG_TRY(env_.store.Create(commit::MetadataFolder(metadata.location, metadata.properties) + '/' +
                           metadata.uuid));
  return metadata;
}

Result<TablePtr> Tables::Create(const TableName& name, const commit::Change& change,
                                bool create_namespace, const state::Step& also) {
  // The transaction checks again. This spares storage the folder of a creation that cannot land.
  static std::array<std::mutex, 64> by_name;
  const std::lock_guard lock(by_name[std::hash<std::string>()(ToString(name)) % by_name.size()]);
  Status free =
      env_.database.Read([&](state::Sql& sql) { return CheckFree(sql, name, Kind::kTable); });
  if (!create_namespace || !FailedWith(free, ErrorKind::kNoSuchNamespace)) LG_TRY(std::move(free));
  return committer_.Create(
      change, [&](state::Sql& sql, const commit::TableVersion& table) -> Status {
        if (create_namespace) LG_TRY(EnsureNamespace(sql, name.space));
        LG_TRY(Insert(sql, name,
                      {.id = table.id,
                       .location = storage::CanonicalUri(table.metadata.location),
                       .metadata_location = table.metadata_location}));
        return also ? also(sql) : Status();
      });
}

Result<TablePtr> Tables::Create(const TableName& name, const NewTable& table,
                                const state::Step& also) {
  const auto define = [&](commit::Draft& draft) -> Status {
    draft.table() = LG_TRY(Define(name, table));
    return {};
  };
  return Create(name, commit::Change{define}, table.create_namespace, also);
}

Result<TablePtr> Tables::CreateFrom(const TableName& name, const commit::Request& request,
                                    const state::Step& also) {
  const auto define = [&](commit::Draft& draft) {
    iceberg::TableMetadata& table = draft.table();
    const bool assigns_uuid = !request.assigned_uuid().empty();
    if (!assigns_uuid) table.uuid = env_.random.Uuid();
    table.location =
        DefaultLocation(warehouse_, name, assigns_uuid ? request.assigned_uuid() : table.uuid);
    return request.Apply(draft);
  };
  return Create(name, commit::Change{define}, false, also);
}

Result<TablePtr> Tables::Register(const TableName& name, const std::string& metadata_location,
                                  const state::Step& also) {
  LG_TRY(env_.database.Read([&](state::Sql& sql) { return CheckFree(sql, name, Kind::kTable); }));
  state::Entry entry{.id = env_.random.PositiveId(),
                     .metadata_location = metadata_location,
                     .as_registered = true};
  Result<commit::TableVersion> table = commit::ReadTableVersion(env_.store, entry);
  if (FailedWith(table, ErrorKind::kNotFound)) table.error().kind = ErrorKind::kInvalid;
  if (!table) return std::unexpected(table.error());
  LG_TRY(env_.store.CheckAllowed(table->metadata.location));
  entry.location = storage::CanonicalUri(table->metadata.location);
  const std::set<std::string> borrowed =
      LG_TRY(FilesOutsideItsFolder(env_, table->metadata, metadata_location));
  LG_TRY(env_.database.Write(
      [&](state::Sql& sql) -> Status {
        LG_TRY(Insert(sql, name, entry));
        for (const std::string& uri : borrowed) LG_TRY(BorrowFile(sql, entry.id, uri));
        return {};
      },
      also));
  return std::make_shared<commit::TableVersion>(*std::move(table));
}

Status Tables::Drop(int64_t table_id, bool purge, const state::Step& also) {
  return env_.database.Write(
      [&](state::Sql& sql) -> Status {
        const state::Entry entry = LG_TRY(GetEntry(sql, table_id));
        if (purge) LG_TRY(RecordPurge(sql, entry, env_.clock.NowMs()));
        return DeleteEntry(sql, table_id);
      },
      also);
}

}  // namespace lakegate::catalog
