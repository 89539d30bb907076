#include "interop/writers/delta.h"

#include "datafile/stored_schema.h"
#include "interop/delta/log.h"
#include "interop/delta/protocol.h"
#include "interop/delta/schema.h"
#include "interop/mirror/follower.h"
#include "interop/writers/landing.h"
#include "storage/uri.h"
#include "table/memory_claim.h"

namespace lakegate::interop::writers {
namespace {

constexpr size_t kMaxApplications = 10'000;
constexpr size_t kMaxApplicationIdBytes = 500;

// The etag changes only with the columns, since clients assert it on every append.
std::string EtagOf(const iceberg::TableMetadata& table) {
  return std::to_string(table.current_schema_id);
}

// The API spells these keys with hyphens, unlike the log.
Json Hyphenated(Json type) {
  static const StringMap kKeys = {{"elementType", "element-type"},
                                  {"containsNull", "contains-null"},
                                  {"keyType", "key-type"},
                                  {"valueType", "value-type"},
                                  {"valueContainsNull", "value-contains-null"}};
  if (type.is_array()) {
    for (Json& item : type) item = Hyphenated(std::move(item));
  }
  if (!type.is_object()) return type;
  Json renamed = Json::object();
  for (auto& [key, value] : type.items())
    renamed[kKeys.contains(key) ? kKeys.at(key) : key] = Hyphenated(std::move(value));
  return renamed;
}

int64_t VersionOfStaged(std::string_view name) {
  return ParseInteger(name.substr(0, name.find('.'))).value_or(0);
}

// A commit's staged file.
class StagedCommit {
 public:
  StagedCommit(Resources& resources, const iceberg::TableMetadata& table,
               std::span<const int> partition_ids)
      : resources_(resources),
        location_(storage::CanonicalUri(table.location)),
        physical_(datafile::StoredSchema(table, table.schema())),
        partition_ids_(partition_ids),
        memory_(resources.listing_memory, kMemoryWaitMs) {}

  Status Read(const Json& commit) {
    version = LG_TRY(Get<int64_t>(commit, "version"));
    const auto name = LG_TRY(Get<std::string>(commit, "file-name"));
    if (version < 1 || name.contains('/') || VersionOfStaged(name) != version)
      return Invalid("'{}' is not a staged commit of version {}", Excerpt(name), version);
    change = {.format = "delta",
              .layouts = {{physical_.fields}},
              .is_compaction = true,
              .staged_name = name};
    const std::string uri = fmt::format("{}/_staged_commits/{}", delta::LogFolder(location_), name);
    const auto file = LG_TRY(resources_.env().store.Open(uri));
    LG_TRY(memory_.Add(4 * file->size()));
    bytes.resize(file->size());
    LG_TRY(file->ReadAt(0, bytes));
    LG_TRY(
        WithContext(delta::VisitActions(bytes, std::bind_front(&StagedCommit::Take, this)), uri));
    if (actions_ == 0) return Invalid("{} is empty", uri);
    change.is_blind = change.is_blind && change.removed.empty();
    change.is_compaction = change.is_compaction && !change.removed.empty();
    change.claim = change.key = KeyOf(change, identity_);
    return {};
  }

  int64_t version = 0;
  SentChange change;
  std::string bytes;
  state::DeltaTransactions transactions;

 private:
  Status Take(const Json& action) {
    const Json* info = Member(action, "commitInfo");
    if ((actions_++ == 0) != (info != nullptr))
      return Invalid("its first action, and no other, must be commitInfo");
    for (const auto& [kind, body] : action.items()) {
      if (body.is_null()) continue;
      if (kind == "commitInfo") {
        LG_TRY(TakeInfo(body));
      } else if (kind == "txn") {
        const auto application = LG_TRY(Get<std::string>(body, "appId"));
        if (application.size() > kMaxApplicationIdBytes)
          return Invalid("an appId has more than {} bytes", kMaxApplicationIdBytes);
        transactions[application] = LG_TRY(Get<int64_t>(body, "version"));
      } else if (kind == "add" || kind == "remove") {
        LG_TRY(memory_.Add(kSentFileBytes));
        std::string uri = delta::ResolvePath(location_, LG_TRY(Get<std::string>(body, "path")));
        if (LG_TRY(Get<bool>(body, "dataChange"))) change.is_compaction = false;
        if (kind == "add") {
          LG_TRY(WithContext(TakeFile(body, uri), Excerpt(uri, 400)));
        } else {
          change.removed.push_back(std::move(uri));
        }
      } else {
        return Invalid(
            "a Delta writer may only add and remove files, and this has the action '{}'; change "
            "columns and properties through Iceberg",
            Excerpt(kind));
      }
    }
    return {};
  }

