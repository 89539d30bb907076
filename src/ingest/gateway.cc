#include "ingest/gateway.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/text.h"
#include "datafile/file_layout.h"
#include "ingest/new_columns.h"
#include "ingest/row_buffer.h"
#include "state/producers.h"

namespace lakegate::ingest {
namespace {

using commit::TablePtr;

// A request with more rows than this streams straight into Parquet.
constexpr int64_t kMaxStagedBytes = 8 * kMiB;
constexpr int64_t kBulkWriters = 4;
constexpr int64_t kAdmissionWaitMs = 2 * kSecondMs;
constexpr int kMaxSchemaAttempts = 10;
constexpr int64_t kSenderLifetimeMs = 7 * kDayMs + kHourMs;
constexpr int64_t kReceiptsForgottenAtOnce = 10'000;

class HashingSource final : public ByteSource {
 public:
  explicit HashingSource(ByteSource& source) : source_(source) { XXH3_128bits_reset(&state_); }

  Result<size_t> Read(std::span<char> buffer) override {
    if (ended_) return 0;
    const size_t count = LG_TRY(source_.Read(buffer));
    XXH3_128bits_update(&state_, buffer.data(), count);
    ended_ = count == 0;
    return count;
  }

  // Reads what is left, which also shows a body that was cut after its last row.
  Result<std::string> Finish() {
    for (std::string buffer; !ended_;) {
      buffer.resize(64 * kKiB);
      LG_TRY(Read(buffer));
    }
    const XXH128_hash_t hash = XXH3_128bits_digest(&state_);
    return std::format("{:016x}{:016x}", hash.high64, hash.low64);
  }

 private:
  XXH3_state_t state_{};
  ByteSource& source_;
  bool ended_ = false;
};

// The rows are not accepted yet, whatever became of the table or its columns.
template <typename T>
Result<T> BeforeStaging(Result<T> result) {
  if (FailedWith(result, ErrorKind::kUnknownOutcome)) result.error().kind = ErrorKind::kUnavailable;
  return result;
}

}  // namespace

// Decodes one request into a submission.
class Gateway::Upload {
 public:
  Upload(Gateway& gateway, const catalog::TableName& name, HashingSource& body, BodyReader& reader,
         int64_t max_bytes)
      : gateway_(gateway),
        name_(name),
        body_(body),
        reader_(reader),
        max_bytes_(max_bytes),
        job_(gateway.env_, gateway.decode_resources_.cpu,
             gateway.writers_.limit_bytes() / kBulkWriters) {}

  // `table` is null if it is missing.
  Result<Acknowledgement> Run(TablePtr table, const Sender& sender) {
    bool done = false;
    if (table != nullptr) {
      LG_TRY(Use(std::move(table)));
      RowBuffer known = Buffer(submission_.table);
      done = LG_TRY(reader_.ReadKnown(submission_.table->metadata.schema(), known.Sink()));
      LG_TRY(known.Finish(submission_));
    }
    for (int attempt = 0; !done; ++attempt) {
      if (attempt == kMaxSchemaAttempts)
        return Fail(ErrorKind::kOverloaded, "the table's schema keeps changing");
      if (attempt > 0) LG_TRY(Reload());
      done = LG_TRY(BeforeStaging(ReadWithNewColumns()));
    }
    submission_.sender = sender;
    submission_.body_hash = LG_TRY(body_.Finish());
    if (submission_.rows == 0 && sender.producer.empty())
      return Acknowledgement{.table_id = submission_.table->id};
    Result<Acknowledgement> staged = gateway_.stager_.Stage(submission_);
    if (staged ? !staged->duplicate : staged.error().kind == ErrorKind::kUnknownOutcome)
      job_.Keep();
    return staged;
  }

 private:
  RowBuffer Buffer(TablePtr table) {
    return {job_, gateway_.writers_, std::move(table), max_bytes_};
  }

  Status Use(TablePtr table) {
    if (!table->metadata.schema().identifier_field_ids.empty()) {
      return Invalid(
          "{} has identifier fields, and the gateway cannot upsert: write it with an engine",
          ToString(name_));
    }
    LG_TRY(gateway_.CheckWritable(*table));
    if (submission_.table == nullptr) submission_.epoch = table->epoch;
    submission_.table = std::move(table);
    return {};
  }

  Status Reload() {
    return Use(LG_TRY(submission_.table ? gateway_.committer_.Head(submission_.table->id)
                                        : gateway_.tables_.Load(name_)));
  }

  Status CheckMayAdd(const iceberg::Schema& wanted) const {
    const TablePtr& table = submission_.table;
    if (table == nullptr && wanted.fields.empty()) {
      const std::vector<std::string> untyped = reader_.UntypedColumns();
      return Invalid(
          "cannot create {}: {}; send rows with values, or use `lakegate create`", ToString(name_),
          untyped.empty() ? "the body has no rows with columns"
                          : "no value shows the type of " + Excerpt(Join(untyped, ", "), 300));
    }
    if (table == nullptr || !table->settings.strict_schema) return {};
    std::vector<std::string> added;
    VisitFields(wanted.fields, [&](const iceberg::Field& field) {
      if (field.id > table->metadata.last_column_id) added.push_back(wanted.PathOf(field.id));
    });
    if (added.empty()) return {};
    return Invalid(
        "{} has no column '{}', and its lakegate.schema.evolution is strict; add the column with "
        "`lakegate set`",
        ToString(name_), Excerpt(added[0]));
  }

