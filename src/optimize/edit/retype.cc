#include "optimize/edit/retype.h"

#include <thread>

#include "base/log.h"
#include "base/text.h"
#include "iceberg/table_editor.h"
#include "iceberg/table_syntax.h"
#include "ingest/publish/publisher.h"
#include "ingest/stage/stager.h"
#include "optimize/edit/column_change.h"
#include "optimize/edit/conversion.h"
#include "optimize/edit/history_rewriter.h"
#include "optimize/retyped.h"
#include "state/inferred.h"
#include "state/jobs.h"
#include "state/staging.h"
#include "state/transactions.h"
#include "table/history/positions.h"
#include "table/history/recall.h"
#include "table/schemas.h"
#include "table/write_pin.h"

namespace lakegate::optimize {
namespace {

using decode::WiderTypes;
using iceberg::TableMetadata;
using state::Sql;
using table::Draft;
using table::TablePtr;

// The copies' descriptions are held in memory. Both limits count data files and past versions.
constexpr int64_t kMaxRetypedFiles = 200'000;
constexpr int64_t kMaxAutomaticFiles = 1000;
// Each change leaves a schema in the metadata for good.
constexpr size_t kMaxAutomaticSchemas = 40;
// Each round copies only what was committed during the one before. Writers wait for the last.
constexpr int kCopyingRounds = 3;
constexpr int kMaxLandings = 4;
constexpr int64_t kDrainWaitMs = 30 * kSecondMs;
constexpr auto kPollInterval = std::chrono::milliseconds(100);
constexpr std::string_view kChange = "a column changed its type";
constexpr std::string_view kMarkPrefix = "retype ";

Result<WiderTypes> TypesAskedFor(const TableMetadata& table, const Request& request) {
  if (request.column.empty()) return Invalid("retype needs the parameter 'column'");
  const iceberg::Field* field = table.schema().FindField(request.column);
  if (field == nullptr) return Invalid("the table has no column '{}'", Excerpt(request.column));
  const iceberg::Type type = LG_TRY(WithContext(iceberg::ParseType(request.to), "to"));
  const bool has_rescued = table.schema().FindField(decode::kRescuedColumn) != nullptr;
  if (ToString(field->type) == ToString(type) && !has_rescued) return {};
  if (field->type == type || !CanPromote(field->type, type))
    LG_TRY(CheckMayChange(table, field->id, type));
  return WiderTypes{{field->id, type}};
}

Status CheckNoneSetAside(Sql& sql, int64_t table_id) {
  if (LG_TRY(ListTickets(sql, table_id, true, 1)).empty()) return {};
  return Invalid("the table has rows that are set aside; first run `lakegate replay`");
}

// An automatic change must not abort a transaction, since nobody has asked for that.
Status CheckNoTransaction(Sql& sql, int64_t table_id) {
  using enum state::TransactionStatus;
  for (const auto status : {kOpen, kPrepared}) {
    if (LG_TRY(FindTransactionOn(sql, table_id, status)))
      return Invalid("a transaction has the table");
  }
  return {};
}

Result<int64_t> CountFilesAndVersions(Sql& sql, const table::TableVersion& table) {
  const iceberg::SnapshotPtr head = table.metadata.current_snapshot();
  return (head ? head->Count("total-data-files").value_or(0) : 0) +
         LG_TRY(CountVersionsUpTo(sql, table.id, INT64_MAX));
}

void ReplaceField(std::vector<iceberg::Field>& fields, int id, const iceberg::Field& replacement) {
  for (iceberg::Field& field : fields) {
    if (field.id == id) field = replacement;
    ReplaceField(field.type.fields, id, replacement);
  }
}

// Schemas get rising ids, so a snapshot's shows whether it is from before the change.
HistoryRewriter::IsEarlier IsBeforeSchema(int schema_id) {
  return [schema_id](const iceberg::Snapshot& snapshot) {
    return snapshot.schema_id.value_or(-1) < schema_id;
  };
}

Status Finish(const Context& context, int64_t table_id, const std::string& mark) {
  return context.Commit(table_id, false, [&](Draft& draft) {
    if (draft.table().Property(table::kRewritingProperty) == mark)
      draft.table().properties.erase(std::string(table::kRewritingProperty));
    return Status();
  });
}

// The mark holds the id of the schema that the change made, and the new ids by the old.
Status Resume(const Context& context, const table::TableVersion& table, const std::string& mark) {
  const Json json = LG_TRY(ParseJson(mark.substr(kMarkPrefix.size())));
  const int schema_id = LG_TRY(Get<int>(json, "schema"));
  const iceberg::Schema* retyped = table.metadata.FindSchema(schema_id);
  if (retyped == nullptr)
    return Fail(ErrorKind::kCorrupt, "the schema of an unfinished retype is gone");
  const Conversion conversion(*retyped, json.at("ids").get<std::map<int, int>>());
  table::WritePin pin(context.env());
  scan::DeleteLoader deletes(context.store(), context.memory_bytes / 8);
  HistoryRewriter rewriter(context, deletes, table, NoRows(), &conversion,
                           LG_TRY(pin.Begin(table.id)));
  pin.Keep();
  LG_TRY(rewriter.ExamineVersions(IsBeforeSchema(schema_id)));
  LG_TRY(rewriter.RewriteVersions(IsBeforeSchema(schema_id)));
  return Finish(context, table.id, mark);
}

class Retyper {
 public:
  Retyper(const Context& context, TablePtr start, WiderTypes types, bool is_automatic)
      : context_(context),
        start_(std::move(start)),
        types_(std::move(types)),
        is_automatic_(is_automatic),
        deletes_(context.store(), context.memory_bytes / 8) {}

