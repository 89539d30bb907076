#include "ingest/publish.h"

#include "base/log.h"
#include "commit/snapshot_builder.h"
#include "datafile/file_layout.h"
#include "datafile/project.h"
#include "ingest/staged_object.h"
#include "ingest/write_job.h"
#include "state/files.h"
#include "state/staging.h"

namespace lakegate::ingest {
namespace {

// In memory. It bounds a run's time, and fills a file of the default target size.
constexpr int64_t kMaxRunBytes = 2 * kGiB;
// Objects are fetched this many bytes of rows at a time, in parallel.
constexpr int64_t kFetchBytes = 8 * kMiB;
constexpr size_t kMaxFetchObjects = 32;

bool IsAboutTheRows(const Error& error) {
  return error.kind == ErrorKind::kInvalid || error.kind == ErrorKind::kUnprocessable ||
         error.kind == ErrorKind::kTooLarge;
}

bool IsAboutTheObject(const Error& error) {
  return error.kind == ErrorKind::kCorrupt || error.kind == ErrorKind::kNotFound ||
         error.kind == ErrorKind::kForbidden;
}

Status SetAside(commit::Environment& env, const commit::TableVersion& table,
                std::span<const state::Ticket> tickets, const Error& error) {
  LogError("{} staged batches of {} are set aside until `lakegate replay`: {}", tickets.size(),
           table.metadata.location, error.message);
  return env.database.Write([&](state::Sql& sql) -> Status {
    for (const state::Ticket& ticket : tickets)
      LG_TRY(SetTicketAside(sql, table.id, ticket.number, error.message));
    return {};
  });
}

class Run {
 public:
  Run(commit::Committer& committer, ThreadPool& cpu, int64_t memory_bytes, commit::TablePtr table)
      : committer_(committer),
        env_(committer.env()),
        table_(std::move(table)),
        job_(env_, cpu, memory_bytes) {}

  Status Publish(std::span<const state::Ticket> tickets) {
    for (auto rest = tickets; !rest.empty();) {
      const std::vector<Result<std::string>> objects = Fetch(rest);
      for (const auto& [ticket, object] : std::views::zip(rest, objects)) {
        const Status added =
            object.and_then([&](const std::string& bytes) { return Add(ticket, bytes); });
        if (added) continue;
        return IsAboutTheObject(added.error())
                   ? SetAside(env_, *table_, {&ticket, 1}, added.error())
                   : added;
      }
      rest = rest.subspan(objects.size());
    }
    LG_TRY(FinishWriter());
    LG_TRY(Commit(tickets));
    DeleteObjects(tickets);
    return {};
  }

 private:
  // Some of the first tickets' objects.
  std::vector<Result<std::string>> Fetch(std::span<const state::Ticket> tickets) {
    size_t count = 1;
    for (int64_t bytes = tickets[0].size_bytes;
         count < std::min(tickets.size(), kMaxFetchObjects) && bytes < kFetchBytes; ++count) {
      bytes += tickets[count].size_bytes;
    }
    std::vector<Result<std::string>> objects(count, Fail(ErrorKind::kInternal, "it was not read"));
    std::ignore = env_.io.ForEach(count, [&](size_t i) {
      objects[i] = env_.store.Get(tickets[i].uri, INT64_MAX);
      return Status();
    });
    return objects;
  }

  Status Add(const state::Ticket& ticket, std::string_view object) {
    for (const Slice& slice : LG_TRY(ReadSlices(object, ticket.slices))) {
      if (slice.spec_id == Slice::kRows) {
        LG_TRY(AddRows(slice));
        continue;
      }
      if (table_->metadata.FindSpec(slice.spec_id) == nullptr)
        return Invalid("spec {} has been removed", slice.spec_id);
      for (iceberg::DataFile& file : LG_TRY(DecodeFiles(slice)))
        changes_.added.push_back({.file = std::move(file)});
    }
    return {};
  }

  Status AddRows(const Slice& slice) {
    if (!writer_) {
      projection_ = LG_TRY(datafile::Projection::To(table_->metadata.schema()));
      writer_ = LG_TRY(job_.OpenWriter(*table_));
    }
    for (const auto& batch : LG_TRY(DecodeRows(slice)))
      LG_TRY(writer_->Write(LG_TRY(projection_->Apply(*batch))));
    return {};
  }

  Status FinishWriter() {
    if (!writer_) return {};
    for (iceberg::DataFile& file : LG_TRY(job_.Finish(*writer_)))
      changes_.added.push_back({.file = std::move(file)});
    return {};
  }

  Status Commit(std::span<const state::Ticket> tickets) {
    const auto retire = [&](state::Sql& sql) -> Status {
      LG_TRY(RetireTickets(sql, table_->id, tickets));
      for (const state::Ticket& ticket : tickets) {
        if (ticket.instant_ms != 0) LG_TRY(EndWriteJob(sql, table_->id, ticket.instant_ms));
      }
      return job_.instant_ms() == 0 ? Status() : EndWriteJob(sql, table_->id, job_.instant_ms());
    };
    const auto committed =
        committer_.Commit(table_->id, {[&](commit::Draft& draft) -> Status {
                            draft.Require(retire);
                            return AddSnapshot(draft, changes_).transform([](const auto&) {});
                          }});
    if (committed || committed.error().kind == ErrorKind::kUnknownOutcome) job_.Keep();
    return committed.transform([](const auto&) {});
  }

  // Nothing else reads them, so they need no grace. Those that a crash leaves are orphans.
  void DeleteObjects(std::span<const state::Ticket> tickets) {
    std::vector<std::string> uris;
    uris.reserve(tickets.size());
    for (const state::Ticket& ticket : tickets) uris.push_back(ticket.uri);
    env_.io.Post([&store = env_.store, uris = std::move(uris)] {
      for (const std::string& uri : uris) std::ignore = store.Delete(uri);
    });
  }

  commit::Committer& committer_;
  commit::Environment& env_;
  const commit::TablePtr table_;
  WriteJob job_;
  std::optional<datafile::Projection> projection_;
  std::unique_ptr<datafile::TableWriter> writer_;
  commit::FileChanges changes_;
};

}  // namespace

Status PublishOldest(commit::Committer& committer, ThreadPool& cpu, int64_t memory_bytes,
                     int64_t table_id) {
  std::vector<state::Ticket> tickets = LG_TRY(committer.env().database.Read(
      [&](state::Sql& sql) { return ListTickets(sql, table_id, false, kMaxTicketsPerRun); }));
  if (tickets.empty()) return {};
  size_t count = 0;
  for (int64_t bytes = 0; count < tickets.size() && bytes < kMaxRunBytes; ++count)
    bytes += tickets[count].size_bytes;
  // Read after the tickets, so that it has every column that their rows have.
  const commit::TablePtr table = LG_TRY(committer.Head(table_id));
  const auto layout =
      datafile::FileLayout::For(table->metadata.schema(), table->metadata.properties);
  if (!layout) return SetAside(committer.env(), *table, tickets, layout.error());
  // A row that the writer or the manifest refuses does not name its ticket, so halving finds it.
  for (;; count /= 2) {
    const auto run = std::span(tickets).first(count);
    Status published = Run(committer, cpu, memory_bytes, table).Publish(run);
    if (published || !IsAboutTheRows(published.error())) return published;
    if (count == 1) return SetAside(committer.env(), *table, run, published.error());
  }
}

}  // namespace lakegate::ingest
