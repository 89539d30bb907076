#include "interop/mirror/mirror.h"

#include <algorithm>
#include <unordered_set>

#include "base/text.h"
#include "codec/avro/container.h"
#include "codec/avro/schema.h"
#include "datafile/instant.h"
#include "interop/hudi/schema.h"
#include "interop/hudi/stages.h"
#include "interop/hudi/timeline.h"
#include "interop/mirror/obstacles.h"
#include "storage/uri.h"

namespace lakegate::interop {
namespace hudi {
namespace {

using datafile::InstantText;
using iceberg::TableMetadata;

// A mirror with state version 1 has no barriers in its history, so that history is closed.
constexpr int kStateVersion = 2;
// Retiring lists the base folder, so it waits until the timeline has grown by a share.
constexpr int64_t kMinGrowthToRetire = 16;
constexpr int64_t kGrowthShareToRetire = 8;

std::string BaseOf(const TableMetadata& table) { return table.location + "/base"; }

// Nothing unless the file lies where Hudi looks, under a name that the server gives.
std::optional<BaseFileName> NameOf(const TableMetadata& table, std::string_view path) {
  const std::string folder = storage::CanonicalUri(BaseOf(table)) + "/";
  const std::string uri = storage::CanonicalUri(path);
  if (!uri.starts_with(folder)) return std::nullopt;
  auto name = ParseBaseFileName(std::string_view(uri).substr(folder.size()));
  if (!name || name->instant.size() != kFirstInstant.size() || name->instant <= kFirstInstant) {
    return std::nullopt;
  }
  return name;
}

std::string Properties(const MirrorStep& step, std::string_view timeline_folder) {
  const std::string database = avro::SafeName(step.space);
  const std::string name = avro::SafeName(step.name);
  return fmt::format(R"(# A read-only mirror of an Iceberg table, kept by Lakegate.
hoodie.database.name={}
hoodie.table.name={}
hoodie.table.checksum={}
hoodie.table.type=COPY_ON_WRITE
hoodie.table.version=8
hoodie.table.initial.version=8
hoodie.table.base.file.format=PARQUET
hoodie.table.keygenerator.class=org.apache.hudi.keygen.NonpartitionedKeyGenerator
hoodie.table.timeline.timezone=UTC
hoodie.timeline.layout.version=2
hoodie.timeline.path={}
hoodie.timeline.history.path=history
hoodie.populate.meta.fields=false
hoodie.record.merge.mode=COMMIT_TIME_ORDERING
hoodie.datasource.write.drop.partition.columns=false
)",
                     database, name, avro::Crc32(database + "." + name), timeline_folder);
}

// An append commits every file of its write job. Other operations may leave some files unused.
bool OnlyAppendsSince(const MirrorStep& step, std::optional<int64_t> shown_id) {
  for (iceberg::SnapshotPtr at = step.snapshot; at && at->id != shown_id;) {
    if (at->operation() != iceberg::kAppend) return false;
    if (at->parent_id == shown_id) return true;
    at = at->parent_id ? step.table.FindSnapshot(*at->parent_id) : nullptr;
    if (!at) return false;
  }
  return true;
}

std::optional<int64_t> ShownSnapshot(const Json& state) {
  return GetOptional<int64_t>(state, "snapshot-id").value_or(std::nullopt);
}

int ShownSchema(const Json& state) { return GetOr(state, "schema-id", -1).value_or(-1); }

// Whether reads of the past would go wrong from this step on. hudi-rs reads every time with the
// latest schema, by name.
bool SpoilsHistory(const Json& state, const MirrorStep& step) {
  if (state.is_null()) return step.snapshot != nullptr;
  if (step.replaces_all || Get<int>(state, "version") != kStateVersion) return true;
  const TableMetadata& table = step.table;
  if (HasOnlyGrown(table, ShownSchema(state))) return false;
  return !KnowsEveryColumn(table) || std::ranges::any_of(table.schemas, [&](const auto& old) {
    return WhyNotByName(table.schema(), old, ReadsAs).has_value();
  });
}

struct Plan {
  std::vector<Commit> commits;  // In the order of their completion.
  // The instants at which barriers begin, if there are any. Both barriers end at the newest commit.
  // The guard is written before the commits, and also fails reads of the present until all the
  // commits are complete.
  std::string guard_from;
  std::string barrier_from;
};

class HudiMirror final : public Mirror {
 public:
  explicit HudiMirror(const MirrorEnvironment& env) : env_(env) {}