  // Reads only the columns, so that a value in the way stops the work before any is done.
  Status CheckValues(Work* work) {
    LG_TRY(context_.database().Read([&](Sql& sql) -> Status {
      if (LG_TRY(CountFilesAndVersions(sql, *start_)) <= kMaxRetypedFiles)
        return CheckNoneSetAside(sql, start_->id);
      return Fail(ErrorKind::kTooLarge,
                  "the table and its history have over {} files; first run compact, and "
                  "expire-snapshots with older-than",
                  kMaxRetypedFiles);
    }));
    const Retyped retyped =
        LG_TRY(ChangeTypes(start_->metadata.schema(), types_, start_->metadata.last_column_id));
    LG_TRY(iceberg::Validate(retyped.schema, start_->metadata.format_version));
    const Conversion conversion(retyped.schema, retyped.new_ids);
    HistoryRewriter checker(context_, deletes_, *start_, NoRows(), &conversion, 0);
    LG_TRY(checker.Examine(start_->metadata));
    if (work != nullptr) {
      work->report["files"] = checker.files().originals().size();
      work->report["bytes"] = checker.files().original_bytes();
    }
    return {};
  }

  Status Run(const Intake& intake) {
    // The new field ids are reserved first, since the copies will have them while other writers add
    // columns.
    LG_TRY(context_.Commit(start_->id, false, [&](Draft& draft) -> Status {
      retyped_ = LG_TRY(ChangeTypes(draft.table().schema(), types_, draft.table().last_column_id));
      for (const int id : std::views::keys(retyped_.new_ids))
        old_fields_[id] = *draft.table().schema().FindField(id);
      draft.table().last_column_id = retyped_.schema.HighestFieldId();
      return {};
    }));
    const Conversion conversion(retyped_.schema, retyped_.new_ids);
    table::WritePin pin(context_.env());
    HistoryRewriter rewriter(context_, deletes_, *start_, NoRows(), &conversion,
                             LG_TRY(pin.Begin(start_->id)));
    for (int round = 0; round < kCopyingRounds; ++round) LG_TRY(CatchUp(intake, rewriter));
    for (int tries = 1;; ++tries) {
      if (!is_automatic_) LG_TRY(AwaitNonePrepared());
      const Status landed = Land(intake, rewriter, pin);
      if (landed || IsUnknownOutcome(landed)) pin.Keep();
      if (landed) break;
      if (!FailedWith(landed, ErrorKind::kConflict) || tries == kMaxLandings) return landed;
    }
    // An automatic change leaves past versions to its job, so that the request need not wait.
    if (is_automatic_ && LG_TRY(context_.database().Read([&](Sql& sql) {
                           return CountVersionsUpTo(sql, start_->id, INT64_MAX);
                         })) > 0)
      return {};
    LG_TRY(rewriter.RewriteVersions(IsBeforeSchema(schema_id_)));
    return Finish(context_, start_->id, mark_);
  }

