#include "sources/kafka/loader.h"

#include <arrow/api.h>
#include <arrow/util/byte_size.h>
#include "base/text.h"
#include "decode/batch_body.h"
#include "ingest/declared_columns.h"
#include "sources/debezium/events.h"
#include "sources/kafka/change_records.h"
#include "sources/kafka/lines.h"
#include "sources/source.h"
#include "state/entries.h"

namespace lakegate::sources::kafka {
namespace {

constexpr const char* kNdjson = "application/x-ndjson";

template <typename T>
bool IsRefusal(const Result<T>& result) {
  return FailedWith(result, ErrorKind::kInvalid) || FailedWith(result, ErrorKind::kTooLarge) ||
         FailedWith(result, ErrorKind::kUnprocessable);
}

// For trouble that is not the fault of a record, and that someone may yet repair.
template <typename T>
Result<T> ToBeRetried(Result<T> result) {
  if (IsRefusal(result)) result.error().kind = ErrorKind::kUnavailable;
  return result;
}

class OneBatch final : public decode::BatchBody {
 public:
  explicit OneBatch(std::shared_ptr<arrow::RecordBatch> batch) : batch_(std::move(batch)) {}

  std::shared_ptr<arrow::Schema> schema() const override { return batch_->schema(); }
  arrow::Status ReadNext(std::shared_ptr<arrow::RecordBatch>* batch) override {
    *batch = std::exchange(is_read_, true) ? nullptr : batch_;
    return arrow::Status::OK();
  }
  void Rewind() override { is_read_ = false; }
  void StopKeeping() override {}
  void EndEarly() override {}

