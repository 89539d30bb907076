#include "server/dead_letter_retry.h"

#include <arrow/api.h>

#include "base/text.h"
#include "decode/allowance.h"
#include "ingest/gateway.h"
#include "server/lake.h"
#include "table/merge_rules.h"

namespace lakegate::server {
namespace {

// These two bound one call. The letters of one body are always sent together.
constexpr size_t kMaxBodiesRetried = 200;
constexpr int64_t kMaxLettersRetried = 10'000;
constexpr size_t kMaxBodyNameBytes = 64;
constexpr std::string_view kIsRow = R"(reading LIKE '{"body":%,%')";

using VisitLetter =
    std::function<Status(int64_t received_us, const arrow::RecordBatch&, int64_t row)>;

// The first column must be received_at.
Status ScanLetters(Reads& reads, const catalog::TableName& name, std::string columns,
                   std::string where, const VisitLetter& visit) {
  scan::Query query;
  query.columns = std::move(columns);
  query.where = std::move(where);
  const OpenRead read = LG_TRY(reads.Scan(name, query, std::nullopt));
  for (scan::Chunk chunk; !chunk.is_last;) {
    chunk = LG_TRY(read.rows->Next());
    for (int64_t row = 0; chunk.batch && row < chunk.batch->num_rows(); ++row)
      LG_TRY(visit(chunk.batch->column_data(0)->GetValues<int64_t>(1)[row], *chunk.batch, row));
  }
  return {};
}

std::string TimeLiteral(int64_t time_us) {
  return fmt::format("'{}'", iceberg::ToString(time_us, {iceberg::TypeId::kTimestampTz}));
}

Status CheckLetterColumns(const iceberg::Schema& schema) {
  using enum iceberg::TypeId;
  for (const auto& [name, type] : {std::pair("received_at", kTimestampTz),
                                   {"position", kLong},
                                   {"original", kBinary},
                                   {"reading", kString}}) {
    const iceberg::Field* field = schema.FindField(std::string_view(name));
    if (field == nullptr || field->type.id != type)
      return Invalid("its dead letters lack the column '{}', which says how to send them again",
                     name);
  }
  return {};
}

Status CheckOrderIsSafe(const table::TablePtr& table) {
  if (table == nullptr || table->metadata.schema().identifier_field_ids.empty() ||
      table->metadata.Property(table::kSequenceFieldProperty))
    return {};
  return Invalid(
      "the table has a key and no sequence field, so a letter would replace a newer row; give "
      "force to do that");
}

// The start of a letter's `reading`, which names its body.
std::string BodyOf(const arrow::RecordBatch& batch, int64_t row) {
  const std::string_view reading = arrow::StringArray(batch.column_data(1)).GetView(row);
  return std::string(reading.substr(0, reading.find(',')));
}

std::string FilterFor(std::span<const std::string> bodies) {
  std::vector<std::string> tests;
  for (const std::string& body : bodies) tests.push_back(fmt::format("reading LIKE '{},%'", body));
  return Join(tests, " OR ");
}

struct LetterBody {
  std::string reading;
  std::multimap<int64_t, std::string> rows;  // By position.
};

Result<ingest::Acknowledgement> Resend(Lake& lake, const RetryRequest& request,
                                       const LetterBody& letters, const std::string& key) {
  const Json reading = LG_TRY(ParseJson(letters.reading));
  std::string body = LG_TRY(Get<std::string>(reading, "csv-header"));
  decode::BodyFormat format{.content_type = body.empty() ? "application/x-ndjson" : "text/csv",
                            .options = request.options,
                            .takes_table_options = true};
  format.options.insert_range(LG_TRY(Get<StringMap>(reading, "options")));
  format.options.insert({{"encoding", "utf-8"}, {"skip-lines", "0"}});
  format.one_row_per_line = body.empty();
  for (std::string row : std::views::values(letters.rows)) {
    // A row must fit on one line. JSON allows a tab exactly where it allows a line break, so the
    // row stays as valid or invalid as it was.
    if (format.one_row_per_line)
      std::ranges::replace_if(row, [](char c) { return c == '\n' || c == '\r'; }, '\t');
    body.append(body.empty() ? "" : "\n").append(row);
  }
  format.size_bytes = std::ssize(body);
  ingest::Sender sender = LG_TRY(ingest::Sender::Parse("", "", key));
  sender.author = request.author;
  StringSource source(body);
  return lake.gateway().Ingest(request.table, source, format, {sender},
                               {.name = "retry", .keeps_dead_letters = true});
}

}  // namespace

Result<Json> RetryDeadLetters(Reads& reads, Maintenance& maintenance, const RetryRequest& request) {
  Lake& lake = reads.lake();
  const catalog::TableName name = ingest::DeadLetterTableOf(request.table);
  const table::TablePtr letters = LG_TRY(lake.tables().Load(name));
  LG_TRY(CheckLetterColumns(letters->metadata.schema()));
  if (!request.force) LG_TRY(CheckOrderIsSafe(LG_TRY(lake.gateway().Find(request.table))));

  std::map<std::pair<int64_t, std::string>, int64_t> oldest;
  int64_t waiting = 0;
  LG_TRY(ScanLetters(
      reads, name, "received_at,reading",
      fmt::format("{} AND received_at < {}", kIsRow, TimeLiteral(request.before_ms * 1000)),
      [&](int64_t received_us, const arrow::RecordBatch& batch, int64_t row) {
        const std::string body = BodyOf(batch, row);
        // Whoever may write the table of letters could have put any text there.
        if (body.find_first_of("'%_\\") != std::string::npos || body.size() > kMaxBodyNameBytes)
          return Status();
        ++waiting;
        ++oldest[{received_us, body}];
        if (oldest.size() > kMaxBodiesRetried) oldest.erase(std::prev(oldest.end()));
        return Status();
      }));
  std::vector<std::string> chosen;
  int64_t taken = 0;
  for (const auto& [body, count] : oldest) {
    if (request.dry_run || taken >= kMaxLettersRetried) break;
    chosen.push_back(body.second);
    taken += count;
  }

  ingest::Acknowledgement total;
  if (taken > 0) {
    std::map<std::string, LetterBody> bodies;
    decode::Allowance memory(lake.gateway().decode_resources().memory);
    int64_t held_bytes = 0;
    LG_TRY(ScanLetters(
        reads, name, "received_at,reading,position,original", FilterFor(chosen),
        [&](int64_t, const arrow::RecordBatch& batch, int64_t row) {
          const std::string_view original = arrow::BinaryArray(batch.column_data(3)).GetView(row);
          LetterBody& body = bodies[BodyOf(batch, row)];
          body.rows.emplace(batch.column_data(2)->GetValues<int64_t>(1)[row], original);
          if (body.reading.empty())
            body.reading = arrow::StringArray(batch.column_data(1)).GetView(row);
          return memory.Ensure(held_bytes += std::ssize(original));
        }));
    // A body that is refused stays, and holds up none of the others.
    Status refusal;
    std::vector<std::string> landed;
    for (const std::string& body : chosen) {
      const auto accepted = Resend(lake, request, bodies[body], "letters-" + ToHex(body));
      if (!accepted) {
        refusal = WithContext(Status(std::unexpected(accepted.error())),
                              fmt::format("the letters with {}", FilterFor({&body, 1})));
        continue;
      }
      landed.push_back(body);
      total.rows += accepted->rows;
      total.dead_letters += accepted->dead_letters;
    }
    if (!landed.empty())
      LG_TRY(maintenance.DeleteRows(name, FilterFor(landed), request.author, /*dry_run=*/false));
    LG_TRY(refusal);
  }
  return Json{{"rows", total.rows},
              {"dead-letters", total.dead_letters},
              {"left", waiting - taken},
              {"before-ms", request.before_ms}};
}

}  // namespace lakegate::server
