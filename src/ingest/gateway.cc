#include "ingest/gateway.h"

#include "datafile/table_writer.h"
#include "ingest/row_buffer.h"
#include "ingest/upload.h"
#include "ingest/write_job.h"
#include "keyed/change_format.h"
#include "state/producers.h"
#include "table/followed.h"
#include "table/retypes.h"

namespace lakegate::ingest {
namespace {

using table::TablePtr;

constexpr int64_t kSenderLifetimeMs = 7 * kDayMs + kHourMs;
constexpr int64_t kReceiptsForgottenAtOnce = 10'000;

}  // namespace

Prepared::Prepared() = default;
Prepared::Prepared(Prepared&&) noexcept = default;
Prepared& Prepared::operator=(Prepared&&) noexcept = default;
Prepared::~Prepared() = default;

Gateway::Gateway(table::Committer& committer, catalog::Tables& tables, Publisher& publisher,
                 ThreadPool& cpu, int64_t memory_bytes, std::string spool_directory)
    : committer_(committer),
      env_(committer.env()),
      tables_(tables),
      publisher_(publisher),
      held_rows_(memory_bytes / 4),
      decoding_(memory_bytes / 2),
      writers_(memory_bytes / 4),
      decode_resources_{cpu, decoding_, std::move(spool_directory)},
      stager_(committer) {}

Result<TablePtr> Gateway::Find(const catalog::TableName& name) {
  Result<TablePtr> found = tables_.Load(name);
  return FailedWith(found, ErrorKind::kNoSuchTable) ? nullptr : std::move(found);
}

Result<Prepared> Gateway::Decode(const catalog::TableName& name, const TablePtr& table,
                                 HashingSource& body, const decode::BodyFormat& format,
                                 Source source) {
  Prepared prepared;
  Upload upload(*this, name, body, source);
  Result<Prepared::Part> rows = upload.Run(table, format);
  if (table != nullptr &&
      (FailedWith(rows, ErrorKind::kInvalid) || FailedWith(rows, ErrorKind::kTooLarge) ||
       FailedWith(rows, ErrorKind::kUnprocessable)))
    metrics::NoteRefusedBody(table->id);
  prepared.rows_ = LG_TRY(std::move(rows));
  prepared.tally_ = upload.tally();
  prepared.intake_.rescued_rows = prepared.tally_.rescued_rows;
  prepared.intake_.cut_times = prepared.tally_.cut_times;
  prepared.body_hash_ = LG_TRY(body.Finish());
  prepared.intake_.source = source.name;
  prepared.intake_.producer = source.producer;
  // Flight's batches come without a body.
  prepared.intake_.bytes =
      body.bytes_read() > 0 ? body.bytes_read() : prepared.rows_.submission.size_bytes;
  // The time that a bulk load takes to arrive says nothing about the server.
  if (prepared.rows_.submission.instant_ms != 0)
    prepared.intake_.started = std::chrono::steady_clock::now();

  std::vector<DeadLetter> letters = std::move(upload.dead_letters());
  if (source.locate) std::ranges::for_each(letters, source.locate);
  letters.append_range(source.refused | std::views::as_rvalue);
  if (letters.empty()) return prepared;
  const catalog::TableName letters_name = DeadLetterTableOf(name);
  prepared.letters_ = LG_TRY(WithContext(PrepareLetters(letters_name, letters, source),
                                         "cannot keep dead letters in " + ToString(letters_name)));
  return prepared;
}

Result<Prepared::Part> Gateway::PrepareLetters(const catalog::TableName& name,
                                               std::span<const DeadLetter> letters,
                                               const Source& source) {
  TablePtr table = LG_TRY(Find(name));
  if (table == nullptr) {
    Result<TablePtr> created = tables_.Create(name, NewDeadLetterTable(), nullptr);
    table = LG_TRY(FailedWith(created, ErrorKind::kAlreadyExists) ? tables_.Load(name)
                                                                  : std::move(created));
  }
  const std::string encoded =
      LG_TRY(EncodeDeadLetters(letters, source, env_.clock.NowMs(), env_.random.Uuid()));
  StringSource bytes(encoded);
  HashingSource hashed(bytes, /*hashes=*/false);
  return Upload(*this, name, hashed, {}).Run(table, {.size_bytes = std::ssize(encoded)});
}

bool Gateway::FollowRetypes(std::span<Prepared> prepared) {
  bool any = false;
  for (Prepared& one : prepared) {
    if (!one.table() || keyed::IsKeyed(one.table()->metadata)) continue;
    const Result<TablePtr> now = committer_.Outline(one.table()->id);
    if (!now || keyed::IsKeyed((*now)->metadata) ||
        (*now)->metadata.Property(table::kRetypedProperty) ==
            one.table()->metadata.Property(table::kRetypedProperty))
      continue;
    if (!ConformSlices(one.rows_.submission, (*now)->metadata.schema(), (*now)->epoch, nullptr))
      return false;
    one.rows_.submission.table = *now;
    any = true;
  }
  return any;
}

Result<Prepared> Gateway::Prepare(const catalog::TableName& name, ByteSource& body,
                                  const decode::BodyFormat& format, Source source) {
  HashingSource hashed(body);
  return Decode(name, LG_TRY(Find(name)), hashed, format, std::move(source));
}

Result<Acknowledgement> Gateway::Accept(std::span<Prepared> prepared, Terms terms) {
  const bool counts_in_table = !terms.sender.producer.empty() && terms.sender.scope.empty();
  if (counts_in_table && (prepared.empty() || !prepared[0].table())) {
    return Invalid(
        "the table does not exist and no good row shows its columns, so it cannot count a "
        "producer's requests; fix the rows, or use `lakegate create`");
  }
  std::vector<const Submission*> submissions;
  Delivery total;
  for (const Prepared& one : prepared) {
    if (one.table()) submissions.push_back(&one.rows_.submission);
    if (one.dead_letters() > 0) submissions.push_back(&one.letters_.submission);
    total.body_hash += one.body_hash_;
    total.rows += one.rows();
    total.dead_letters += one.dead_letters();
  }
  if (terms.deliveries.empty()) terms.deliveries.push_back(total);

  Result<Acknowledgement> staged = stager_.Stage(submissions, terms);
  // It ends, since a table is retyped only so often.
  while (FailedWith(staged, ErrorKind::kOverloaded) && !IsUnknownOutcome(staged) &&
         FollowRetypes(prepared))
    staged = stager_.Stage(submissions, terms);
  if (staged ? staged->duplicate : !IsUnknownOutcome(staged)) return staged;
  for (Prepared& one : prepared) {
    for (Prepared::Part* part : {&one.rows_, &one.letters_}) {
      if (part->job) part->job->Keep();
    }
    if (!staged || !one.table()) continue;
    // An idempotency key names one request, not a writer.
    if (terms.sender.label() != terms.sender.producer) one.intake_.producer.clear();
    metrics::NoteRows(one.table()->id, one.intake_, one.rows(), one.dead_letters());
  }
  if (staged) {
    for (const Submission* rows : submissions) {
      if (!terms.hold && !rows->slices.empty())
        publisher_.NoteStaged(*rows->table, rows->instant_ms != 0);
    }
    for (const Prepared& one : prepared) staged->tally.Add(one.tally_);
    staged->rows = total.rows;
    staged->dead_letters = total.dead_letters;
  }
  return staged;
}

Result<std::optional<Acknowledgement>> Gateway::AnswerResend(int64_t table_id, const Sender& sender,
                                                             HashingSource& body) {
  const auto is_resend = [&](state::Sql& sql) { return IsResend(sql, table_id, sender); };
  if (sender.producer.empty() || !LG_TRY(env_.database.Read(is_resend))) return std::nullopt;
  const std::string hash = LG_TRY(body.Finish());
  return env_.database.Read(
      [&](state::Sql& sql) { return AcknowledgeAgain(sql, table_id, sender, hash); });
}

Result<Acknowledgement> Gateway::Ingest(const catalog::TableName& name, ByteSource& body,
                                        const decode::BodyFormat& format, Terms terms,
                                        Source source) {
  // One statement for both, since a small request is little more than its round trips.
  auto [entry, last_sequence] = LG_TRY(env_.database.Peek([&](state::Sql& sql) {
    return FindDestination(sql, catalog::ToStored(name.space), name.name, terms.sender.producer);
  }));
  if (entry && entry->is_view) entry.reset();
  if (!terms.sender.scope.empty())
    last_sequence = LG_TRY(
        env_.database.Peek([&](state::Sql& sql) { return AskLastSequence(sql, 0, terms.sender); }));
  const bool is_resend = LG_TRY(IsResend(terms.sender, last_sequence));
  HashingSource hashed(body, !terms.sender.producer.empty());
  if (is_resend) {
    if (const auto again = LG_TRY(AnswerResend(entry ? entry->id : 0, terms.sender, hashed)))
      return *again;
  }
  TablePtr table = entry ? LG_TRY(committer_.Outline(*entry)) : nullptr;
  Prepared prepared = LG_TRY(Decode(name, table, hashed, format, std::move(source)));
  return Accept({&prepared, 1}, std::move(terms));
}

Result<Json> Gateway::Try(const catalog::TableName& name, ByteSource& body,
                          const decode::BodyFormat& format, const Source& source,
                          decode::Tally& tally) {
  HashingSource hashed(body, /*hashes=*/false);
  Upload upload(*this, name, hashed, source);
  Json report = LG_TRY(upload.Try(LG_TRY(Find(name)), format));
  tally = upload.tally();
  return report;
}

Status Gateway::CheckWritable(const table::TableVersion& table) {
  if (writable_.Find(table.metadata_location)) return {};
  LG_TRY(table::CheckNotFollowed(table.metadata));
  LG_TRY(datafile::CheckTakesRows(table.metadata));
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