  Status TakeInfo(const Json& info) {
    identity_ = LG_TRY(GetOr(info, "txnId", ToText(info)));
    // The Java kernel says false of every commit, and offers no way to read within one.
    change.is_blind = LG_TRY(GetOr(info, "isBlindAppend", true)) ||
                      LG_TRY(GetOr<std::string>(info, "engineInfo", "")).starts_with("Kernel-");
    return {};
  }

  // Also checks the members that a checkpoint will repeat.
  Status TakeFile(const Json& add, const std::string& uri) {
    if (Member(add, "deletionVector") != nullptr)
      return Invalid(
          "it has a deletion vector, and the table has delta.enableDeletionVectors=false");
    LG_TRY(Get<int64_t>(add, "modificationTime"));
    imports::SourceFile file{.uri = uri, .partition = iceberg::Partition()};
    if (const auto statistics = LG_TRY(GetOptional<std::string>(add, "stats")))
      file.rows = LG_TRY(GetOptional<int64_t>(LG_TRY(ParseJson(*statistics)), "numRecords"));
    const Json& values = *LG_TRY(GetObject(add, "partitionValues"));
    for (const int id : partition_ids_) {
      const iceberg::Field& column = *physical_.FindField(id);
      if (!values.contains(column.name)) break;
      const auto text = LG_TRY(GetOr<std::string>(values, column.name, ""));
      file.partition->push_back(text.empty() ? iceberg::Value()
                                             : LG_TRY(iceberg::ParseValue(text, column.type)));
    }
    if (values.size() != partition_ids_.size() || file.partition->size() != values.size())
      return Invalid("its partitionValues are not of the table's partition columns");
    change.added.push_back(std::move(file));
    change.added_bytes.push_back(LG_TRY(Get<int64_t>(add, "size")));
    return {};
  }