 private:
  Status CatchUp(const Intake& intake, HistoryRewriter& rewriter) const {
    LG_TRY(intake.publisher.PublishAll(start_->id, kDrainWaitMs));
    return rewriter.Prepare(LG_TRY(context_.committer.Head(start_->id))->metadata);
  }

  // A checkpointing writer's transaction is prepared only briefly, and the copies cost much more.
  Status AwaitNonePrepared() const {
    for (const Deadline deadline = DeadlineIn(kDrainWaitMs);;) {
      Status free = context_.database().Read(
          [&](Sql& sql) { return CheckNonePrepared(sql, start_->id, kChange); });
      if (!FailedWith(free, ErrorKind::kConflict) || HasPassed(deadline)) return free;
      LG_TRY(context_.CheckRunning());
      std::this_thread::sleep_for(kPollInterval);
    }
  }

  Status Land(const Intake& intake, HistoryRewriter& rewriter, const table::WritePin& pin) {
    const auto pause = intake.stager.Pause(start_->id);
    LG_TRY(CatchUp(intake, rewriter));
    const auto apply = [&](Draft& draft) {
      pin.EndWith(draft);
      draft.Require(std::bind_front(&Retyper::Record, this));
      return rewriter.RewriteList(draft, std::string(kMarkPrefix), "",
                                  std::bind_front(&Retyper::ChangeSchema, this));
    };
    LG_TRY(context_.committer.CommitTogether({{start_->id, {apply}}}));
    return {};
  }

  Status CheckNoEqualityDeletes(const TableMetadata& table) const {
    const iceberg::SnapshotPtr head = table.current_snapshot();
    if (head == nullptr || head->Count("total-equality-deletes") == 0) return {};
    const auto planner = LG_TRY(scan::Planner::Open(context_.manifests, table, *head, {}));
    const iceberg::Schema renewed{.fields = {std::from_range, std::views::values(old_fields_)}};
    for (const auto& entry : planner.deletes().all()) {
      if (std::ranges::any_of(entry->file.equality_ids,
                              [&](int id) { return renewed.FindField(id) != nullptr; }))
        return Invalid("equality deletes match on the column; first run compact-deletes");
    }
    return {};
  }

  Status ChangeSchema(Draft& draft) {
    TableMetadata& table = draft.table();
    for (const auto& [id, type] : types_) LG_TRY(CheckMayChange(table, id, type));
    LG_TRY(CheckNoEqualityDeletes(table));
    iceberg::Schema schema = table.schema();
    for (const auto& [old_id, new_id] : retyped_.new_ids) {
      const iceberg::Field* field = schema.FindField(old_id);
      if (field == nullptr || *field != old_fields_.at(old_id))
        return Invalid("column '{}' was changed meanwhile", Excerpt(old_fields_.at(old_id).name));
      NoteRetypedField(table, *field, *retyped_.schema.FindField(new_id));
      ReplaceField(schema.fields, old_id, *retyped_.schema.FindField(new_id));
    }
    LG_TRY(table::SetSchema(table, std::move(schema)));
    schema_id_ = table.current_schema_id;
    mark_ = fmt::format("{}{}", kMarkPrefix,
                        ToText({{"schema", schema_id_}, {"ids", retyped_.new_ids}}));
    table.properties[std::string(table::kRewritingProperty)] = mark_;
    return {};
  }

