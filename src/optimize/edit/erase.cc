#include "optimize/edit/erase.h"

#include "catalog/names.h"
#include "ingest/dead_letters.h"
#include "ingest/publish/publisher.h"
#include "optimize/edit/erased_files.h"
#include "optimize/edit/history_rewriter.h"
#include "state/clones.h"
#include "state/dropped.h"

#include "state/holds.h"
#include "state/staging.h"
#include "state/unerased_files.h"
#include "storage/uri.h"

#include "keyed/change_format.h"
#include "keyed/indexes.h"
#include "table/write_pin.h"

namespace lakegate::optimize {
namespace {

using iceberg::SnapshotPtr;
using iceberg::TableMetadata;
using state::Sql;

constexpr int64_t kPublishWaitMs = kMinuteMs;

// Each round reads only what was committed during the one before.
constexpr int kErasingRounds = 3;
// How long the job waits for mirrors, and for files that are on their way out.
constexpr int64_t kMaxWaitMs = 11 * kMinuteMs;
constexpr auto kWaitStep = std::chrono::milliseconds(200);

// Keys in the job's notes.
constexpr const char* kErasedTables = "erased-tables";

constexpr const char* kWaitingSince = "waiting-since-ms";

std::string NameOfEntry(const state::Entry& entry) {
  return ToString(catalog::TableName{catalog::FromStored(entry.space), entry.name});
}

struct Subject {
  state::Entry entry;
  // For a table of dead letters, the table whose letters it holds.
  std::optional<int64_t> letters_of;
};

// Clones come before their source, whose files they may still borrow.
Result<std::vector<Subject>> SubjectsOf(const Context& context, int64_t table_id) {
  std::vector<state::Entry> tables = LG_TRY(ClonesToErase(context.database(), table_id));
  std::ranges::reverse(tables);
  return context.database().Read([&](Sql& sql) -> Result<std::vector<Subject>> {
    std::vector<state::Entry> all = tables;
    all.push_back(LG_TRY(GetEntry(sql, table_id)));
    std::vector<Subject> subjects;
    for (const state::Entry& entry : all) {
      subjects.push_back({entry});
      const std::string name = ingest::DeadLetterTableOf({{}, entry.name}).name;
      if (const auto letters = LG_TRY(FindEntry(sql, entry.space, name));
          letters && !letters->is_view)
        subjects.push_back({*letters, entry.id});
    }
    return subjects;
  });
}

// One table, as it was when its erasure began, with the rows to take out of it.
struct Erasure {
  explicit Erasure(const Context& context) : deletes(context.store(), context.memory_bytes / 8) {}

  static Result<std::unique_ptr<Erasure>> Open(const Context& context, const Subject& subject,
                                               std::string_view where) {
    auto self = std::make_unique<Erasure>(context);
    self->table = LG_TRY(context.committer.Head(subject.entry.id));
    const TableMetadata& metadata = self->table->metadata;
    if (subject.letters_of) self->fed = LG_TRY(context.committer.Outline(*subject.letters_of));
    self->target = LG_TRY(self->fed ? LettersWhere(context, self->deletes, metadata,
                                                   self->fed->metadata.schema(), where)
                                    : RowsWhere(context, self->deletes, metadata, where));
    return self;
  }

