#include "sources/replica/table_copy.h"

#include "datafile/arrow_schema.h"
#include "datafile/table_writer.h"
#include "ingest/publish/publisher.h"
#include "sources/replica/table_reader.h"
#include "table/authors.h"
#include "table/schemas.h"
#include "table/snapshot_builder.h"
#include "table/write_pin.h"

namespace lakegate::sources::replica {
namespace {

using iceberg::Field;
using table::TablePtr;

constexpr const char* kReplicaProperty = "replica-of";
constexpr int64_t kWriterWaitMs = kMinuteMs;
constexpr int64_t kPublishWaitMs = 2 * kMinuteMs;

// A column keeps its id if old files can still be read with it. _rescued comes last.
iceberg::Schema SchemaFor(const SourceTable& source, const iceberg::Schema& old, int& last_id) {
  iceberg::Schema schema;
  const auto add = [&](Field field) {
    const auto known = std::ranges::find(old.fields, field.name, &Field::name);
    const bool is_kept = known != old.fields.end() && (known->required || !field.required);
    if (is_kept && ToString(known->type) == ToString(field.type)) {
      field = {known->id, field.name, known->type, field.required, known->doc};
    } else if (is_kept && known->type.id != iceberg::TypeId::kDate && !field.type.is_nested() &&
               CanPromote(known->type, field.type)) {
      field.id = known->id;
    } else {
      field.id = ++last_id;
      AssignFreshIds(field.type.fields, last_id);
    }
    if (field.required) schema.identifier_field_ids.push_back(field.id);
    schema.fields.push_back(std::move(field));
  };
  // Iceberg takes no such column into a key.
  const bool has_key = std::ranges::none_of(source.key, [&](size_t i) {
    return source.columns[i].type.is_floating() || source.columns[i].type.is_nested();
  });
  for (const std::string& name : ColumnNames(source)) {
    const size_t i = schema.fields.size();
    add({0, name, source.columns[i].type, has_key && std::ranges::contains(source.key, i)});
  }
  add({0, std::string(decode::kRescuedColumn), {iceberg::TypeId::kString}});
  return schema;
}

Result<std::vector<iceberg::DataFile>> LiveFiles(table::Draft& draft) {
  std::vector<iceberg::DataFile> files;
  const table::ListPtr list = LG_TRY(draft.ManifestsOf(draft.table().current_snapshot()));
  for (const iceberg::ManifestFile& manifest : *list) {
    for (iceberg::ManifestEntry& entry : LG_TRY(draft.InheritedEntries(manifest))) {
      if (entry.is_live()) files.push_back(std::move(entry.file));
    }
  }
  return files;
}

class Copier {
 public:
  Copier(const Context& context, Snapshot& snapshot, const SourceTable& source)
      : context_(context),
        gateway_(context.services.gateway),
        snapshot_(snapshot),
        source_(source),
        mark_(fmt::format("{} {}", context.settings.name, source.origin)) {}

  // Gives false if a key has a value that its column cannot hold.
  Result<bool> Write(Progress& progress) {
    LG_TRY(OpenTable());
    MemoryBudget& budget = gateway_.writer_memory();
    const auto memory = LG_TRY(budget.Reserve(budget.limit_bytes() / 2, kWriterWaitMs));
    const datafile::WriteOptions options{
        .instant_ms = LG_TRY(pin_.Begin(table_->id)),
        .memory_bytes = budget.limit_bytes() / 2 / static_cast<int64_t>(snapshot_.readers()),
        .spool_directory = context_.env().spool_directory,
        .io = &context_.env().io};
    const auto arrow_schema = LG_TRY(datafile::ToArrowSchema(schema_));
    std::vector<std::unique_ptr<datafile::TableWriter>> writers(snapshot_.readers());
    std::atomic<bool> has_inexact_key = false;
    const auto write = [&](size_t reader, const RowBuilder& builder,
                           const std::shared_ptr<arrow::RecordBatch>& batch) -> Status {
      if (builder.has_inexact_key()) has_inexact_key = true;
      if (has_inexact_key) return Invalid("a key does not fit");
      if (builder.has_rescued()) has_rescued_ = true;
      auto& writer = writers[reader];
      if (writer == nullptr)
        writer = LG_TRY(datafile::TableWriter::Open(context_.env().store, context_.env().random,
                                                    gateway_.decode_resources().cpu,
                                                    table_->metadata, schema_, options));
      progress.copied_rows += batch->num_rows();
      arrow::ArrayDataVector columns = batch->column_data();
      columns.resize(schema_.fields.size());
      return writer->Write(
          arrow::RecordBatch::Make(arrow_schema, batch->num_rows(), std::move(columns)));
    };
    const Status read =
        ReadTable(snapshot_, source_, {schema_.fields.begin(), schema_.fields.end() - 1},
                  schema_.fields.back().id, write);
    if (has_inexact_key) return false;
    LG_TRY(read);
    for (const auto& writer : writers) {
      if (writer == nullptr) continue;
      const std::vector<iceberg::DataFile> files = LG_TRY(writer->Finish());
      pin_.Add(files);
      files_.append_range(files);
    }
    return true;
  }