  std::optional<std::string> WhyNotTable(const Json& /*state*/,
                                         const TableMetadata& table) override {
    const auto path = table.Property("write.data.path");
    if (path && storage::CanonicalUri(*path) != storage::CanonicalUri(BaseOf(table))) {
      return "write.data.path puts files outside base/, where Hudi looks for them";
    }
    if (AsciiLower(table.Property("write.object-storage.enabled").value_or("")) == "true") {
      return "write.object-storage.enabled puts files outside base/, where Hudi looks for them";
    }
    nested_ = table.schema();
    std::erase_if(nested_.fields, [](const auto& field) { return !field.type.is_nested(); });
    const Result<std::string> schema = ToAvroSchema(table.schema());
    if (!schema) return schema.error().message;
    return std::nullopt;
  }

  std::optional<std::string> WhyNotFile(const Json& state, const TableMetadata& table,
                                        const MirroredFile& file) override {
    if (!file.deleted.isEmpty()) return "it has deleted rows";
    const std::optional<BaseFileName> name = NameOf(table, file.data.path);
    if (!name) return "it has another writer's name or folder";
    // A timeline that cannot be read is no objection here, since Prepare reports it.
    if (Load(state, table) && timeline_->Hides(name->file_id)) {
      return "it was replaced and has come back";
    }
    if (auto reason = WhyNotByName(table.schema(), *file.stored, ReadsAs)) return reason;
    // Spark widens nothing within a nested column.
    return WhyNotByName(nested_, *file.stored, [](const auto& stored, const auto& wanted) {
      return ReadsAs(wanted, stored);
    });
  }

  std::optional<std::string> WhyNotAtOnce(const Json& state, const MirrorStep& step) override {
    if (!Load(state, step.table)) return std::nullopt;
    if (IsAtomic(state, step, StagesOf(state, step, NewFiles(step)))) return std::nullopt;
    return "Hudi would show one commit's files before the others";
  }

  Result<MirrorUpdate> Prepare(const Json& state, const MirrorStep& step) override {
    LG_TRY(Load(state, step.table));
    const bool is_first = state.is_null();
    const std::string schema = LG_TRY(ToAvroSchema(step.table.schema()));
    listing_.reset();
    Plan plan = LG_TRY(MakePlan(state, step));

    MirrorUpdate update;
    int64_t completed_ms = LG_TRY(GetOr<int64_t>(state, "completed-ms", 0));
    const int64_t horizon_ms = std::min(step.history_from_ms, step.now_ms);
    // No reader opens the table before it has its properties.
    std::vector<MirrorWrite>& writes = is_first ? update.support : update.commits;
    for (Commit& commit : plan.commits) {
      completed_ms = std::max(completed_ms + 1, step.now_ms);
      commit.completed = std::max(InstantText(completed_ms), commit.instant);
      commit.keeps_rows = step.keeps_rows;
      writes.push_back(timeline_->Add(commit, schema));
    }
    if (!plan.guard_from.empty()) {
      writes.insert(writes.begin(), timeline_->Barrier(plan.guard_from, timeline_->newest()));
    }
    if (!plan.barrier_from.empty()) {
      writes.insert(writes.begin(), timeline_->Barrier(plan.barrier_from, timeline_->newest()));
    }
    if (is_first) {
      const std::string base = BaseOf(step.table);
      update.support.push_back({base + "/.hoodie_partition_metadata",
                                fmt::format("commitTime={}\npartitionDepth=0\n", kFirstInstant)});
      update.commits.push_back(
          {base + "/.hoodie/hoodie.properties", Properties(step, timeline_->folder_name())});
    } else {
      LG_TRY(Retire(horizon_ms, update));
    }

    if (!plan.commits.empty()) update.version = timeline_->newest();
    update.state = {{"version", kStateVersion},
                    {"completed-ms", completed_ms},
                    {"schema-id", step.table.current_schema_id}};
    if (step.snapshot) update.state["snapshot-id"] = step.snapshot->id;
    return update;
  }

