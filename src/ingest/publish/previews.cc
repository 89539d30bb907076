#include "ingest/publish/previews.h"

#include <arrow/util/byte_size.h>
#include "datafile/batches.h"
#include "ingest/stage/staged_object.h"
#include "ingest/transaction/spares.h"
#include "keyed/indexes.h"
#include "keyed/preview.h"

namespace lakegate::ingest {
namespace {

constexpr int64_t kMaxPreviewedTickets = 10'000;
constexpr int64_t kJoinedBatchBytes = 256 * kKiB;
// A publication may delete the objects that a preview is about to read.
constexpr int kPreviewTries = 3;

int64_t BytesOf(const arrow::RecordBatchVector& batches) {
  int64_t bytes = 0;
  for (const auto& batch : batches) bytes += arrow::util::ReferencedBufferSize(*batch).ValueOr(0);
  return bytes;
}

// A reader pays for each batch, and requests are often small.
Status JoinSmall(arrow::RecordBatchVector& batches, size_t from) {
  arrow::RecordBatchVector joined(batches.begin(), batches.begin() + static_cast<ptrdiff_t>(from));
  while (from < batches.size()) {
    arrow::RecordBatchVector run = {batches[from++]};
    for (int64_t bytes = BytesOf(run);
         from < batches.size() && bytes < kJoinedBatchBytes &&
         batches[from]->schema()->Equals(*run[0]->schema(), /*check_metadata=*/true);
         ++from)
      bytes += BytesOf({run.emplace_back(batches[from])});
    joined.push_back(run.size() == 1 ? run[0] : LG_TRY(datafile::ConcatenateRows(run)));
  }
  batches = std::move(joined);
  return {};
}

}  // namespace

struct Previews::Cached {
  std::vector<int64_t> tickets;
  std::shared_ptr<const scan::StagedRows> sent;  // The tickets' rows as they are.
  // On a keyed table, what they do to this version.
  std::string metadata_location;
  std::shared_ptr<const scan::StagedRows> merged;
};

std::optional<Preview> Previews::Of(int64_t table_id) {
  // An error is dropped, since the caller then publishes, which reports any lasting trouble.
  for (int tries = 0; tries < kPreviewTries; ++tries) {
    if (Result<std::optional<Preview>> preview = Try(table_id)) return *std::move(preview);
  }
  return std::nullopt;
}

Status Previews::Load(int64_t table_id, std::span<const state::Ticket> tickets,
                      scan::StagedRows& rows) const {
  table::Environment& env = resources_.committer.env();
  std::vector<Batches> decoded(tickets.size());
  LG_TRY(env.io.ForEach(tickets.size(), [&](size_t i) -> Status {
    for (const Slice& slice :
         LG_TRY(ReadSlices(LG_TRY(ReadStaged(env, table_id, tickets[i])), tickets[i].slices)))
      decoded[i].append_range(LG_TRY(DecodeRows(slice)));
    return {};
  }));
  const size_t last = std::max(rows.added.size(), 1UZ) - 1;
  for (const auto& batch : std::views::join(decoded))
    rows.added_rows += rows.added.emplace_back(batch)->num_rows();
  return JoinSmall(rows.added, last);
}

Result<std::optional<Preview>> Previews::Try(int64_t table_id) {
  using enum state::Ticket::Kind;
  table::Environment& env = resources_.committer.env();
  const std::string key = std::to_string(table_id);
  state::Entry entry;
  std::vector<state::Ticket> tickets;
  const auto look = [&](int64_t limit) {
    return env.database.Read([&](state::Sql& sql) -> Result<bool> {
      entry = LG_TRY(GetEntry(sql, table_id));
      tickets = LG_TRY(ListTickets(sql, table_id, false, limit, kRows));
      const state::Backlog backlog =
          tickets.empty() ? state::Backlog() : LG_TRY(BacklogOf(sql, table_id));
      return LG_TRY(ListTickets(sql, table_id, true, 1)).empty() && !backlog.has_files &&
             backlog.size_bytes <= max_backlog_bytes_ && backlog.tickets <= kMaxPreviewedTickets;
    });
  };
  if (!LG_TRY(look(1))) return std::nullopt;
  if (tickets.empty()) {
    cache_.Erase(key);
    return Preview{LG_TRY(resources_.committer.Load(entry))};
  }

  const std::lock_guard turn(turns_[static_cast<uint64_t>(table_id) % turns_.size()]);
  // A publication holds the index until it has landed, so the next look comes after it.
  const auto index = keyed::IsKeyed(LG_TRY(resources_.committer.Outline(entry))->metadata)
                         ? LG_TRY(resources_.indexes.Take(table_id))
                         : nullptr;
  if (!LG_TRY(look(kMaxPreviewedTickets))) return std::nullopt;
  const table::TablePtr table = LG_TRY(resources_.committer.Load(entry));
  if (tickets.empty()) return Preview{table};
  if (keyed::IsKeyed(table->metadata) != (index != nullptr)) return std::nullopt;

  Cached now{{std::from_range, std::views::transform(tickets, &state::Ticket::number)}};
  const auto old = cache_.Find(key);
  const bool extends =
      old != nullptr && std::ranges::mismatch(old->tickets, now.tickets).in1 == old->tickets.end();
  if (extends && old->tickets.size() == tickets.size() &&
      (index == nullptr || old->metadata_location == table->metadata_location))
    return Preview{table, index != nullptr ? old->merged : old->sent};

  scan::StagedRows sent = extends ? *old->sent : scan::StagedRows();
  LG_TRY(Load(table_id, std::span(tickets).subspan(extends ? old->tickets.size() : 0), sent));
  now.sent = std::make_shared<scan::StagedRows>(std::move(sent));
  if (index != nullptr) {
    table::Draft draft(env, table);
    auto merged = LG_TRY(
        keyed::Preview(draft, *index, resources_.cpu, resources_.memory_bytes, now.sent->added));
    if (!merged) return std::nullopt;
    now.metadata_location = table->metadata_location;
    now.merged = std::make_shared<scan::StagedRows>(*std::move(merged));
  }
  Preview preview{table, index != nullptr ? now.merged : now.sent};
  const int64_t bytes =
      BytesOf(now.sent->added) + (index != nullptr ? BytesOf(now.merged->added) : 0);
  cache_.Erase(key);
  cache_.Insert(key, std::make_shared<Cached>(std::move(now)), bytes);
  return preview;
}

}  // namespace lakegate::ingest