  Status Swap() {
    if (!has_rescued_) schema_.fields.pop_back();
    const auto pause = gateway_.stager().Pause(table_->id);
    LG_TRY(gateway_.publisher().PublishAll(table_->id, kPublishWaitMs));
    state::Replica copied{state::Replica::Status::kCopied, source_.name, table_->id,
                          snapshot_.position().ToText(), ShapeOf(source_)};
    const auto landed = gateway_.committer().Commit(
        table_->id, {[&](table::Draft& draft) -> Status {
          table::FileChanges changes{.removed = LG_TRY(LiveFiles(draft))};
          if (!changes.removed.empty())
            changes.operation = files_.empty() ? iceberg::kDelete : iceberg::kOverwrite;
          changes.summary.emplace(table::kAuthorKey, AuthorOfSource(context_.settings.name));
          for (const iceberg::DataFile& file : files_) changes.added.push_back({.file = file});
          LG_TRY(table::SetSchema(draft.table(), schema_));
          if (!changes.added.empty() || !changes.removed.empty())
            LG_TRY(AddSnapshot(draft, changes));
          pin_.EndWith(draft);
          copied.own_sequence = draft.table().last_sequence_number;
          draft.Require(context_.Saving(source_.origin, copied));
          return {};
        }});
    if (landed || IsUnknownOutcome(landed)) pin_.Keep();
    LG_TRY(landed);
    // A commit that changes nothing runs none of its steps.
    return context_.env().database.Write(context_.Saving(source_.origin, copied));
  }

 private:
  Status OpenTable() {
    const catalog::TableName name = context_.NameOf(source_.name);
    table_ = LG_TRY(gateway_.Find(name));
    if (table_ == nullptr) {
      int last_id = 0;
      catalog::NewTable wanted{
          .schema = SchemaFor(source_, {}, last_id),
          .properties = {{kReplicaProperty, mark_}, {"lakegate.publish.max-staleness", "1s"}},
          .create_namespace = true};
      wanted.schema.fields.pop_back();
      table_ = LG_TRY(gateway_.tables().Create(name, wanted, nullptr));
    }
    LG_TRY(gateway_.publisher().PublishAll(table_->id, kPublishWaitMs));
    // The files need their field ids before the schema is committed.
    table_ = LG_TRY(gateway_.committer().Commit(
        table_->id, {[&](table::Draft& draft) -> Status {
          iceberg::TableMetadata& table = draft.table();
          const auto owner = table.Property(kReplicaProperty);
          if (owner ? *owner != mark_ : table.current_snapshot() != nullptr)
            return Invalid("{} holds other rows; rename or drop it", ToString(name));
          table.properties[kReplicaProperty] = mark_;
          schema_ = SchemaFor(source_, table.schema(), table.last_column_id);
          return {};
        }}));
    return {};
  }

  const Context& context_;
  ingest::Gateway& gateway_;
  Snapshot& snapshot_;
  const SourceTable& source_;
  const std::string mark_;
  TablePtr table_;
  iceberg::Schema schema_;
  table::WritePin pin_{context_.env()};
  std::vector<iceberg::DataFile> files_;
  std::atomic<bool> has_rescued_ = false;
};

}  // namespace

Status CopyTable(const Context& context, Database& database, Snapshot& snapshot, SourceTable source,
                 Progress& progress) {
  LG_TRY(snapshot.Fit(source));
  // If a key does not fit its column, the table is copied again without a key.
  for (;; source.key.clear()) {
    progress.copied_rows = 0;
    Copier copier(context, snapshot, source);
    if (!LG_TRY(copier.Write(progress))) continue;
    // A snapshot does not hide every change of a table's definition, and may show it as empty.
    std::vector<SourceTable> now = LG_TRY(database.Survey(source.origin));
    if (now.empty()) return Fail(ErrorKind::kConflict, "it was dropped while it was copied");
    // The snapshot may have values in a column that is newer than the survey.
    if (now[0].columns.size() != source.columns.size())
      return Fail(ErrorKind::kConflict, "its columns changed while it was copied");
    now[0].unseen_changes = source.unseen_changes;
    if (const auto why = WhyStale(ShapeOf(source), now[0]))
      return Fail(ErrorKind::kConflict, "{}", *why);
    LG_TRY(copier.Swap());
    progress.rows += progress.copied_rows.exchange(0);
    return {};
  }
}

}  // namespace lakegate::sources::replica