  scan::DeleteLoader deletes;
  table::TablePtr table;
  table::TablePtr fed;  // Null unless the table holds its dead letters.
  std::unique_ptr<ErasureTarget> target;
};

Status CheckErasable(const Context& context, const table::TableVersion& table) {
  if (!table.settings.gc_enabled) return Invalid("gc.enabled is false, so no file may be deleted");
  return context.database().Read([&](Sql& sql) -> Status {
    if (LG_TRY(FindHold(sql, table.id))) return Invalid("{}", state::kHoldNotice);
    if (LG_TRY(ListTickets(sql, table.id, true, 1)).empty()) return {};
    return Invalid("rows are set aside; first run `lakegate replay` or `lakegate discard`");
  });
}

// The erased rows that main shows.
Result<int64_t> CountCurrentRows(const Context& context, const TableMetadata& table,
                                 const ErasureTarget& target, const FileRewriter& files) {
  const SnapshotPtr head = table.current_snapshot();
  int64_t rows = 0;
  if (head == nullptr) return rows;
  const auto planner = LG_TRY(scan::Planner::Open(context.manifests, table, *head, {}));
  LG_TRY(planner.Visit([&](scan::FileTask&& task) -> Status {
    const iceberg::PositionSet* erased = files.ErasedIn(task.data.file.path);
    if (erased == nullptr) return {};
    rows += task.deletes.empty() ? erased->cardinality()
                                 : LG_TRY(target.Find(task, nullptr)).cardinality();
    return {};
  }));
  return rows;
}

Status RecordOutsideFiles(Sql& sql, const table::TableVersion& table, const FileRewriter& files) {
  const std::string folder = storage::CanonicalUri(table.metadata.location);
  for (const std::string& path : files.originals()) {
    const std::string uri = storage::CanonicalUri(path);
    if (!storage::IsWithin(uri, folder)) LG_TRY(RecordUnerasedFile(sql, table.id, uri));
  }
  return {};
}

Status CountFindings(const Context& context, const Subject& subject, Erasure& erasure,
                     const HistoryRewriter& eraser, const TableMetadata& table, Work& work) {
  const int64_t rows = LG_TRY(CountCurrentRows(context, table, *erasure.target, eraser.files()));
  const bool is_own = subject.entry.id == work.job.table_id;
  work.Count(subject.letters_of ? "dead-letters" : is_own ? "rows" : "rows-in-clones", rows);
  work.Count("files", std::ssize(eraser.files().originals()));
  if (!is_own && !subject.letters_of) work.Mention("clones", NameOfEntry(subject.entry));
  return {};
}

Status EraseTable(const Context& context, const Subject& subject, Work& work) {
  const int64_t table_id = subject.entry.id;
  if (!work.dry_run) LG_TRY(work.intake->publisher.PublishAll(table_id, kPublishWaitMs));
  const auto erasure = LG_TRY(Erasure::Open(context, subject, work.request.where));
  LG_TRY(CheckErasable(context, *erasure->table));
  table::WritePin pin(context.env());
  HistoryRewriter eraser(context, erasure->deletes, *erasure->table, *erasure->target, nullptr,
                         work.dry_run ? 0 : LG_TRY(pin.Begin(table_id)));
  table::TablePtr seen = erasure->table;
  LG_TRY(eraser.Examine(seen->metadata));
  if (work.dry_run) return CountFindings(context, subject, *erasure, eraser, seen->metadata, work);
  for (int round = 0; round < kErasingRounds; ++round) {
    seen = LG_TRY(context.committer.Head(table_id));
    LG_TRY(eraser.Prepare(seen->metadata));
  }

  const auto erase_list = [&](table::Draft& draft) -> Status {
    seen = std::make_shared<table::TableVersion>(draft.base());
    TableMetadata& table = draft.table();
    if (table.current_schema_id != erasure->table->metadata.current_schema_id ||
        table.specs.size() != erasure->table->metadata.specs.size())
      return Fail(ErrorKind::kOverloaded, "the table's definition keeps changing");
    pin.EndWith(draft);
    LG_TRY(eraser.RewriteList(draft, "erase", work.request.author));
    // Partition statistics hold partitions' values.
    table.statistics.clear();
    table.partition_statistics.clear();
    if (keyed::IsKeyed(table))
      table.properties[std::string(keyed::kErasedAtProperty)] = FormatTime(draft.now_ms());
    draft.Require(
        [&](Sql& sql) { return RecordOutsideFiles(sql, *erasure->table, eraser.files()); });
    return {};
  };
  LG_TRY(context.committer.CommitTogether({{table_id, {erase_list}}}));
  pin.Keep();
  LG_TRY(CountFindings(context, subject, *erasure, eraser, seen->metadata, work));
  LG_TRY(eraser.RewriteVersions([&](const iceberg::Snapshot& snapshot) {
    return snapshot.timestamp_ms <= eraser.committed_ms();
  }));
  const auto finish = [](table::Draft& draft) {
    draft.table().properties.erase(std::string(table::kRewritingProperty));
    for (const auto& entry : std::exchange(draft.table().metadata_log, {}))
      draft.Discard(entry.file);
    return Status();
  };
  LG_TRY(context.committer.Commit(table_id, {finish}));
  return context.restart_mirrors(table_id);
}

Status AddOutsideFiles(const Context& context, int64_t table_id, std::vector<KeptFile>& kept) {
  for (const std::string& uri : LG_TRY(
           context.database().Read([&](Sql& sql) { return ListUnerasedFiles(sql, table_id); }))) {
    if (FailedWith(context.store().Open(uri), ErrorKind::kNotFound)) {
      LG_TRY(context.database().Write(
          [&](Sql& sql) { return ForgetUnerasedFile(sql, table_id, uri); }));
    } else if (!std::ranges::contains(kept, uri, &KeptFile::uri)) {
      kept.push_back({uri, "it lies outside the table's folder, so the server does not own it"});
    }
  }
  return {};
}

// The dropped clones and tables of dead letters that could still be brought back.
Status AddDroppedTables(Sql& sql, int64_t table_id, std::span<const Subject> subjects,
                        std::vector<KeptFile>& kept) {
  std::vector<state::DroppedTable> dropped;
  for (const int64_t id : LG_TRY(ClonesOf(sql, table_id))) {
    if (auto clone = LG_TRY(FindDropped(sql, id))) dropped.push_back(*std::move(clone));
  }
  for (const auto& [entry, letters_of] : subjects) {
    if (letters_of) continue;
    dropped.append_range(
        LG_TRY(ListDropped(sql, entry.space, ingest::DeadLetterTableOf({{}, entry.name}).name)));
  }
  for (const state::DroppedTable& table : dropped) {
    kept.push_back(
        {table.entry.location,
         fmt::format(
             "it is the folder of a dropped table; run `lakegate drop {} --purge --dropped`",
             NameOfEntry(table.entry))});
  }
  return {};
}

// Gives whether all that can be deleted has been.
Result<bool> DeleteTraces(const Context& context, std::span<const Subject> subjects, Work& work) {
  work.notes.emplace(kWaitingSince, context.NowMs());
  std::vector<KeptFile> kept;
  for (const Subject& subject : subjects) {
    const auto erasure = LG_TRY(Erasure::Open(context, subject, work.request.where));
    const int64_t began_ms =
        work.notes[kErasedTables].value(std::to_string(subject.entry.id), int64_t{0});
    kept.append_range(LG_TRY(
        DeleteErasedFiles(context, *work.intake, *erasure->table, *erasure->target, began_ms)));
  }
  if (std::ranges::any_of(kept, &KeptFile::is_leaving) &&
      context.NowMs() - work.notes.value(kWaitingSince, int64_t{0}) < kMaxWaitMs) {
    std::this_thread::sleep_for(kWaitStep);
    return false;
  }
  for (const Subject& subject : subjects) {
    // The key index keeps dead rows' keys and values, partly on disk.
    LG_TRY(work.intake->publisher.resources().indexes.Drop(subject.entry.id));
    LG_TRY(AddOutsideFiles(context, subject.entry.id, kept));
  }
  LG_TRY(context.database().Read(
      [&](Sql& sql) { return AddDroppedTables(sql, work.job.table_id, subjects, kept); }));
  work.report["complete"] = kept.empty();
  work.Count("kept-files", std::ssize(kept));
  for (const KeptFile& file : kept) work.Mention("kept", {{"file", file.uri}, {"why", file.why}});
  return true;
}

}  // namespace

Result<std::vector<state::Entry>> ClonesToErase(state::Database& database, int64_t table_id) {
  return database.Read([&](Sql& sql) -> Result<std::vector<state::Entry>> {
    std::vector<state::Entry> clones;
    for (const int64_t id : LG_TRY(ClonesOf(sql, table_id))) {
      Result<state::Entry> entry = GetEntry(sql, id);
      if (!FailedWith(entry, ErrorKind::kNoSuchTable)) clones.push_back(LG_TRY(std::move(entry)));
    }
    return clones;
  });
}

Result<bool> Erase(const Context& context, Work& work) {
  for (const char* key : {"rows", "rows-in-clones", "dead-letters", "files"}) work.Count(key, 0);
  const std::vector<Subject> subjects = LG_TRY(SubjectsOf(context, work.job.table_id));
  for (const Subject& subject : subjects) {
    const std::string id = std::to_string(subject.entry.id);
    if (work.notes[kErasedTables].contains(id)) continue;
    const int64_t began_ms = context.NowMs();
    LG_TRY(WithContext(EraseTable(context, subject, work), NameOfEntry(subject.entry)));
    work.notes[kErasedTables][id] = began_ms;
    if (!work.dry_run) return false;
  }
  return work.dry_run ? true : DeleteTraces(context, subjects, work);
}

}  // namespace lakegate::optimize