 private:
  Status Load(const Json& state, const TableMetadata& table) {
    if (!loaded_) loaded_ = ReadTimeline(state, table);
    return *loaded_;
  }

  Status ReadTimeline(const Json& state, const TableMetadata& table) {
    if (state.is_null()) {
      timeline_.emplace(env_, BaseOf(table));
      return {};
    }
    if (LG_TRY(Get<int>(state, "version")) > kStateVersion) {
      return Fail(ErrorKind::kCorrupt, "a later version of Lakegate wrote this mirror");
    }
    timeline_ = LG_TRY(Timeline::Load(env_, BaseOf(table)));
    return {};
  }

  Status List() {
    if (!listing_) listing_ = LG_TRY(timeline_->ListFiles(env_.store));
    return {};
  }

  // The step's files that do not show yet.
  FilesByInstant NewFiles(const MirrorStep& step) const {
    FilesByInstant files;
    for (const MirroredFile& file : step.added) {
      const std::optional<BaseFileName> name = NameOf(step.table, file.data.path);
      LG_CHECK(name && !timeline_->Hides(name->file_id));
      if (!timeline_->Has(name->instant)) files[name->instant].push_back(&file);
    }
    return files;
  }

  static Stages StagesOf(const Json& state, const MirrorStep& step, const FilesByInstant& files) {
    Stages stages = DivideIntoStages(step, ShownSnapshot(state), files);
    // The first instant to complete brings the new schema, under which a removed file may be
    // misread.
    if (ShownSchema(state) != step.table.current_schema_id && !step.removed.empty()) {
      stages.core.append_range(std::exchange(stages.before, {}));
    }
    return stages;
  }

  // Whether each of the step's instants leaves a state that the table had.
  bool IsAtomic(const Json& state, const MirrorStep& step, const Stages& stages) const {
    if (stages.core.size() != 1) return stages.core.empty();
    // hudi-rs takes the schema from the newest instant, which need not be the last to complete.
    return ShownSchema(state) == step.table.current_schema_id || step.removed.empty() ||
           stages.core[0] > timeline_->newest();
  }

  // Makes each commit hide the files of its instant that the table does not have. Gives the files
  // that the mirror shows and must remove.
  Result<std::vector<BaseFileName>> HideOthers(const Json& state, const MirrorStep& step,
                                               std::map<std::string, Commit>& commits) {
    std::vector<BaseFileName> removed;
    for (const MirroredFile& file : step.removed) {
      if (auto name = NameOf(step.table, file.data.path)) removed.push_back(*std::move(name));
    }
    if (!step.replaces_all && (commits.empty() || (commits.begin()->first > timeline_->newest() &&
                                                   OnlyAppendsSince(step, ShownSnapshot(state))))) {
      return removed;
    }
    std::unordered_set<std::string> added_ids;
    for (const MirroredFile& file : step.added) {
      if (auto name = NameOf(step.table, file.data.path)) added_ids.insert(name->file_id);
    }
    LG_TRY(List());
    for (const BaseFileName& file : *listing_) {
      if (added_ids.contains(file.file_id) || timeline_->Hides(file.file_id)) continue;
      if (const auto commit = commits.find(file.instant); commit != commits.end()) {
        commit->second.replaced_ids.push_back(file.file_id);
      } else if (step.replaces_all && timeline_->Has(file.instant)) {
        removed.push_back(file);
      }
    }
    return removed;
  }

  // Adds a commit that is later than all others, and gives its instant.
  Result<std::string> AddEmpty(const MirrorStep& step,
                               std::map<std::string, Commit>& commits) const {
    std::string instant = InstantText(LG_TRY(step.new_instant_ms()));
    std::string newest = timeline_->size() > 0 ? timeline_->newest() : "";
    if (!commits.empty()) newest = std::max(newest, commits.rbegin()->first);
    if (instant <= newest) {
      return Invalid("a file's name has the instant {}, which is ahead of the server's clock",
                     newest);
    }
    commits.try_emplace(instant);
    return instant;
  }

