#include "optimize/compaction.h"

#include "datafile/arrow_schema.h"
#include "gc/live_files.h"
#include "keyed/change_format.h"
#include "optimize/candidates.h"
#include "optimize/dangling_deletes.h"
#include "optimize/landing.h"
#include "optimize/rewriter.h"
#include "optimize/spark/hand_off.h"
#include "optimize/spark/order.h"
#include "optimize/write_job.h"
#include "state/mirrors.h"

namespace lakegate::optimize {
namespace {

using iceberg::ManifestEntry;
using table::TablePtr;

// What one step rewrites beyond its first group. It is the most that a crash can undo.
constexpr int64_t kMaxBytesPerCommit = 2 * kGiB;
constexpr int64_t kMaxRedos = 3;
constexpr size_t kMaxSkippedFiles = 65'536;

// Keys in the job's notes.
constexpr const char* kHandedOver = "rewrite";
constexpr const char* kRedos = "redos";
constexpr const char* kOnlyDeletesLeft = "only-deletes-left";
constexpr const char* kSparkHadIt = "spark-had-it";
constexpr const char* kFailure = "failure";

Result<Ordering> OrderingOf(const TablePtr& table, const Request& request) {
  const std::string& z_order = request.z_order.empty() ? table->settings.z_order : request.z_order;
  Ordering ordering = LG_TRY(Ordering::Of(table->metadata, z_order));
  if (request.task == Task::kCluster && ordering.fields.empty()) {
    return Invalid(
        "the table has no sort order; set one with lakegate set --sort-by, or name "
        "columns with z-order");
  }
  return ordering;
}

// Takes the first groups out of the plan.
std::vector<std::vector<Input>> TakeStep(RewritePlan& plan, size_t max_groups) {
  std::vector<std::vector<Input>> step;
  size_t files = 0;
  int64_t bytes = 0;
  for (const Group& group : plan.groups) {
    files += group.size();
    if (files > kMaxFilesPerCommit || bytes > kMaxBytesPerCommit || step.size() == max_groups)
      break;
    std::vector<Input>& inputs = step.emplace_back();
    for (const size_t i : group) {
      bytes += plan.inputs[i].task.data.file.size_bytes;
      inputs.push_back(std::move(plan.inputs[i]));
    }
  }
  plan.is_partial = plan.is_partial || step.size() < plan.groups.size();
  plan.inputs = std::vector<Input>();
  return step;
}

// A group that cannot be read does not stop the others. Its error is noted for the job's end.
Status CopyGroups(const Context& context, const TablePtr& table,
                  const std::vector<std::vector<Input>>& step, Work& work, Rewrite& rewrite) {
  // Deletes cannot follow sorted rows, so a compaction that has lost to them stops sorting.
  const bool sorts = work.request.task == Task::kCluster || !work.notes.contains(kRedos);
  const Ordering ordering = sorts ? LG_TRY(OrderingOf(table, work.request)) : Ordering();
  const int at_once =
      std::min(static_cast<int>(step.size()), GroupsAtOnce(context, table->metadata.schema()));
  const auto rewriter =
      LG_TRY(Rewriter::Make(context, table->metadata, ordering, rewrite.instant_ms, at_once));
  std::vector<Result<RewrittenGroup>> results(step.size());
  std::atomic<size_t> next = 0;
  const auto copy = [&](size_t /*worker*/) -> Status {
    for (size_t i = next++; i < step.size(); i = next++) {
      results[i] = rewriter->Copy(step[i]);
      if (results[i] || gc::IsDamage(results[i].error())) continue;
      next = step.size();
      return std::unexpected(results[i].error());
    }
    return {};
  };
  LG_TRY(context.rewriting.Submit([&] { return context.rewriting.ForEach(at_once, copy); }).get());
  for (auto [inputs, result] : std::views::zip(step, results)) {
    if (result) {
      rewrite.groups.push_back(*std::move(result));
      continue;
    }
    work.notes[kFailure] = result.error().message;
    Json& skipped = work.notes[kSkippedNote];
    for (const Input& input : inputs)
      skipped.push_back(iceberg::PathHash(input.task.data.file.path));
    if (skipped.size() >= kMaxSkippedFiles) work.notes[kHasMoreNote] = false;
  }
  return {};
}

// A job goes to Spark at most once, and then does what Spark has left. Keyed tables stay here,
// since Spark cannot carry deletes over, and so do mirrored ones, which need our file and column
// names.
Result<bool> IsForSpark(const Context& context, const TablePtr& table, const RewritePlan& plan,
                        const Work& work) {
  if (context.spark == nullptr || work.notes.contains(kSparkHadIt)) return false;
  int64_t bytes = 0;
  for (const size_t i : std::views::join(plan.groups))
    bytes += plan.inputs[i].task.data.file.size_bytes;
  if (!context.spark->Takes(bytes) || keyed::IsKeyed(table->metadata)) return false;
  const auto mirrors =
      LG_TRY(context.database().Read([&](state::Sql& sql) { return ListMirrors(sql, table->id); }));
  return mirrors.empty();
}

Status AssignToSpark(const Context& context, const TablePtr& table, Work& work) {
  const state::Entry entry =
      LG_TRY(context.database().Read([&](state::Sql& sql) { return GetEntry(sql, table->id); }));
  SparkHandOff::Assign(
      work,
      MakeSparkOrder(entry, table->metadata, LG_TRY(FilterOf(table, work.request)),
                     LG_TRY(OrderingOf(table, work.request)), work.request.task == Task::kCluster));
  work.notes[kSparkHadIt] = true;
  return {};
}

// Fails with kUnprocessable, naming the column, if the server cannot copy the table's rows.
Status CheckCopyable(const TablePtr& table) {
  LG_TRY(datafile::ToArrowSchema(table->metadata.schema()));
  return {};
}

Result<std::optional<Rewrite>> RewriteNext(const Context& context, Work& work) {
  const TablePtr table = LG_TRY(context.committer.Head(work.job.table_id));
  if (work.job.automatic && !table->settings.automatic_maintenance) return std::nullopt;
  work.notes.emplace(kHorizonNote, table->metadata.last_sequence_number);
  RewritePlan plan =
      LG_TRY(context.InBackground([&] { return PlanRewrite(context, table, work); }));
  if (plan.groups.empty()) return std::nullopt;
  if (LG_TRY(IsForSpark(context, table, plan, work))) {
    LG_TRY(AssignToSpark(context, table, work));
    return std::nullopt;
  }
  if (work.notes.contains(kSparkHadIt) && !CheckCopyable(table)) return std::nullopt;
  // Under a stream of upserts every group has deletes to carry. Hudi's mirror needs one commit.
  const bool may_carry =
      keyed::IsKeyed(table->metadata) && work.request.task != Task::kRewriteForMirrors;
  const auto step = TakeStep(plan, may_carry ? kMaxCarryingGroups : SIZE_MAX);
  work.notes[kHasMoreNote] = plan.is_partial;

  LG_TRY(StartWriteJob(context, work.job));
  Rewrite rewrite{work.job.instant_ms, table->metadata.current_snapshot()->sequence_number,
                  table->metadata.format_version};
  LG_TRY(CopyGroups(context, table, step, work, rewrite));
  return rewrite;
}

// Gives whether there is more to rewrite.
Result<bool> LandAndCount(const Context& context, const Rewrite& rewrite, Work& work) {
  if (rewrite.groups.empty()) return work.notes.value(kHasMoreNote, false);
  Result<Landed> landed = Land(context, work.job.table_id, rewrite);
  if (FailedWith(landed, ErrorKind::kOverloaded)) {
    const TablePtr table = LG_TRY(context.committer.Head(work.job.table_id));
    work.notes[kHandedOver] = LG_TRY(ToJson(rewrite, table->metadata));
  } else if (FailedWith(landed, ErrorKind::kConflict)) {
    landed = Landed{.lost_groups = std::ssize(rewrite.groups)};
  }
  if (!landed) return std::unexpected(landed.error());
  work.Count("files", landed->files);
  work.Count("bytes", landed->bytes);
  work.Count("new-files", landed->new_files);
  work.Count("new-bytes", landed->new_bytes);
  work.Count("delete-files", landed->delete_files);
  if (landed->lost_groups == 0) return work.notes.value(kHasMoreNote, false);
  const int64_t redos = work.notes.value(kRedos, int64_t{0}) + 1;
  work.notes[kRedos] = redos;
  if (redos <= kMaxRedos || (landed->files > 0 && work.notes.value(kHasMoreNote, false)))
    return true;
  work.report["note"] = "writers kept changing some of the files, which are left as they were";
  return false;
}

Status Preview(const Context& context, Work& work) {
  const TablePtr table = LG_TRY(context.committer.Head(work.job.table_id));
  const RewritePlan plan =
      LG_TRY(context.InBackground([&] { return PlanRewrite(context, table, work); }));
  if (!LG_TRY(IsForSpark(context, table, plan, work))) LG_TRY(CheckCopyable(table));
  work.notes[kHasMoreNote] = plan.is_partial;
  std::set<const ManifestEntry*> deletes;
  for (const Group& group : plan.groups) {
    int64_t bytes = 0;
    for (const size_t i : group) {
      bytes += plan.inputs[i].task.data.file.size_bytes;
      for (const auto& entry : plan.inputs[i].task.deletes) deletes.insert(entry.get());
    }
    work.Count("files", std::ssize(group));
    work.Count("bytes", bytes);
    work.Count("new-files", (bytes - 1) / table->settings.target_file_bytes + 1);
  }
  work.Count("delete-files", std::ssize(deletes));
  return {};
}

Result<bool> Step(const Context& context, Work& work) {
  const auto is_for_spark = [&] {
    return context.spark != nullptr && SparkHandOff::IsAssigned(work.notes);
  };
  if (is_for_spark()) return context.spark->Run(context, work).transform([] { return false; });
  std::optional<Rewrite> rewrite;
  if (work.notes.contains(kHandedOver)) {
    const Json handed_over = std::move(work.notes[kHandedOver]);
    work.notes.erase(kHandedOver);
    rewrite = LG_TRY(RewriteFromJson(handed_over));
  } else if (work.dry_run) {
    LG_TRY(Preview(context, work));
  } else if (!work.notes.contains(kOnlyDeletesLeft)) {
    rewrite = LG_TRY(RewriteNext(context, work));
  }
  if (rewrite && LG_TRY(LandAndCount(context, *rewrite, work))) return false;
  if (is_for_spark()) return false;

  work.notes[kOnlyDeletesLeft] = true;
  const TablePtr table = LG_TRY(context.committer.Head(work.job.table_id));
  const bool may_tidy =
      !work.job.automatic || work.FoundAny() ||
      (table->settings.automatic_maintenance && !IsContested(*table, context.NowMs()));
  if (may_tidy)
    work.Count("delete-files", LG_TRY(DropDanglingDeletes(context, table->id, work.dry_run)));
  if (!work.notes.contains(kFailure)) return true;
  return Fail(ErrorKind::kCorrupt, "some files were left as they were: {}",
              work.notes.value(kFailure, ""));
}

}  // namespace

Status CheckCompaction(const TablePtr& table, const Request& request) {
  LG_TRY(FilterOf(table, request));
  LG_TRY(OrderingOf(table, request));
  return {};
}

Result<bool> Compact(const Context& context, Work& work) {
  for (const char* key : {"files", "bytes", "new-files", "delete-files"}) work.Count(key, 0);
  Result<bool> done = Step(context, work);
  if (work.job.instant_ms != 0 && !work.notes.contains(kHandedOver) &&
      AbandonWriteJob(context, work.job.table_id, work.job.instant_ms)) {
    work.job.instant_ms = 0;
  }
  return done;
}

}  // namespace lakegate::optimize