  Status Record(Sql& sql) const {
    const int64_t table_id = start_->id;
    LG_TRY(CheckNoneSetAside(sql, table_id));
    if (LG_TRY(WaitingRange(sql, table_id)).first != 0)
      return Fail(ErrorKind::kConflict, "rows keep being staged for the table; try again");
    // A column that took any value goes on doing so.
    const state::InferredColumns inferred = LG_TRY(ListInferredColumns(sql, table_id));
    for (const auto& [old_id, new_id] : retyped_.new_ids) {
      const iceberg::Schema renewed{.fields = {*retyped_.schema.FindField(new_id)}};
      if (inferred.Contains(old_id))
        LG_TRY(NoteInferredColumns(sql, table_id, new_id - 1, renewed.HighestFieldId()));
    }
    if (!is_automatic_) return {};
    LG_TRY(CheckNoTransaction(sql, table_id));
    const int64_t now_ms = context_.NowMs();
    LG_TRY(InsertJob(sql, {.table_id = table_id,
                           .task = "retype",
                           .parameters = R"({"parameters": {}})",
                           .created_ms = now_ms,
                           .updated_ms = now_ms}));
    return {};
  }

  const Context& context_;
  const TablePtr start_;
  const WiderTypes types_;
  const bool is_automatic_;
  scan::DeleteLoader deletes_;