  // Readers travel in time by the instants at which writes began. Gives the first instant from
  // which time travel would show the commits in another order than the table had them, or an empty
  // text.
  std::string FirstOutOfOrder(std::span<const std::string> order, std::string_view exempt) const {
    std::string first;
    std::string newest = timeline_->newest();
    for (const std::string& instant : order) {
      if (instant == exempt) continue;
      if (instant < newest && (first.empty() || instant < first)) first = instant;
      newest = std::max(newest, instant);
    }
    return first;
  }

  Result<Plan> MakePlan(const Json& state, const MirrorStep& step) {
    const bool is_first = state.is_null();
    const FilesByInstant files = NewFiles(step);
    std::map<std::string, Commit> commits;
    if (is_first) commits.try_emplace(std::string(kFirstInstant));
    for (const auto& [instant, group] : files) {
      for (const MirroredFile* file : group) commits[instant].files.push_back(&file->data);
    }
    const std::vector<BaseFileName> removed = LG_TRY(HideOthers(state, step, commits));

    Plan plan;
    std::vector<std::string> order;
    std::string remover;
    Stages stages = is_first ? Stages() : StagesOf(state, step, files);
    if (!is_first && IsAtomic(state, step, stages)) {
      if (stages.core.empty() && !removed.empty()) stages.core = {LG_TRY(AddEmpty(step, commits))};
      if (!stages.core.empty()) remover = stages.core[0];
      order = std::array{stages.before, stages.core, stages.after} | std::views::join |
              std::ranges::to<std::vector>();
      // A compaction of older files changes no row, at whatever time a reader looks.
      const bool is_unseen =
          stages.core_keeps_rows &&
          std::ranges::all_of(removed, [&](const auto& file) { return file.instant < remover; });
      plan.barrier_from = FirstOutOfOrder(order, is_unseen ? remover : "");
    } else {
      order = std::views::keys(commits) | std::ranges::to<std::vector>();
      if (!is_first) plan.guard_from = order.front();
    }
    if (SpoilsHistory(state, step)) plan.barrier_from = kFirstInstant;

    const bool has_barrier = !plan.guard_from.empty() || !plan.barrier_from.empty();
    // Readers take the schema from the newest instant. If the history is closed, it begins again
    // now.
    const bool needs_newest = has_barrier || ShownSchema(state) != step.table.current_schema_id;
    if (is_first
            ? has_barrier
            : needs_newest && (commits.empty() || commits.rbegin()->first < timeline_->newest())) {
      order.push_back(LG_TRY(AddEmpty(step, commits)));
    }
    if (has_barrier) commits.rbegin()->second.ends_barrier = true;
    for (const BaseFileName& file : removed) {
      commits.at(remover.empty() ? order.back() : remover).replaced_ids.push_back(file.file_id);
    }
    for (const std::string& instant : order) {
      plan.commits.push_back(std::move(commits.at(instant)));
      plan.commits.back().instant = instant;
    }
    return plan;
  }

  Status Retire(int64_t horizon_ms, MirrorUpdate& update) {
    const int64_t growth = timeline_->size() - size_after_retiring_;
    if (!listing_ &&
        growth < std::max(kMinGrowthToRetire, size_after_retiring_ / kGrowthShareToRetire)) {
      return {};
    }
    LG_TRY(List());
    timeline_->Retire(*listing_, InstantText(std::max<int64_t>(horizon_ms, 0)), update);
    size_after_retiring_ = timeline_->size();
    listing_.reset();
    return {};
  }

  const MirrorEnvironment env_;
  iceberg::Schema nested_;  // The nested columns of the schema that WhyNotTable saw last.
  std::optional<Status> loaded_;
  std::optional<Timeline> timeline_;
  std::optional<std::vector<BaseFileName>> listing_;  // The listing that this step has made.
  int64_t size_after_retiring_ = 0;
};

}  // namespace
}  // namespace hudi

std::unique_ptr<Mirror> MakeHudiMirror(const MirrorEnvironment& env) {
  return std::make_unique<hudi::HudiMirror>(env);
}

}  // namespace lakegate::interop
