#include "interop/writers/landing.h"

#include <set>

#include "base/guarded.h"
#include "datafile/arrow_schema.h"
#include "datafile/stored_schema.h"
#include "datafile/table_writer.h"
#include "iceberg/evaluator.h"
#include "interop/import/calendar.h"
#include "interop/import/file_rows.h"
#include "interop/import/in_place.h"
#include "interop/mirror/native_commit.h"
#include "interop/mirror/partitions.h"
#include "interop/mirror/progress.h"
#include "optimize/retyped.h"
#include "state/files.h"
#include "storage/server_folders.h"
#include "table/followed.h"
#include "table/manifest_writer.h"
#include "table/summary.h"

namespace lakegate::interop::writers {
namespace {

using iceberg::DataFile;
using iceberg::Field;
using iceberg::TableMetadata;
using imports::Footer;
using imports::SourceFile;

constexpr int64_t kBatchResendMs = kHourMs;
constexpr int64_t kStagedRowsWaitMs = 30 * kSecondMs;
constexpr int64_t kMinCopyBytes = 8 * kMiB;

bool HasIds(const Footer& footer) {
  return !footer.columns.empty() && datafile::FieldIdOf(*footer.columns[0].field);
}

// Whether a required field lies within the type. A map's keys cannot be null in any file.
bool HoldsRequired(const iceberg::Type& type) {
  return std::ranges::any_of(type.fields, [&](const Field& field) {
    const bool is_key = type.id == iceberg::TypeId::kMap && &field == type.fields.data();
    return (field.required && !is_key) || HoldsRequired(field.type);
  });
}

// The mirrors show every column as optional, so their writers may store nulls. Only the footer's
// count for a top-level column proves that there are none.
bool HasRequiredValues(const iceberg::Schema& schema, const DataFile& file) {
  return std::ranges::all_of(schema.fields, [&](const Field& field) {
    const int64_t* nulls = iceberg::Find(file.null_counts, field.id);
    return !HoldsRequired(field.type) && (!field.required || (nulls != nullptr && *nulls == 0));
  });
}

// The value that all the file's rows have in one field of the table's spec, if the bounds prove it.
std::optional<iceberg::Value> ProvenValue(const iceberg::Schema& schema,
                                          const iceberg::PartitionField& field,
                                          const DataFile& file) {
  using enum iceberg::Transform::Kind;
  if (field.transform.kind == kVoid) return iceberg::Value();
  const Field* source = schema.FindField(field.source_id);
  if (source == nullptr || source->type.is_floating() || field.transform.kind == kUnknown)
    return std::nullopt;
  const iceberg::ColumnSummary column = iceberg::Summarize(file, source->id, source->type);
  if (!column.may_have_other) return iceberg::Value();
  if (column.may_have_null || iceberg::IsNull(column.lower) || iceberg::IsNull(column.upper))
    return std::nullopt;
  // Every transform but the bucket keeps the order of values.
  if (field.transform.kind == kBucket && column.lower != column.upper) return std::nullopt;
  iceberg::Value value = Apply(field.transform, source->type, column.lower);
  if (value != Apply(field.transform, source->type, column.upper)) return std::nullopt;
  return value;
}

// The file comes with its values of the columns that the mirror declares. Gives false if it may
// span several of the table's partitions, whose other fields its writer does not know.
bool PlaceInPartition(const TableMetadata& table, std::span<const int> declared_ids,
                      DataFile& file) {
  iceberg::Partition partition;
  for (const iceberg::PartitionField& field : table.spec().fields) {
    const auto declared = std::ranges::find(declared_ids, field.source_id);
    const bool is_known = declared != declared_ids.end() &&
                          field.transform.kind == iceberg::Transform::Kind::kIdentity;
    std::optional<iceberg::Value> value = is_known ? file.partition[declared - declared_ids.begin()]
                                                   : ProvenValue(table.schema(), field, file);
    if (!value) return false;
    partition.push_back(*std::move(value));
  }
  file.spec_id = table.default_spec_id;
  file.partition = std::move(partition);
  return true;
}

// Other formats' clients send a commit again unless it is refused with 400.
Status AsRefusal(Status status) {
  if (FailedWith(status, ErrorKind::kUnprocessable)) status.error().kind = ErrorKind::kInvalid;
  return imports::BlameSource(std::move(status));
}

}  // namespace

int64_t KeyOf(const SentChange& change, std::string_view otherwise) {
  std::vector<std::string> uris(std::from_range,
                                std::views::transform(change.added, &SourceFile::uri));
  std::ranges::sort(uris);
  const std::string text =
      uris.empty() ? std::string(otherwise) + Join(change.removed, " ") : Join(uris, " ");
  return NumberOf(text);
}

Status CheckShared(const TableMetadata& table, std::string_view format) {
  LG_TRY(AsRefusal(table::CheckNotFollowed(table)));
  if (!datafile::HasWriters(table.properties, format))
    return Invalid("the table takes no {} writers; add {} to its property {}", format, format,
                   datafile::kWritersProperty);
  if (!table.schema().identifier_field_ids.empty())
    return Invalid(
        "the table has a key, which {} writers would bypass; send its rows to the gateway", format);
  if (table.format_version < 2)
    return Invalid("{} writers need a table of format version 2 or later", format);
  return {};
}

Result<std::optional<state::NativeCommitRow>> Landing::FindLanded() const {
  auto landed = env_.database.Read(
      [&](state::Sql& sql) { return FindNativeCommit(sql, head_->id, change_.key); });
  if (!landed)
    return UnknownOutcome("cannot tell whether the commit has landed: {}", landed.error().message);
  return landed;
}

Status Landing::CheckPaths() const {
  const std::string location = storage::CanonicalUri(head_->metadata.location);
  std::set<std::string_view> seen;
  for (const SourceFile& file : change_.added) {
    if (!storage::IsWithin(file.uri, location) ||
        std::ranges::contains(Split(file.uri, '/'), "..") ||
        storage::IsInAny(file.uri, location, storage::kStagingFolders) ||
        storage::IsInAny(file.uri, location, storage::kMirrorFolders) ||
        storage::IsInAny(file.uri, location, storage::kServerDataFolders)) {
      return Invalid("{} is outside the table's folder {}, or among the server's own files there",
                     Excerpt(file.uri, 400), location);
    }
    if (!seen.insert(file.uri).second) return Invalid("the commit adds {} twice", file.uri);
  }
  return {};
}

Status Landing::CheckColumns(const SourceFile& file, const Footer& footer) const {
  const imports::Layout& layout = source_.layouts[file.layout];
  std::set<int> stored_ids;
  for (const imports::StoredColumn& column : footer.columns) {
    const Field* field = FindStored(layout, layout.fields, *column.field);
    if (field == nullptr || (layout.by_id && !HasIds(footer)))
      return Invalid(
          "its column '{}' is not known to be one of the table's; load the table and write the "
          "rows again",
          Excerpt(column.field->name()));
    stored_ids.insert(field->id);
  }
  for (const int id : source_.partition_ids) {
    if (!stored_ids.contains(id))
      return Invalid("it lacks the partition column '{}'", Excerpt(source_.schema.PathOf(id)));
  }
  return {};
}

Status Landing::Prepare(std::span<const int> partition_ids) {
  const TableMetadata& table = head_->metadata;
  LG_TRY(CheckPaths());
  // A writer that replaces one partition's rows would replace them all.
  if (!change_.removed.empty() && !change_.is_compaction &&
      DeclarableColumns(table).size() > partition_ids.size()) {
    return Invalid(
        "the {} mirror does not show the table's partitions, so its writers may only append; "
        "compact the table, then turn the mirror off and on",
        change_.format);
  }
  for (const auto& [old_id, new_id] : optimize::RetypedFields(table)) {
    for (const imports::Layout& layout : change_.layouts) {
      if (iceberg::Schema{.fields = layout.fields}.FindField(old_id) == nullptr) continue;
      return Invalid("column '{}' has changed its type; load the table and write the rows again",
                     Excerpt(table.schema().PathOf(new_id)));
    }
  }
  source_ = {.schema = table.schema(),
             .partition_ids = {partition_ids.begin(), partition_ids.end()},
             .layouts = change_.layouts};
  const auto columns = LG_TRY(datafile::FileLayout::For(source_.schema, table.properties));
  imports::InPlace in_place(source_, columns);
  LG_TRY(in_place.Continue(table));

  const imports::Context context = resources_.Reading(resources_.copying_memory.limit_bytes());
  std::vector<SourceFile> awkward;
  int64_t awkward_bytes = 0;
  bool needs_mapping = false;
  LG_TRY(AsRefusal(VisitFooters(
      context, change_.added, [&](const SourceFile& file, const Footer& footer) -> Status {
        const imports::Layout& layout = source_.layouts[file.layout];
        if (const int64_t said = change_.added_bytes[&file - change_.added.data()];
            said != footer.size_bytes)
          return Invalid("it has {} bytes, but the commit says {}", footer.size_bytes, said);
        LG_TRY(CheckRowCount(file, footer));
        LG_TRY(CheckColumns(file, footer));
        LG_TRY(CheckTimes(context, file, footer, layout));
        // An erasure has to read the originals of copies too.
        needs_mapping = needs_mapping || !HasIds(footer);
        const bool has_dropped_column = std::ranges::any_of(layout.fields, [&](const Field& field) {
          return source_.schema.FindField(field.id) == nullptr;
        });
        imports::InPlace::Verdict<DataFile> data = std::unexpected("");
        if (!has_dropped_column) data = in_place.Describe(file, footer);
        if (data && HasRequiredValues(source_.schema, *data) &&
            PlaceInPartition(table, partition_ids, *data)) {
          in_place_.push_back(*std::move(data));

        } else {
          awkward.push_back(file);
          awkward_bytes += footer.size_bytes;
        }
        return {};
      })));
  if (needs_mapping) name_mapping_ = in_place.NameMappingText();
  LG_TRY(env_.io.ForEach(change_.added.size(),
                         [&](size_t i) { return env_.store.Sync(change_.added[i].uri); }));
  if (!awkward.empty())
    LG_TRY(AsRefusal(
        AsPreparation(Guarded([&] { return Copy(awkward, awkward_bytes); }, ErrorKind::kCorrupt))));

  return PublishStagedRows();
}

Status Landing::PublishStagedRows() const {
  // A writer that holds the turn has nothing to wait for: the staged rows were published before the
  // turn was given, and the turn holds back any more.
  if (change_.is_blind || change_.is_compaction ||
      resources_.committer.TurnsOf(head_->id)->Holder() == change_.claim)
    return {};
  return AsPreparation(resources_.publisher.PublishAll(head_->id, kStagedRowsWaitMs));
}

Status Landing::Copy(std::span<const SourceFile> files, int64_t size_bytes) {
  // Rows take several times the bytes of their compressed file.
  const int64_t wanted =
      std::max({16 * size_bytes, 2 * datafile::WantedWriterBytes(source_.schema), kMinCopyBytes});
  const int64_t memory_bytes = std::min(wanted, resources_.copying_memory.limit_bytes());
  const auto reservation = LG_TRY(resources_.copying_memory.Reserve(memory_bytes, kMemoryWaitMs));
  const imports::Context context = resources_.Reading(memory_bytes);
  const auto writer = LG_TRY(datafile::TableWriter::Open(
      env_.store, env_.random, context.cpu, head_->metadata, source_.schema,
      {.instant_ms = LG_TRY(pin_.Begin(head_->id)),
       .memory_bytes = memory_bytes / 2,
       .spool_directory = env_.spool_directory,
       .io = &env_.io}));
  for (const SourceFile& file : files) {
    const std::span<const int> from_commit =
        file.partition ? std::span<const int>(source_.partition_ids) : std::span<const int>();
    LG_TRY(WithContext(
        VisitRows(context, file, {source_.schema, source_.layouts[file.layout], from_commit},
                  [&](const auto& batch) { return writer->Write(batch); }),
        file.uri));
    copied_.push_back(file.uri);
  }
  copies_ = LG_TRY(writer->Finish());
  pin_.Add(copies_);
  return {};
}

// The removed data files, and the delete files that apply only to one of them.
Result<std::vector<DataFile>> Landing::FindRemoved(const Showing& showing) const {
  std::vector<DataFile> files;
  const std::set<std::string> wanted(change_.removed.begin(), change_.removed.end());
  std::set<std::string> missing = wanted;
  const auto note = [&](iceberg::ManifestEntry&& entry) {
    const bool is_data = entry.file.content == iceberg::FileContent::kData;
    const std::string uri = storage::CanonicalUri(
        is_data ? entry.file.path : std::string(entry.file.SoleTarget().value_or("")));
    if (!entry.is_live() || !wanted.contains(uri)) return Status();
    if (is_data) missing.erase(uri);
    files.push_back(std::move(entry.file));
    return Status();
  };
  if (!wanted.empty() && !showing.manifest_list.empty()) {
    const auto list = LG_TRY(env_.manifests.List(showing.manifest_list));
    for (const iceberg::ManifestFile& manifest : *list) {
      LG_TRY(table::VisitInherited(
          env_.manifests, manifest,
          manifest.holds_deletes ? iceberg::Detail::kAll : iceberg::Detail::kNoStatistics, note));
    }
  }
  if (!missing.empty())
    return Invalid("the commit removes {}, which the table does not have",
                   Excerpt(*missing.begin(), 400));
  return files;
}

Status Landing::Apply(table::Draft& draft, const Showing& showing,
                      table::FileChanges changes) const {
  TableMetadata& table = draft.table();
  const TableMetadata& prepared = head_->metadata;
  LG_TRY(CheckShared(table, change_.format));
  const iceberg::SnapshotPtr parent = table.current_snapshot();
  if (!change_.is_blind && (parent ? parent->manifest_list : "") != showing.manifest_list)
    return Fail(ErrorKind::kConflict, "the table has changed since the commit's base");
  if (const auto why = WhyUnreadable(prepared.schema(), table.schema()))
    return Fail(ErrorKind::kConflict, "{}", *why);
  if (table.FindSpec(prepared.default_spec_id) == nullptr)
    return Fail(ErrorKind::kConflict, "the table's partitioning has changed");
  if (const auto mapping = table.Property(iceberg::kNameMappingProperty);
      name_mapping_ && mapping != name_mapping_) {
    if (mapping != prepared.Property(iceberg::kNameMappingProperty))
      return Fail(ErrorKind::kConflict, "the table's columns have changed");
    table.properties[std::string(iceberg::kNameMappingProperty)] = *name_mapping_;
  }

  NativeCommit record{.identity = change_.identity};
  for (const SourceFile& file : change_.added) record.sent.push_back(file.uri);
  const std::vector<std::string_view> sent(record.sent.begin(), record.sent.end());
  auto search = LG_TRY(table::SnapshotBuilder::Start(draft, parent, 0));
  if (const auto live = LG_TRY(search.FindLive(sent)))
    return Invalid("the table has {} already", *live);
  draft.RequireUnclaimed(record.sent);

  for (const DataFile& file : in_place_) changes.added.push_back({.file = file});
  for (const DataFile& file : copies_) changes.added.push_back({.file = file});
  for (const iceberg::ManifestEntry& entry : changes.added) record.added.push_back(entry.file.path);
  for (const DataFile& file : changes.removed) {
    if (file.content == iceberg::FileContent::kData) record.removed.push_back(file.path);
  }
  record.sequence_number = LG_TRY(table::AddSnapshot(draft, changes))->sequence_number;
  pin_.EndWith(draft);
  const int64_t kept_ms =
      change_.is_streamed ? head_->settings.history_ms() + kDayMs : kBatchResendMs;
  const state::NativeCommitRow row{record.sequence_number, change_.key, change_.staged_name,
                                   ToText(record), draft.now_ms() + kept_ms};
  draft.Require([this, row](state::Sql& sql) -> Status {
    // The Delta log names the originals of copies, which are therefore left to the removal of
    // orphans. A Paimon writer checks that they exist before it sends a commit again.
    if (change_.format == "paimon") {
      for (const std::string& uri : copied_)
        LG_TRY(RecordDeadFile(sql, head_->id, uri, row.expires_ms));
    }
    return InsertNativeCommit(sql, head_->id, change_.format, row);
  });
  return {};
}

Status Landing::Commit(const Showing& showing, const state::Step& also) {
  table::FileChanges changes{.removed = LG_TRY(FindRemoved(showing)),
                             .summary = {{"lakegate.writer", change_.format}}};
  if (!changes.removed.empty())
    changes.operation = change_.is_compaction ? iceberg::kReplace : iceberg::kOverwrite;
  if (!sender_.principal.empty()) changes.summary.emplace(table::kAuthorKey, sender_.principal);
  const auto apply = [&](table::Draft& draft) {
    if (also) draft.Require(also);
    return optimize::ApplyUnlessOutdated(
        draft, [&](table::Draft&) { return Apply(draft, showing, changes); });
  };
  const auto committed =
      resources_.committer.Commit(head_->id, {apply, sender_.is_gone, change_.claim});
  if (committed || IsUnknownOutcome(committed)) pin_.Keep();
  return committed.transform([](const auto&) {});
}

void Landing::GrantTurn() {
  if (change_.is_blind || !PublishStagedRows()) return;
  if (head_->settings.turn_ms > 0)
    resources_.committer.TurnsOf(head_->id)->Grant(change_.claim, head_->settings.turn_ms,
                                                   std::nullopt, sender_.is_gone);
  // If this fails, so will the retry, with the cause.
  std::ignore = resources_.mirrors.CatchUp(*head_, change_.format);
}

}  // namespace lakegate::interop::writers
