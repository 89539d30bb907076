#include "access/commit_audit.h"
#include "api/rest/call.h"
#include "api/rest/delegation.h"
#include "base/text.h"
#include "server/commits.h"
#include "table/history/folding.h"

namespace lakegate::api {
namespace {

using table::TablePtr;

// The file's name holds a UUID, so it changes with every version.
std::string EntityTag(const table::TableVersion& table, bool refs_only) {
  return fmt::format("\"{:x}-{:x}{}\"", table.id, std::hash<std::string>()(table.metadata_location),
                     refs_only ? "-refs" : "");
}

Response TableReply(const TablePtr& table) {
  Response response = JsonTextResponse({table, &table->json});
  response.headers.emplace_back("ETag", EntityTag(*table, false));
  return response;
}

// With the access to the table's files that the client asks for.
Result<Response> TableReply(const Call& call, const TablePtr& table) {
  return WithDelegation(call.lake, call.request, call.name, table->metadata.location,
                        TableReply(table));
}

Response ReplyWithRefsOnly(const table::TableVersion& table) {
  iceberg::TableMetadata metadata = table.metadata;
  std::erase_if(metadata.snapshots, [&](const iceberg::SnapshotPtr& snapshot) {
    return !std::ranges::contains(std::views::values(metadata.refs), snapshot->id,
                                  &iceberg::SnapshotRef::snapshot_id);
  });
  Response response = JsonTextResponse(std::make_shared<std::string>(
      table::WrapMetadata(table.metadata_location, ToJsonText(metadata))));
  response.headers.emplace_back("ETag", EntityTag(table, true));
  return response;
}

std::string QueryOr(const Call& call, std::string_view name, const char* fallback) {
  const auto found = call.request.query.find(name);
  return found == call.request.query.end() ? fallback : AsciiLower(found->second);
}

using PositionKind = table::Position::Kind;

void NoteHead(const Call& call, const table::TableVersion& table, PositionKind kind) {
  if (const iceberg::SnapshotPtr head = table.metadata.current_snapshot())
    call.lake.folding().Note(table.id, {{ClientIdOf(call.request), head->id, kind}});
}

Result<Response> LoadTable(Call& call) {
  const std::string snapshots = QueryOr(call, "snapshots", "all");
  if (snapshots != "all" && snapshots != "refs") return Invalid("snapshots must be all or refs");
  const TablePtr table = LG_TRY(call.lake.Load(call.name, ClientIdOf(call.request)));
  const bool is_java = table::IsJavaLibrary(call.request.Header("x-client-version"));
  NoteHead(call, *table, is_java ? PositionKind::kFollowed : PositionKind::kGlanced);
  const std::string tag = EntityTag(*table, snapshots == "refs");
  if (call.request.Header("if-none-match").contains(tag)) return Response{304, {{"ETag", tag}}};
  if (snapshots == "all") return TableReply(call, table);
  return WithDelegation(call.lake, call.request, call.name, table->metadata.location,
                        ReplyWithRefsOnly(*table));
}

// Answers a resend whose change has been made, with the table as it is now.
Result<Response> Current(Call& call) {
  if (call.name.name.empty()) call.name.name = LG_TRY(Get<std::string>(call.body, "name"));
  return TableReply(call, LG_TRY(call.lake.tables().Load(call.name)));
}

Result<Response> CreateTable(Call& call) {
  const Json& body = call.body;
  call.name.name = LG_TRY(Get<std::string>(body, "name"));
  catalog::NewTable table;
  table.schema = LG_TRY(iceberg::SchemaFromJson(*LG_TRY(GetObject(body, "schema"))));
  if (const Json* spec = Member(body, "partition-spec"))
    table.spec = LG_TRY(iceberg::PartitionSpecFromJson(*spec));
  if (const Json* order = Member(body, "write-order"))
    table.sort_order = LG_TRY(iceberg::SortOrderFromJson(*order));
  table.properties = LG_TRY(GetOr<StringMap>(body, "properties", {}));
  table.location = LG_TRY(GetOptional<std::string>(body, "location"));
  table.confined = call.is_confined();
  if (!LG_TRY(GetOr(body, "stage-create", false)))
    return TableReply(call, LG_TRY(call.lake.tables().Create(call.name, table, call.also)));
  const iceberg::TableMetadata staged = LG_TRY(call.lake.tables().Stage(call.name, table));
  return WithDelegation(call.lake, call.request, call.name, staged.location,
                        JsonTextResponse(std::make_shared<std::string>(R"({"metadata":)" +
                                                                       ToJsonText(staged) + '}')));
}

Result<Response> RegisterTable(Call& call) {
  call.name.name = LG_TRY(Get<std::string>(call.body, "name"));
  const auto location = LG_TRY(Get<std::string>(call.body, "metadata-location"));
  if (LG_TRY(GetOr(call.body, "overwrite", false)))
    return TableReply(call, LG_TRY(call.lake.RegisterOver(call.name, location, call.also)));
  return TableReply(call, LG_TRY(call.lake.tables().Register(call.name, location, call.also)));
}

Result<Response> UnregisterTable(Call& call) {
  LG_TRY(call.lake.tables().Load(call.name));
  const TablePtr last =
      LG_TRY(call.lake.Drop(call.name, catalog::Disposal::kUnregister, call.also));
  if (last != nullptr) return TableReply(last);
  return UnknownOutcome("the table is unregistered, but its last metadata cannot be read");
}

Result<Response> UnregisteredEarlier(Call& /*call*/) {
  return Fail(ErrorKind::kNoSuchTable,
              "the table is unregistered; `lakegate reconcile --search` finds its metadata");
}

Result<Response> DropTable(Call& call) {
  const std::string purge = QueryOr(call, "purgeRequested", "false");
  if (purge != "true" && purge != "false") return Invalid("purgeRequested must be true or false");
  using enum catalog::Disposal;
  const bool now = QueryOr(call, "now", "false") == "true";
  if (now && purge != "true") return Invalid("now goes with purgeRequested");
  if (QueryOr(call, "dropped", "false") == "true") {
    if (purge != "true") return Invalid("dropped goes with purgeRequested");
    call.request.audit.detail = "purge of dropped tables";
    LG_TRY(call.lake.tables().PurgeDropped(call.name, call.also));
    return EmptyResponse();
  }
  if (now) call.request.audit.detail = "purge now";
  LG_TRY(call.lake.Drop(call.name,
                        now               ? kPurgeNow
                        : purge == "true" ? kPurge
                                          : kKeepFiles,
                        call.also));
  return EmptyResponse();
}

// Java, PyIceberg from 0.12 and our own commands retry. A turn would be wasted on other clients.
server::Retries RetriesOf(const Request& request) {
  using enum server::Retries;
  constexpr std::string_view kPyIceberg = "PyIceberg/";
  const std::string_view agent = request.Header("user-agent");
  if (agent.starts_with(kPyIceberg)) {
    const std::vector<std::string> version = Split(agent.substr(kPyIceberg.size()), '.');
    const bool is_new = version[0] != "0" || (version.size() > 1 && ParseInteger(version[1]) >= 12);
    return is_new ? kAsTheTableSays : kNever;
  }
  if (AsciiLower(agent).starts_with("lakegate")) return kAlways;
  return table::IsJavaLibrary(request.Header("x-client-version")) ? kAsTheTableSays : kNever;
}

server::Client ClientOf(const Request& request) {
  return {.is_gone = [&request] { return request.IsAbandoned(); },
          .retries = RetriesOf(request),
          .library = std::string(request.Header("x-client-version")),
          .id = ClientIdOf(request)};
}

Result<table::Request> ParseCommit(const Call& call, const catalog::TableName& name,
                                   const Json& json) {
  table::Request request =
      LG_TRY(table::Request::Parse(json, call.request.Header("lakegate-rebase")));
  request.Sign(call.request.caller->name());
  if (call.is_confined()) LG_TRY(call.lake.tables().Confine(name, request));
  if (Status is_admin = call.request.caller->Require(access::Level::kAdmin, name); !is_admin)
    request.KeepHistory(std::move(is_admin).error());
  return request;
}

Status MayCommitTogether(const Call& call) {
  for (const Json& change : *LG_TRY(GetArray(call.body, "table-changes"))) {
    LG_TRY(call.request.Require(access::Level::kWrite, LG_TRY(IdentifierAt(change, "identifier"))));
    NoteUpdates(call, change);
  }
  return {};
}

// Adds the commits' snapshots and counts of rows to the audit entry, once they are known.
state::Step WithCounts(const Call& call, std::span<const server::TableCommit> commits) {
  if (!call.also) return nullptr;
  return [&call, commits, actions = call.request.audit.detail](state::Sql& sql) {
    std::string& detail = call.request.audit.detail = actions;
    for (const server::TableCommit& commit : commits) {
      for (const iceberg::Snapshot& snapshot : commit.request.CountedSnapshots())
        detail += "; " + access::DescribeCommit(snapshot);
    }
    return call.also(sql);
  };
}

Result<Response> Commit(Call& call) {
  server::TableCommit commit{call.name, LG_TRY(ParseCommit(call, call.name, call.body))};
  const server::Client client = ClientOf(call.request);
  const TablePtr table =
      LG_TRY(call.lake.commits().Commit(commit, client, WithCounts(call, {&commit, 1})));
  if (commit.request.snapshot_id()) {
    call.lake.folding().Note(table->id,
                             {{client.id, commit.request.parent_id().value_or(0)}, true});
    if (commit.request.IsFromSqlEngine(client.library))
      NoteHead(call, *table, PositionKind::kAnswered);
  }
  return TableReply(table);
}

Result<Response> CommitTransaction(Call& call) {
  if (Member(call.body, "table-changes") == nullptr) return Invalid("'table-changes' is missing");
  std::vector<server::TableCommit> commits;
  for (const Json& change : *LG_TRY(GetArray(call.body, "table-changes"))) {
    catalog::TableName name = LG_TRY(IdentifierAt(change, "identifier"));
    table::Request request = LG_TRY(ParseCommit(call, name, change));
    commits.push_back({std::move(name), std::move(request)});
  }
  LG_TRY(call.lake.commits().CommitTogether(commits, ClientOf(call.request),
                                            WithCounts(call, commits)));
  return EmptyResponse();
}

// Only the fact of a scan and its snapshot are kept.
Result<Response> Report(Call& call) {
  const state::Entry table = LG_TRY(call.lake.env().database.Read(
      [&](state::Sql& sql) { return Find(sql, call.name, catalog::Kind::kTable); }));
  if (LG_TRY(Get<std::string>(call.body, "report-type")) != "scan-report") return EmptyResponse();
  if (const Result<int64_t> id = Get<int64_t>(call.body, "snapshot-id"))
    call.lake.folding().Note(table.id, {{ClientIdOf(call.request), *id, PositionKind::kScanned}});
  // A SQL engine's commits reveal that it scans.
  const Json* metadata = Member(call.body, "metadata");
  if (metadata == nullptr || Member(*metadata, "engine-name") == nullptr)
    LG_TRY(call.lake.commits().NoteScan(call.name, ClientOf(call.request)));
  return EmptyResponse();
}

}  // namespace

void AddTableEndpoints(Endpoints& endpoints) {
  constexpr catalog::Kind kKind = catalog::Kind::kTable;
  const std::string tables = "/namespaces/{namespace}/tables";
  const std::string table = tables + "/{table}";
  endpoints.Add("POST", table, Need::kWrite, Commit, Current);
  endpoints.Add("GET", table, Need::kRead, LoadTable);
  endpoints.Add("HEAD", table, Need::kRead, CheckEntry(kKind));
  endpoints.Add("DELETE", table, Need::kAdmin, DropTable, NoContent);
  endpoints.Add("POST", table + "/unregister", Need::kAdmin, UnregisterTable, UnregisteredEarlier);
  endpoints.Add("POST", table + "/metrics", Need::kRead, Report);
  endpoints.Add("GET", tables, MaySeeNamespace, ListEntries(kKind));
  endpoints.Add("POST", tables, MayCreate, CreateTable, Current);
  endpoints.Add("POST", "/namespaces/{namespace}/register", MayRegister, RegisterTable, Current);
  endpoints.Add("POST", "/tables/rename", MayRename, RenameEntry(kKind), NoContent);
  endpoints.Add("POST", "/transactions/commit", MayCommitTogether, CommitTransaction, NoContent);
}

}  // namespace lakegate::api