  // False if someone else changed the table in a way that calls for inferring again.
  Result<bool> ReadWithNewColumns() {
    const TablePtr base = submission_.table;
    const iceberg::Schema wanted =
        LG_TRY(base ? reader_.Infer(base->metadata.schema(), base->metadata.last_column_id)
                    : reader_.Infer({}, 0));
    LG_TRY(CheckMayAdd(wanted));
    // A request that will be refused must not change the table, so all of it is decoded first.
    RowBuffer trial = Buffer(nullptr);
    LG_TRY(reader_.ReadRest(wanted, trial.Sink()));
    LG_TRY(body_.Finish());

    Result<TablePtr> changed =
        base
            ? AddColumns(gateway_.committer_, *base, wanted)
            : gateway_.tables_.Create(name_, {.schema = wanted, .create_namespace = true}, nullptr);
    if (FailedWith(changed, ErrorKind::kConflict)) return false;
    if (FailedWith(changed, ErrorKind::kAlreadyExists) && gateway_.tables_.Load(name_))
      return false;
    LG_TRY(Use(LG_TRY(std::move(changed))));

    const iceberg::Schema& schema = submission_.table->metadata.schema();
    if (!trial.dropped_rows() && HasSameColumns(schema, wanted)) {
      LG_TRY(trial.Finish(submission_));
      return true;
    }
    RowBuffer rest = Buffer(submission_.table);
    LG_TRY(reader_.ReadRest(schema, rest.Sink()));
    LG_TRY(rest.Finish(submission_));
    return true;
  }

  Gateway& gateway_;
  const catalog::TableName& name_;
  HashingSource& body_;
  BodyReader& reader_;
  const int64_t max_bytes_;
  WriteJob job_;
  Submission submission_;
};

Gateway::Gateway(commit::Committer& committer, catalog::Tables& tables, Publisher& publisher,
                 ThreadPool& cpu, int64_t memory_bytes, std::string spool_directory)
    : committer_(committer),
      env_(committer.env()),
      tables_(tables),
      publisher_(publisher),
      held_rows_(memory_bytes / 4),
      decoding_(memory_bytes / 2),
      writers_(memory_bytes / 4),
      decode_resources_{cpu, decoding_, std::move(spool_directory)},
      stager_(env_) {}

Result<Acknowledgement> Gateway::Ingest(const catalog::TableName& name, ByteSource& body,
                                        const BodyFormat& format, const Sender& sender) {
  const Result<TablePtr> found = tables_.Load(name);
  if (!found && found.error().kind != ErrorKind::kNoSuchTable)
    return std::unexpected(found.error());
  const TablePtr table = found.value_or(nullptr);
  const int64_t table_id = table ? table->id : 0;
  HashingSource hashed(body);
  // Staging checks this again. Here it spares the decoding, and the table a resend's columns.
  if (!sender.producer.empty() && LG_TRY(env_.database.Read([&](state::Sql& sql) {
        return IsResend(sql, table_id, sender);
      }))) {
    const std::string hash = LG_TRY(hashed.Finish());
    return env_.database.Read(
        [&](state::Sql& sql) { return AcknowledgeAgain(sql, table_id, sender, hash); });
  }
  LG_TRY(publisher_.CheckRoom(table_id));

  // Rows seldom take more than a few times their body. Those that do are staged all the same, since
  // a small request must not become a file of its own.
  const int64_t max_bytes = std::min(kMaxStagedBytes, held_rows_.limit_bytes() / 4);
  const int64_t expected_bytes =
      16 * kKiB + 2 * std::min(format.size_bytes.value_or(max_bytes), max_bytes / 2);
  const auto memory = LG_TRY(held_rows_.Reserve(expected_bytes, kAdmissionWaitMs));
  const auto reader = LG_TRY(BodyReader::Open(hashed, format, decode_resources_));
  return Upload(*this, name, hashed, *reader, max_bytes).Run(table, sender);
}

Status Gateway::CheckWritable(const commit::TableVersion& table) {
  if (writable_.Find(table.metadata_location)) return {};
  LG_TRY(datafile::FileLayout::For(table.metadata.schema(), table.metadata.properties));
  LG_TRY(env_.store.CheckAllowed(
      table.metadata.Property("write.data.path").value_or(table.metadata.location)));
  writable_.Insert(table.metadata_location, std::make_shared<bool>(true), 0);
  return {};
}

Result<bool> Gateway::ForgetIdleSenders() {
  const int64_t cutoff_ms = env_.clock.NowMs() - kSenderLifetimeMs;
  const int64_t forgotten = LG_TRY(env_.database.Write(
      [&](state::Sql& sql) { return ForgetReceipts(sql, cutoff_ms, kReceiptsForgottenAtOnce); }));
  return forgotten == kReceiptsForgottenAtOnce;
}

}  // namespace lakegate::ingest