 private:
  const std::shared_ptr<arrow::RecordBatch> batch_;
  bool is_read_ = false;
};

ingest::DeadLetter LetterOf(const Record& record, std::string reason) {
  ingest::DeadLetter letter{.original = std::string(record.value.value_or("")),
                            .reason = std::move(reason),
                            .position = record.offset,
                            .topic = record.partition->topic,
                            .partition = record.partition->number};
  if (record.key) letter.key = *record.key;
  return letter;
}

std::unexpected<Error> TableIsGone(std::string_view table, std::string_view source) {
  return Invalid(
      "{0} was dropped or renamed, and the records read so far went with it. `lakegate sources "
      "resume {1}` goes on in a new table; to read them again, first run `lakegate sources seek "
      "{1} --to earliest`",
      table, source);
}

}  // namespace

ingest::Source Loader::SourceWith(std::vector<ingest::DeadLetter> refused) const {
  return {.name = "kafka",
          .producer = feed_.config.name,
          .keeps_dead_letters = feed_.config.keeps_dead_letters,
          .refused = std::move(refused)};
}

Result<table::TablePtr> Loader::FindTable() const {
  const SourceConfig& config = feed_.config;
  if (config.routed) return nullptr;
  // Read first: a table is noted only once it exists.
  const auto written = LG_TRY(
      feed_.database().Read([&](state::Sql& sql) { return ListSourceTables(sql, config.name); }));
  Result<table::TablePtr> table = feed_.tables.Load(config.table);
  if (FailedWith(table, ErrorKind::kNoSuchTable)) table = nullptr;
  if (!table) return ToBeRetried(std::move(table));
  // Accept checks again. This keeps the gateway from making the table anew.
  const auto known = written.find(ToString(config.table));
  if (known != written.end() && (!*table || (*table)->metadata.uuid != known->second))
    return TableIsGone(known->first, config.name);
  return table;
}

Status Loader::Sort(const Record& record, Status added,
                    std::vector<ingest::DeadLetter>& refused) const {
  if (!FailedWith(added, ErrorKind::kInvalid) || !feed_.config.keeps_dead_letters) return added;
  refused.push_back(LetterOf(record, Printable(added.error().message)));
  return {};
}

Result<ingest::Prepared> Loader::PrepareLetters(std::vector<ingest::DeadLetter> letters) const {
  StringSource nothing("");
  ingest::Source source = SourceWith(std::move(letters));
  source.keeps_dead_letters = true;
  return feed_.gateway.Prepare(feed_.config.table, nothing,
                               {.content_type = kNdjson, .size_bytes = 0}, std::move(source));
}

Result<Load> Loader::PrepareLines(std::span<const Record> records, table::TablePtr table) const {
  const SourceConfig& config = feed_.config;
  Load load;
  Lines lines(feed_, table.get());
  std::vector<ingest::DeadLetter> refused;
  const int64_t max_bytes = feed_.memory.sizes().body_bytes();
  const std::shared_ptr<arrow::RecordBatch> batch = lines.AddAsBatch(records, max_bytes);
  if (batch) load.records = batch->num_rows();
  for (; !batch && load.records < records.size() && std::ssize(lines.body()) < max_bytes;
       ++load.records)
    LG_TRY(Sort(records[load.records], lines.Add(records[load.records]), refused));
  if (!batch && lines.body().empty() && refused.empty()) return load;
  for (const std::vector<iceberg::Field>& fields : lines.Declared())
    table =
        LG_TRY(ingest::DeclareColumns(feed_.tables, feed_.committer, config.table, table, fields));

  const decode::BodyFormat format{
      .content_type = kNdjson,
      .options = config.options,
      .size_bytes = batch ? arrow::util::TotalBufferSize(*batch) : std::ssize(lines.body()),
      .one_row_per_line = true,
      .takes_table_options = !config.registry && !config.metadata.contains("key"),
      .batches = batch ? std::make_shared<OneBatch>(batch) : nullptr};
  ingest::Source source = SourceWith(std::move(refused));
  source.locate = [&](ingest::DeadLetter& letter) {
    auto reading = std::move(letter.reading);
    letter = LetterOf(lines.RecordOf(letter.position), std::move(letter.reason));
    if (!config.registry && letter.original.starts_with('{')) letter.reading = std::move(reading);
  };
  StringSource body(lines.body());
  load.prepared.push_back(
      LG_TRY(feed_.gateway.Prepare(config.table, body, format, std::move(source))));
  return load;
}

Result<Load> Loader::PrepareEvents(std::span<const Record> records) const {
  const SourceConfig& config = feed_.config;
  debezium::Events events(
      feed_.gateway, {config.table.space, config.routed ? "" : config.table.name},
      LG_TRY(debezium::Options::Parse(config.options)), ErrorKind::kUnavailable);
  std::vector<ingest::DeadLetter> refused;
  ChangeRecords changes(feed_);
  const auto add = [&](const debezium::Message& message) { return events.Add(message); };
  for (const Record& record : records)
    LG_TRY(Sort(record, changes.Read(record).and_then(add), refused));
  Load load{records.size(), LG_TRY(events.Prepare())};
  if (!refused.empty()) load.prepared.push_back(LG_TRY(PrepareLetters(std::move(refused))));
  return load;
}

Result<Load> Loader::PrepareRefusal(const Record& record, const std::string& reason) const {
  // A table that takes no body at all is at fault itself.
  LG_TRY(ToBeRetried(PrepareLetters({})));
  if (!feed_.config.keeps_dead_letters) {
    constexpr std::string_view kPlace = "line 1: ";
    return Invalid(
        "topic {0}, partition {1}, offset {2}: {3}. Change the table and resume, or skip the "
        "record first with `lakegate sources seek {4} --topic {0} --partition {1} --to {5}`",
        record.partition->topic, record.partition->number, record.offset,
        reason.substr(reason.starts_with(kPlace) ? kPlace.size() : 0), feed_.config.name,
        record.offset + 1);
  }
  Load load{1};
  load.prepared.push_back(LG_TRY(ToBeRetried(PrepareLetters({LetterOf(record, reason)}))));
  return load;
}

Result<Load> Loader::Prepare(std::span<const Record> records) {
  if (records.empty()) return Load();
  while (true) {
    const table::TablePtr table = LG_TRY(FindTable());
    const auto part = records.first(std::min(records.size(), max_records_));
    Result<Load> load =
        feed_.config.format == Format::kDebezium ? PrepareEvents(part) : PrepareLines(part, table);
    // Each table's rows hold memory until all are accepted, so fewer records may fit.
    const bool may_shrink = IsRefusal(load) || FailedWith(load, ErrorKind::kOverloaded);
    if (load && max_records_ <= SIZE_MAX / 2) max_records_ *= 2;
    if (may_shrink) max_records_ = std::max<size_t>(1, part.size() / 2);
    if (!IsRefusal(load)) return load;
    if (part.size() == 1) return PrepareRefusal(part[0], Printable(load.error().message));
  }
}

Status Loader::Accept(Load& load, const state::Step& also) {
  const std::string& source = feed_.config.name;
  Status bound;
  ingest::Terms terms{.sender = {.author = AuthorOfSource(source)}};
  terms.also = [&](state::Sql& sql) -> Status {
    bound = {};
    LG_TRY(also(sql));
    for (const ingest::Prepared& prepared : load.prepared) {
      if (prepared.rows() == 0) continue;
      const state::Entry entry = LG_TRY(GetEntry(sql, prepared.table()->id));
      const std::string name =
          ToString(catalog::TableName{catalog::FromStored(entry.space), entry.name});
      if (!LG_TRY(BindSourceTable(sql, source, name, prepared.table()->metadata.uuid)))
        return bound = TableIsGone(name, source);
    }
    return {};
  };
  const auto accepted = feed_.gateway.Accept(load.prepared, std::move(terms));
  LG_TRY(bound);
  const ingest::Acknowledgement counts = LG_TRY(ToBeRetried(accepted));
  feed_.rows += counts.rows;
  feed_.dead_letters += counts.dead_letters;
  return {};
}

}  // namespace lakegate::sources::kafka