  Resources& resources_;
  const std::string location_;
  const iceberg::Schema physical_;
  const std::span<const int> partition_ids_;
  table::MemoryClaim memory_;
  int64_t actions_ = 0;
  std::string identity_;
};

Status StoreTransactions(state::Sql& sql, int64_t table_id,
                         const state::DeltaTransactions& transactions) {
  if (transactions.empty()) return {};
  LG_TRY(SetDeltaTransactions(sql, table_id, transactions));
  if (LG_TRY(GetDeltaTransactions(sql, table_id)).size() <= kMaxApplications) return {};
  return Invalid("a table remembers the transactions of at most {} applications", kMaxApplications);
}

// Requires the writer to be inside the log's gate.
Status RatifyStaged(Resources& resources, const table::TableVersion& table,
                    const StagedCommit& staged, Landing& landing, Showing showing) {
  if (!staged.change.is_blind) {
    showing = LG_TRY(resources.mirrors.CatchUp(table, "delta"));
    if (!showing.why_blocked.empty())
      return Fail(ErrorKind::kUnavailable, "the table's delta mirror is behind: {}",
                  showing.why_blocked);
  }
  const auto land = [&](const state::Step& allot) {
    return landing.Commit(showing, [&](state::Sql& sql) {
      return allot(sql).and_then(
          [&] { return StoreTransactions(sql, table.id, staged.transactions); });
    });
  };
  return resources.mirrors.Ratify(table, {staged.version, staged.bytes, staged.transactions, land});
}

Status AnswerResend(Resources& resources, const table::TableVersion& table, int64_t version,
                    const state::NativeCommitRow& landed) {
  if (const int64_t own = VersionOfStaged(landed.staged_name); own != version)
    return Invalid("the commit's files have landed already, as version {}", own);
  const Result<Showing> showing = resources.mirrors.CatchUp(table, "delta");
  if (showing && showing->version >= version) return {};
  return UnknownOutcome("the commit has landed, but is not in the log yet");
}

Status CommitDelta(Resources& resources, const table::TablePtr& table, const Json& commit,
                   const Sender& sender) {
  const Showing showing = LG_TRY(resources.mirrors.Show(*table, "delta"));
  StagedCommit staged(resources, table->metadata, showing.partition_ids);
  LG_TRY(imports::BlameSource(staged.Read(commit)));
  const SentChange& change = staged.change;
  Landing landing(resources, table, change, sender);
  if (const auto landed = LG_TRY(landing.FindLanded()))
    return AnswerResend(resources, *table, staged.version, *landed);

  Status status = Fail(ErrorKind::kConflict, "version {} exists already", staged.version);
  if (staged.version > showing.version) status = landing.Prepare(showing.partition_ids);
  // A writer that cannot use its turn passes the gate all the same, which ends that turn.
  const std::shared_ptr<table::Turns> turns = resources.mirrors.DeltaTurns(table->id);
  turns->Enter(change.claim);
  if (status) status = RatifyStaged(resources, *table, staged, landing, showing);
  turns->Leave(change.claim);
  if (status) return {};
  if (const auto landed = LG_TRY(landing.FindLanded()))
    return AnswerResend(resources, *table, staged.version, *landed);
  if (!FailedWith(status, ErrorKind::kConflict)) return status;

  if (table->settings.turn_ms > 0)
    turns->Grant(change.claim, table->settings.turn_ms, std::nullopt, sender.is_gone);
  // The writer learns of its conflict from the log, which a crash may have left without its last
  // version, and which may lack the table's new columns.
  if (change.is_blind && staged.version > showing.version)
    std::ignore = resources.mirrors.CatchUp(*table, "delta");
  landing.GrantTurn();
  // An earlier attempt may have landed meanwhile, and a conflict would have its files added again.
  if (const auto landed = LG_TRY(landing.FindLanded()))
    return AnswerResend(resources, *table, staged.version, *landed);
  return status;
}

Status CheckRequirements(const iceberg::TableMetadata& table, const Json& request) {
  LG_TRY(CheckShared(table, "delta"));
  for (const Json& requirement : *LG_TRY(GetArray(request, "requirements"))) {
    const auto type = LG_TRY(Get<std::string>(requirement, "type"));
    if (type == "assert-table-uuid") {
      if (LG_TRY(Get<std::string>(requirement, "uuid")) != table.uuid)
        return Fail(ErrorKind::kNoSuchTable, "the table has been replaced by another of its name");
    } else if (type != "assert-etag") {
      return Invalid("the requirement '{}' is unknown", Excerpt(type));
    } else if (LG_TRY(Get<std::string>(requirement, "etag")) != EtagOf(table)) {
      return Invalid("the table's columns have changed; load it again");
    }
  }
  return {};
}

}  // namespace

Result<Json> LoadDeltaTable(Resources& resources, const table::TableVersion& table) {
  const iceberg::TableMetadata& metadata = table.metadata;
  if (!datafile::HasWriters(metadata.properties, "delta")) LG_TRY(CheckShared(metadata, "delta"));
  const Showing showing = LG_TRY(resources.mirrors.Show(table, "delta"));
  Json partition_columns = Json::array();
  for (const int id : showing.partition_ids)
    partition_columns.push_back(metadata.schema().PathOf(id));
  StringMap properties = delta::ManagedConfiguration(metadata);
  for (const char* feature : delta::kManagedFeatures)
    properties[fmt::format("delta.feature.{}", feature)] = "supported";
  // Every version is published before it counts, so there are no commits to list.
  return Json{
      {"commits", Json::array()},
      {"latest-table-version", showing.version},
      {"metadata",
       {{"etag", EtagOf(metadata)},
        {"table-type", "MANAGED"},
        {"table-uuid", metadata.uuid},
        {"location", metadata.location},
        {"created-time", 0},
        {"updated-time", metadata.last_updated_ms},
        {"columns", Hyphenated(LG_TRY(ParseJson(delta::SchemaString(metadata.schema(), nullptr))))},
        {"partition-columns", std::move(partition_columns)},
        {"properties", properties}}}};
}

Status UpdateDeltaTable(Resources& resources, const table::TablePtr& table, const Json& request,
                        const Sender& sender) {
  const Json* commit = nullptr;
  for (const Json& update : *LG_TRY(GetArray(request, "updates"))) {
    const auto action = LG_TRY(Get<std::string>(update, "action"));
    if (action == "set-latest-backfilled-version") continue;
    if (action != "add-commit" || commit != nullptr)
      return Invalid(
          "a Delta writer may only add one commit, and this has '{}'; change columns and "
          "properties through Iceberg",
          Excerpt(action));
    commit = LG_TRY(GetObject(update, "commit"));
  }
  Status status = CheckRequirements(table->metadata, request);
  if (commit == nullptr) return status;
  if (status) status = CommitDelta(resources, table, *commit, sender);
  if (!FailedWith(status, ErrorKind::kInvalid)) return status;
  // Since a resent commit landed, the table may have changed or its log may have started again.
  const auto name = LG_TRY(Get<std::string>(*commit, "file-name"));
  const Result<bool> has_landed = resources.env().database.Read(
      [&](state::Sql& sql) { return HasStagedCommit(sql, table->id, name); });
  if (!has_landed)
    return UnknownOutcome("cannot tell whether the commit has landed: {}",
                          has_landed.error().message);
  return *has_landed ? Status() : status;
}

}  // namespace lakegate::interop::writers