  Retyped retyped_;
  std::map<int, iceberg::Field> old_fields_;
  int schema_id_ = 0;
  std::string mark_;
};

// A running stream or MERGE keeps the schema that it began with, and would read the column as null.
Result<bool> HasLongReaders(const Context& context, int64_t table_id) {
  using enum table::Position::Kind;
  return std::ranges::any_of(
      LG_TRY(context.env().readers->Of(context.env(), table_id)).items,
      [](const table::Position& position) { return position.kind == kFollowed; });
}

Result<bool> IsCheapToRetype(const Context& context, const table::TableVersion& table) {
  const iceberg::SnapshotPtr head = table.metadata.current_snapshot();
  const int64_t limit_bytes = table.settings.retype_below_bytes;
  const int64_t bytes = head ? head->Count("total-files-size").value_or(limit_bytes) : 0;
  if (bytes >= limit_bytes || table.settings.is_rewriting ||
      RetypedFields(table.metadata).size() >= kMaxAutomaticSchemas)
    return false;
  if (head && (head->Count("total-data-files") > kMaxAutomaticFiles ||
               head->Count("total-equality-deletes") > 0))
    return false;
  const int64_t history_bytes = LG_TRY(ReachOf(context.env(), table)).bytes;
  return context.database().Read([&](Sql& sql) -> Result<bool> {
    return bytes + history_bytes + LG_TRY(BacklogOf(sql, table.id)).size_bytes < limit_bytes &&
           LG_TRY(CountFilesAndVersions(sql, table)) <= kMaxAutomaticFiles &&
           CheckNoTransaction(sql, table.id) && CheckNoneSetAside(sql, table.id);
  });
}

Result<bool> TryToWiden(const Context& context, const Intake& intake, int64_t table_id,
                        WiderTypes types) {
  // A large request's files count towards the table's size only once they are published.
  LG_TRY(intake.publisher.PublishAll(table_id, kDrainWaitMs));
  const TablePtr table = LG_TRY(context.committer.Head(table_id));
  // If a field is gone, another request has widened it.
  if (std::ranges::any_of(std::views::keys(types), [&](int id) {
        return table->metadata.schema().FindField(id) == nullptr;
      }))
    return true;
  if (!LG_TRY(IsCheapToRetype(context, *table))) return false;
  for (auto& [id, type] : types) {
    if (type.id != iceberg::TypeId::kString &&
        FailedWith(Retyper(context, table, {{id, type}}, true).CheckValues(nullptr),
                   ErrorKind::kUnprocessable))
      type = {iceberg::TypeId::kString};
    LG_TRY(CheckMayChange(table->metadata, id, type));
  }
  LG_TRY(Retyper(context, table, types, /*is_automatic=*/true).Run(intake));
  for (const auto& [id, type] : types) {
    LogInfo("column '{}' of {} is now {}, since a row did not fit it",
            Excerpt(table->metadata.schema().PathOf(id)), table->metadata.location, ToString(type));
  }
  return true;
}

}  // namespace

Status CheckRetype(const TableMetadata& table, const Request& request) {
  LG_TRY(TypesAskedFor(table, request));
  return {};
}

Result<bool> Retype(const Context& context, Work& work) {
  const int64_t table_id = work.job.table_id;
  if (!work.dry_run) LG_TRY(work.intake->publisher.PublishAll(table_id, kDrainWaitMs));
  TablePtr table = LG_TRY(context.committer.Head(table_id));
  if (const std::string mark = table->metadata.Property(table::kRewritingProperty).value_or("");
      mark.starts_with(kMarkPrefix) && !work.dry_run) {
    LG_TRY(Resume(context, *table, mark));
    table = LG_TRY(context.committer.Head(table_id));
  }
  work.report = {{"files", 0}, {"bytes", 0}};
  if (work.request.column.empty()) return true;
  const WiderTypes types = LG_TRY(TypesAskedFor(table->metadata, work.request));
  work.report["column"] = work.request.column;
  work.report["type"] = ToString(LG_TRY(iceberg::ParseType(work.request.to)));
  if (types.empty()) {
    work.report["note"] = "the column has this type already";
    return true;
  }
  const auto& [field_id, type] = *types.begin();
  if (iceberg::Field field = *table->metadata.schema().FindField(field_id);
      field.type != type && CanPromote(field.type, type) &&
      field.type.id != iceberg::TypeId::kDate) {
    field.type = type;
    LG_TRY(context.Commit(table_id, work.dry_run, [&](Draft& draft) {
      iceberg::Schema schema = draft.table().schema();
      ReplaceField(schema.fields, field_id, field);
      return table::SetSchema(draft.table(), std::move(schema));
    }));
    return true;
  }
  LG_TRY(
      context.database().Read([&](Sql& sql) { return CheckNonePrepared(sql, table_id, kChange); }));
  Retyper retyper(context, table, types, /*is_automatic=*/false);
  LG_TRY(context.InBackground([&] { return retyper.CheckValues(&work); }));
  if (!work.dry_run) LG_TRY(retyper.Run(*work.intake));
  return true;
}

bool MayWiden(const Context& context, int64_t table_id, int field_id) {
  const Result<TablePtr> table = context.committer.Head(table_id);
  // A field that is gone has been widened since the request began, which then reads the table
  // again.
  if (table && (*table)->metadata.schema().FindField(field_id) == nullptr)
    return RetypedFields((*table)->metadata).contains(field_id);
  return table && IsCheapToRetype(context, **table).value_or(false) &&
         CheckMayChange((*table)->metadata, field_id, {iceberg::TypeId::kDouble}) &&
         !HasLongReaders(context, table_id).value_or(true);
}

// The values are rescued instead, unless the outcome is in doubt or the trouble will pass.
Result<bool> Widen(const Context& context, const Intake& intake, int64_t table_id,
                   const WiderTypes& types) {
  Result<bool> done = Guarded([&] { return TryToWiden(context, intake, table_id, types); });
  if (done || FailedWith(done, ErrorKind::kUnavailable)) return AsPreparation(std::move(done));
  return false;
}

}  // namespace lakegate::optimize
