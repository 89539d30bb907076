#include "ingest/publish/publication.h"

#include <arrow/api.h>

#include "datafile/arrow_schema.h"
#include "datafile/project.h"
#include "ingest/gateway.h"
#include "ingest/publish/rejected_changes.h"
#include "ingest/stage/staged_object.h"
#include "ingest/transaction/spares.h"
#include "ingest/write_job.h"
#include "keyed/merger.h"
#include "scan/open_file.h"
#include "state/files.h"

namespace lakegate::ingest {
namespace {

using BatchPtr = std::shared_ptr<arrow::RecordBatch>;
using iceberg::DataFile;
using iceberg::SnapshotPtr;

// Objects are fetched this many bytes of rows at a time, in parallel.
constexpr int64_t kFetchBytes = 8 * kMiB;
constexpr size_t kMaxFetchObjects = 32;
// Fewer rows than this fit a publication's own memory, however wide the table.
constexpr int64_t kMinRowsToBorrowMemory = 32;
constexpr int64_t kBorrowWaitMs = kSecondMs;

bool IsAboutTheObject(const Error& error) {
  return error.kind == ErrorKind::kCorrupt || error.kind == ErrorKind::kNotFound;
}

// Blames the ticket for a missing or damaged file. Use it only for reads of what a ticket names.
template <typename T>
Result<T> FromTicket(Result<T> result) {
  if (!result && IsAboutTheObject(result.error())) result.error().blame = Blame::kStagedObject;
  return result;
}

// Hands the content of staged objects to the kind of table that they are for.
class Reading : public Publication {
 public:
  Reading(const PublishResources& resources, std::span<const state::Ticket> tickets)
      : resources_(resources), env_(resources.committer.env()), tickets_(tickets) {}

  const state::Ticket* damaged() const { return damaged_; }

  void Landed() override {
    Keep();
    std::vector<std::string> uris = std::move(consumed_files_);
    uris.append_range(rescue_.replaced());
    for (const state::Ticket& ticket : tickets_) uris.push_back(ticket.uri);
    resources_.deleter.Delete(std::move(uris));
  }

 protected:
  virtual Status AddRows(BatchPtr batch) = 0;
  virtual Status AddFile(DataFile file) = 0;

  Status ReadAll(int64_t table_id) {
    consumed_files_.clear();
    LG_TRY(rescue_.Open(table_id, tickets_));
    for (auto rest = tickets_; !rest.empty();) {
      const std::vector<Result<std::string>> objects = Fetch(rest);
      for (const auto& [ticket, object] : std::views::zip(rest, objects)) {
        Status added =
            object.and_then([&](const std::string& bytes) { return Add(ticket, bytes); });
        if (!added && added.error().blame == Blame::kStagedObject) damaged_ = &ticket;
        LG_TRY(std::move(added));
      }
      rest = rest.subspan(objects.size());
    }
    return {};
  }

  // A wide table's writer borrows from the writers of large requests, and this gives how much. If
  // they are busy it makes do with what is free, and so with smaller files.
  int64_t BorrowMemory(const table::TableVersion& table) {
    int64_t rows = 0;
    for (const state::Ticket& ticket : tickets_) rows += ticket.rows;
    MemoryBudget& budget = resources_.gateway.writer_memory();
    const int64_t wanted =
        std::min(datafile::WantedWriterBytes(table.metadata.schema()) - resources_.memory_bytes,
                 budget.limit_bytes());
    if (wanted <= 0 || rows < kMinRowsToBorrowMemory) return 0;
    Result<MemoryBudget::Reservation> memory = budget.Reserve(wanted, kBorrowWaitMs);
    if (!memory)
      memory = budget.Reserve(std::min(wanted, budget.limit_bytes() - budget.used_bytes()), 0);
    if (!memory) return 0;
    borrowed_ = *std::move(memory);
    return borrowed_.get_deleter().bytes;
  }

  void EndTicketsJobs(table::Draft& draft) const {
    draft.Require([tickets = tickets_, table_id = draft.base().id](state::Sql& sql) -> Status {
      for (const state::Ticket& ticket : tickets) {
        if (ticket.instant_ms != 0) LG_TRY(EndWriteJob(sql, table_id, ticket.instant_ms));
      }
      return {};
    });
  }

