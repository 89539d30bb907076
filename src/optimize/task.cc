#include "optimize/task.h"

#include <xxhash.h>
#include "base/text.h"
#include "optimize/compaction.h"
#include "optimize/delete_compaction.h"
#include "optimize/edit/erase.h"
#include "optimize/edit/retype.h"
#include "optimize/expiry.h"
#include "optimize/manifest_rewrite.h"
#include "optimize/orphans.h"
#include "optimize/partitions.h"
#include "table/followed.h"

namespace lakegate::optimize {
namespace {

constexpr size_t kMaxMentions = 100;

struct TaskKind {
  std::string_view name;
  std::string_view parameters;
  Result<bool> (*step)(const Context&, Work&);
};

// In the order of Task.
constexpr TaskKind kTasks[] = {
    {"compact", "where", Compact},
    {"cluster", "where,z-order", Compact},
    {"expire-snapshots", "older-than,retain-last,if-fingerprint", ExpireSnapshots},
    {"expire-partitions", "if-fingerprint", ExpirePartitions},
    {"rewrite-manifests", "", RewriteManifests},
    {"remove-orphans", "older-than,if-fingerprint", RemoveOrphans},
    {"retype", "column,to", Retype},
    {"compact-deletes", "", CompactDeletes},
    {"rewrite-for-mirrors", "", Compact},
    {"erase", "where,author", Erase}};

Status SetParameter(Request& request, std::string_view name, const std::string& text) {
  if (name == "where") request.where = text;
  if (name == "column") request.column = text;
  if (name == "author") request.author = text;
  if (name == "to") request.to = text;
  if (name == "if-fingerprint" && text.empty()) return Invalid("it is empty");
  if (name == "if-fingerprint") request.if_fingerprint = text;
  if (name == "z-order") request.z_order = text;
  if (name == "older-than") request.older_than_ms = LG_TRY(ParseDurationMs(text));
  if (name == "retain-last") request.retain_last = ParseInteger(text);
  if (name == "retain-last" && request.retain_last.value_or(0) < 1) {
    return Invalid("'{}' is not a whole number of at least 1", Excerpt(text));
  }
  if (name == "older-than" && request.task == Task::kRemoveOrphans &&
      request.older_than_ms < kMinOrphanAgeMs) {
    return Invalid("it must be at least {}, since a younger file may belong to a write under way",
                   FormatDuration(kMinOrphanAgeMs));
  }
  return {};
}

// Fails with kUnprocessable if the table's definition keeps the server from writing its files.
Status CheckMayWrite(const iceberg::TableMetadata& table, Task task) {
  LG_TRY(table::CheckNotFollowed(table));
  if (const Status plain = iceberg::CheckUnencrypted(table.properties); !plain)
    return Fail(ErrorKind::kUnprocessable, "{}", plain.error().message);
  for (const iceberg::PartitionSpec& spec : table.specs)
    LG_TRY(WithContext(CheckKnown(spec.fields), fmt::format("partition spec {}", spec.spec_id)));
  const bool sorts = kTasks[std::to_underlying(task)].step == Compact;
  return sorts ? WithContext(CheckKnown(table.sort_order().fields), "the sort order") : Status();
}

}  // namespace

std::string_view NameOf(Task task) { return kTasks[std::to_underlying(task)].name; }

Result<Request> ParseRequest(std::string_view task, const StringMap& parameters) {
  const TaskKind* kind = std::ranges::find(kTasks, task, &TaskKind::name);
  if (kind == std::end(kTasks)) {
    std::vector<std::string> names;
    // Erasing has a command of its own.
    for (const TaskKind& known : std::span(kTasks).first(std::to_underlying(Task::kErase)))
      names.emplace_back(known.name);
    return Invalid("there is no task '{}'; use {}", Excerpt(task), Join(names, ", "));
  }
  Request request{static_cast<Task>(kind - std::begin(kTasks))};
  const std::vector<std::string> known = Split(kind->parameters, ',');
  for (const auto& [name, text] : parameters) {
    if (name.empty() || !std::ranges::contains(known, name)) {
      return Invalid(
          "{} has no parameter '{}'; it takes {}", task, Excerpt(name),
          kind->parameters.empty() ? "none" : Join(known, known.size() == 2 ? " and " : ", "));
    }
    LG_TRY(WithContext(SetParameter(request, name, text), name));
  }
  return request;
}

void Work::Mention(const char* key, Json item) {
  if (report[key].size() < kMaxMentions) report[key].push_back(std::move(item));
}

bool Work::FoundAny() const {
  return std::ranges::any_of(report,
                             [](const Json& item) { return item.is_number() && item != 0; });
}

Status Work::NoteRemoval(std::vector<std::string> names) {
  if (names.empty()) return {};
  std::ranges::sort(names);
  const std::string all = Join(names, "\n");
  fingerprint = fmt::format("{:016x}", XXH3_64bits(all.data(), all.size()));
  if (request.if_fingerprint.empty() || request.if_fingerprint == fingerprint) return {};
  return Fail(
      ErrorKind::kUnprocessable,
      "the table has changed since the dry run, so nothing was removed; repeat the dry run");
}

Result<bool> RunStep(const Context& context, Work& work) {
  const Task task = work.request.task;
  if (task != Task::kExpireSnapshots && task != Task::kRemoveOrphans)
    LG_TRY(CheckMayWrite(LG_TRY(context.committer.Head(work.job.table_id))->metadata, task));
  return Guarded([&] { return kTasks[std::to_underlying(task)].step(context, work); });
}

}  // namespace lakegate::optimize