  const PublishResources resources_;
  table::Environment& env_;
  Rescue rescue_{env_};
  MemoryBudget::Reservation borrowed_;
  // Staged files whose rows were copied.
  std::vector<std::string> consumed_files_;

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
      objects[i] = FromTicket(rescue_.ReadObject(tickets[i]));
      return Status();
    });
    return objects;
  }

  Status Add(const state::Ticket& ticket, std::string_view object) {
    for (const Slice& slice : LG_TRY(FromTicket(ReadSlices(object, ticket.slices)))) {
      if (slice.spec_id == Slice::kRows) {
        for (BatchPtr& batch : LG_TRY(FromTicket(DecodeRows(slice))))
          LG_TRY(AddRows(std::move(batch)));
      } else {
        std::vector<DataFile> files = LG_TRY(FromTicket(DecodeFiles(slice)));
        LG_TRY(FromTicket(rescue_.Renew(ticket, files)));
        for (DataFile& file : files) LG_TRY(AddFile(std::move(file)));
      }
    }
    return {};
  }

  const std::span<const state::Ticket> tickets_;
  const state::Ticket* damaged_ = nullptr;
};

class Appending final : public Reading {
 public:
  Appending(const PublishResources& resources, std::span<const state::Ticket> tickets)
      : Reading(resources, tickets), job_(env_, resources.cpu, resources.memory_bytes) {}

  Status Write(const table::TablePtr& table) {
    table_ = table;
    LG_TRY(ReadAll(table->id));
    if (writer_) files_.append_range(LG_TRY(job_.Finish(*writer_)));
    writer_.reset();
    borrowed_.reset();
    return {};
  }

  Result<SnapshotPtr> AddTo(table::Draft& draft, const table::FileChanges& more) override {
    EndTicketsJobs(draft);
    job_.EndWith(draft);
    table::FileChanges changes = more;
    for (const DataFile& file : files_) changes.added.push_back({.file = file});
    if (changes.added.empty() && changes.removed.empty()) return nullptr;
    return AddSnapshot(draft, changes);
  }

  void Keep() override {
    job_.Keep();
    rescue_.Keep();
  }

 private:
  static std::unexpected<Error> KeyIsGone() {
    return Unfit("the rows were sent as changes by key, and the table has no key any more");
  }

  Status AddRows(BatchPtr batch) override {
    const auto change = batch->schema()->GetFieldByName(keyed::kChangeColumn);
    if (change && datafile::FieldIdOf(*change) == keyed::kChangeId) return KeyIsGone();
    if (!writer_) {
      projection_ = LG_TRY(datafile::Projection::To(table_->metadata.schema()));
      writer_ = LG_TRY(job_.OpenWriter(*table_, BorrowMemory(*table_)));
    }
    return writer_->Write(LG_TRY(projection_->Apply(*batch)));
  }

  Status AddFile(DataFile file) override {
    if (file.spec_id == keyed::kChangesSpecId) return KeyIsGone();
    if (table_->metadata.FindSpec(file.spec_id) == nullptr)
      return Unfit("spec {} has been removed", file.spec_id);
    files_.push_back(std::move(file));
    return {};
  }

  table::TablePtr table_;
  WriteJob job_;
  std::optional<datafile::Projection> projection_;
  std::unique_ptr<datafile::TableWriter> writer_;
  std::vector<DataFile> files_;
};

class Merging final : public Reading {
 public:
  using Reading::Reading;

  Status Write(const table::TablePtr& table) {
    index_ = LG_TRY(resources_.indexes.Take(table->id));
    // The index's last holder may have committed since.
    table::Draft head(env_, LG_TRY(resources_.committer.Head(table->id)));
    Status merged = MergeWith(head, BorrowMemory(*table));
    borrowed_.reset();
    return merged;
  }

  Result<SnapshotPtr> AddTo(table::Draft& draft, const table::FileChanges& more) override {
    if (!more.added.empty() || !more.removed.empty())
      return Invalid("the rows of a table with a key can be changed only by key");
    // The table's other writers wait for this, so it cannot lose again.
    if (!merger_ || !merger_->Fits(draft)) LG_TRY(MergeWith(draft));
    EndTicketsJobs(draft);
    rejected_->AddTo(draft);
    return merger_->AddTo(draft, more.summary);
  }

  void Keep() override {
    if (!merger_) return;
    merger_->Keep();
    rejected_->Keep();
  }

  void Landed() override {
    merger_->Landed();
    Reading::Landed();
  }

 private:
  Status MergeWith(table::Draft& draft, int64_t extra_bytes = 0) {
    merger_.reset();
    field_ids_ = {keyed::kChangeId, keyed::kUnchangedId};
    for (const iceberg::Field& field : draft.table().schema().fields)
      field_ids_.push_back(field.id);
    rejected_.emplace(env_, draft.table().location);
    merger_ = LG_TRY(keyed::Merger::Start(draft, *index_, resources_.cpu,
                                          resources_.memory_bytes + extra_bytes,
                                          std::bind_front(&RejectedChanges::Add, &*rejected_)));
    Status merged =
        ReadAll(draft.base().id).and_then([&] { return merger_->Finish(); }).and_then([&] {
          return rejected_->Flush();
        });
    if (!merged) merger_.reset();
    return merged;
  }

  Status AddRows(BatchPtr batch) override { return merger_->Add(std::move(batch)); }

  Status AddFile(DataFile file) override {
    const auto reader = LG_TRY(FromTicket(scan::OpenParquet(
        env_.store, file,
        {.field_ids = field_ids_, .batch_bytes = std::min(kMiB, resources_.memory_bytes / 64)})));
    while (BatchPtr batch = LG_TRY(FromTicket(WithContext(reader->Next(), file.path))).batch)
      LG_TRY(AddRows(std::move(batch)));
    consumed_files_.push_back(std::move(file.path));
    return {};
  }

  std::shared_ptr<keyed::TableIndex> index_;
  std::optional<RejectedChanges> rejected_;
  std::unique_ptr<keyed::Merger> merger_;
  std::vector<int> field_ids_;
};

template <typename Kind>
Result<std::unique_ptr<Publication>> WriteAs(const PublishResources& resources,
                                             const table::TablePtr& table,
                                             std::span<const state::Ticket> tickets,
                                             const state::Ticket** damaged) {
  auto publication = std::make_unique<Kind>(resources, tickets);
  Status written = publication->Write(table);
  if (damaged != nullptr) *damaged = publication->damaged();
  LG_TRY(std::move(written));
  return publication;
}

}  // namespace

Result<std::unique_ptr<Publication>> Publication::Write(const PublishResources& resources,
                                                        const table::TablePtr& table,
                                                        std::span<const state::Ticket> tickets,
                                                        const state::Ticket** damaged) {
  const auto write = keyed::IsKeyed(table->metadata) ? WriteAs<Merging> : WriteAs<Appending>;
  return write(resources, table, tickets, damaged);
}

Status CheckStaged(table::Environment& env, int64_t table_id, const state::Ticket& ticket) {
  const Result<std::string> object = ReadStaged(env, table_id, ticket);
  if (!object) return IsAboutTheObject(object.error()) ? std::unexpected(object.error()) : Status();
  LG_TRY(ReadSlices(*object, ticket.slices));
  return {};
}

Status DeleteStaged(table::Environment& env, const state::Ticket& ticket) {
  const Result<std::string> object = env.store.Get(ticket.uri, INT64_MAX);
  if (!object) return IsAboutTheObject(object.error()) ? Status() : std::unexpected(object.error());
  for (const Slice& slice : ReadSlices(*object, ticket.slices).value_or(std::vector<Slice>())) {
    if (slice.spec_id == Slice::kRows || slice.spec_id == Slice::kDeadLetters) continue;
    for (const DataFile& file : DecodeFiles(slice).value_or(std::vector<DataFile>()))
      LG_TRY(env.store.Delete(file.path));
  }
  return env.store.Delete(ticket.uri);
}

}  // namespace lakegate::ingest
