#include "optimize/partitions.h"

#include "base/units.h"
#include "iceberg/calendar.h"
#include "scan/row_counter.h"
#include "table/snapshot_builder.h"
#include "table/summary.h"

namespace lakegate::optimize {
namespace {

using iceberg::DataFile;
using iceberg::ManifestFile;
using iceberg::TableMetadata;
using iceberg::TypeId;
using Kind = iceberg::Transform::Kind;

constexpr int kMaxTries = 3;
// Further out a month is as good as infinitely far.
constexpr int64_t kMaxMonths = 12 * 30'000;

int64_t MonthStartMs(int64_t months) {
  using namespace std::chrono;
  const year_month month =
      1970y / January + std::chrono::months(std::clamp(months, -kMaxMonths, kMaxMonths));
  return sys_days(month / 1).time_since_epoch().count() * kDayMs;
}

std::optional<Period> PeriodOf(Kind kind, TypeId type, int64_t value) {
  const auto span = [&](int64_t length_ms) {
    const int64_t start_ms = std::clamp<int64_t>(value, INT32_MIN, INT32_MAX) * length_ms;
    return Period{start_ms, start_ms + length_ms};
  };
  if (kind == Kind::kHour) return span(kHourMs);
  if (kind == Kind::kDay || (kind == Kind::kIdentity && type == TypeId::kDate)) return span(kDayMs);
  if (kind == Kind::kMonth || kind == Kind::kYear) {
    const int64_t length = kind == Kind::kYear ? 12 : 1;
    const int64_t start = std::clamp(value, -kMaxMonths, kMaxMonths) * length;
    return Period{MonthStartMs(start), MonthStartMs(start + length)};
  }
  const bool is_timestamp = type == TypeId::kTimestamp || type == TypeId::kTimestampTz ||
                            type == TypeId::kTimestampNs || type == TypeId::kTimestampTzNs;
  if (kind != Kind::kIdentity || !is_timestamp) return std::nullopt;
  const int64_t start_ms = iceberg::FloorDivide(value, iceberg::TicksPerSecond(type) / 1000);
  return Period{start_ms, start_ms + 1};
}

// Tells the periods of one manifest's files.
struct Dating {
  static Result<Dating> For(const TableMetadata& table, const ManifestFile& manifest) {
    const iceberg::PartitionSpec* spec = table.FindSpec(manifest.spec_id);
    if (spec == nullptr) return Fail(ErrorKind::kCorrupt, "{} has an unknown spec", manifest.path);
    return Dating{spec, table.PartitionTypes(*spec)};
  }

  std::optional<Period> Of(const DataFile& file) const {
    return optimize::PeriodOf(*spec, types, file.partition);
  }

  const iceberg::PartitionSpec* spec;
  std::vector<iceberg::Type> types;
};

// The start, end and bytes of each period in a manifest, oldest first.
Result<std::shared_ptr<const iceberg::Digest>> PeriodsIn(iceberg::ManifestReader& manifests,
                                                         const TableMetadata& table,
                                                         const ManifestFile& manifest) {
  const Dating dating = LG_TRY(Dating::For(table, manifest));
  std::string kind = "periods";
  for (const auto& [field, type] : std::views::zip(dating.spec->fields, dating.types)) {
    kind += fmt::format(" {}:{}", std::to_underlying(field.transform.kind),
                        std::to_underlying(type.id));
  }
  return manifests.DigestOf(manifest, kind, [&]() -> Result<iceberg::Digest> {
    std::map<Period, uint64_t> bytes;
    LG_TRY(manifests.VisitFilesOf(manifest, [&](const DataFile& file) {
      if (const auto period = dating.Of(file))
        bytes[*period] += file.content_size_bytes.value_or(file.size_bytes);
    }));
    iceberg::Digest digest;
    for (const auto& [period, size] : bytes) {
      digest.insert(digest.end(), {static_cast<uint64_t>(period.start_ms),
                                   static_cast<uint64_t>(period.end_ms), size});
    }
    return digest;
  });
}

struct Survey {
  bool MayHoldAny(const ManifestFile& manifest, const std::set<Period>& periods) const {
    const auto known = oldest.find(manifest.path);
    return known == oldest.end() || known->second <= *periods.rbegin();
  }

  std::map<Period, int64_t> bytes;
  // The oldest period in each manifest.
  std::map<std::string, Period> oldest;
};

Result<Survey> SurveyPeriods(iceberg::ManifestReader& manifests, const TableMetadata& table) {
  Survey survey;
  std::set<Period> with_data;
  const auto list = LG_TRY(manifests.List(table.current_snapshot()->manifest_list));
  for (const ManifestFile& manifest : *list) {
    Period& oldest = survey.oldest[manifest.path] = {INT64_MAX};
    const auto digest = LG_TRY(PeriodsIn(manifests, table, manifest));
    for (size_t i = 0; i < digest->size(); i += 3) {
      const auto item = [&](size_t offset) { return static_cast<int64_t>((*digest)[i + offset]); };
      const Period period{item(0), item(1)};
      oldest = std::min(oldest, period);
      if (!manifest.holds_deletes) with_data.insert(period);
      survey.bytes[period] += item(2);
    }
  }
  std::erase_if(survey.bytes, [&](const auto& item) { return !with_data.contains(item.first); });
  return survey;
}

auto RulesOf(const table::Settings& settings) {
  return std::tuple(settings.partitions_max_age_ms, settings.partitions_max_count,
                    settings.partitions_max_bytes, settings.automatic_maintenance);
}

// Looks at the head again, so that a partition goes whole whatever was written meanwhile.
Result<std::vector<DataFile>> FilesIn(table::Draft& draft, const Survey& survey,
                                      const std::set<Period>& periods) {
  std::vector<DataFile> files;
  const table::ListPtr list = LG_TRY(draft.ManifestsOf(draft.table().current_snapshot()));
  for (const ManifestFile& manifest : *list) {
    if (!survey.MayHoldAny(manifest, periods)) continue;
    const Dating dating = LG_TRY(Dating::For(draft.table(), manifest));
    const auto take = [&](iceberg::ManifestEntry&& entry) {
      const auto period = entry.is_live() ? dating.Of(entry.file) : std::nullopt;
      if (period && periods.contains(*period)) files.push_back(std::move(entry.file));
      return Status();
    };
    LG_TRY(draft.VisitEntries(manifest, iceberg::Detail::kNoStatistics, take));
  }
  return files;
}

// `table` is the one that still had the files.
void Report(const Context& context, const TableMetadata& table, const std::vector<DataFile>& files,
            const scan::RowCounter::ManifestFilter& may_hold, Work& work) {
  std::set<std::string> names;
  std::unordered_set<std::string_view> paths;
  for (const DataFile& file : files) {
    names.insert(table.DescribePartition(file.spec_id, file.partition));
    work.Count("files", 1);
    work.Count("bytes", file.content_size_bytes.value_or(file.size_bytes));
    paths.insert(file.path);
  }
  work.report["rows"] =
      scan::JsonOrNull(scan::RowCounter(context.store(), context.manifests, table)
                           .Count(
                               table.current_snapshot(),
                               [&](auto& file) { return paths.contains(file.path); }, may_hold));
  work.Count("partitions", std::ssize(names));
  for (const std::string& name : names) work.Mention("names", name);
}

Status TryExpiry(const Context& context, Work& work) {
  work.report = {{"partitions", 0}, {"files", 0}, {"rows", 0}, {"bytes", 0}};
  const table::TablePtr head = LG_TRY(context.committer.Head(work.job.table_id));
  if (!HasPartitionRules(head->settings)) {
    work.report["note"] =
        "no rule is set; see lakegate.partitions.max-age, .max-count and .max-bytes";
    return {};
  }
  if (work.job.automatic && !head->settings.automatic_maintenance) return {};
  if (head->metadata.current_snapshot() == nullptr) return {};
  const Survey survey = LG_TRY(
      context.InBackground([&] { return SurveyPeriods(context.manifests, head->metadata); }));
  if (survey.bytes.empty())
    work.report["note"] = "no file lies in a time partition, so none expires";
  const auto periods = PlanPartitionExpiry(survey.bytes, head->settings, context.NowMs());
  if (periods.empty()) return {};

  table::FileChanges changes{.operation = std::string(iceberg::kDelete)};
  changes.summary.emplace(table::kCommandKey, NameOf(Task::kExpirePartitions));
  bool removes = false;
  TableMetadata before;
  const auto apply = [&](table::Draft& draft) -> Status {
    if (RulesOf(draft.settings()) != RulesOf(head->settings)) {
      return Fail(ErrorKind::kConflict, "the partition rules keep changing");
    }
    before = draft.table();
    changes.removed = LG_TRY(FilesIn(draft, survey, periods));
    LG_TRY(work.NoteRemoval(std::views::transform(changes.removed, &DataFile::path) |
                            std::ranges::to<std::vector>()));
    if (removes && !changes.removed.empty()) LG_TRY(AddSnapshot(draft, changes));
    return {};
  };
  // This also spares the writers a wait for the manifests.
  LG_TRY(context.Commit(head->id, /*dry_run=*/true, apply));
  removes = !work.dry_run;
  if (removes) LG_TRY(context.Commit(head->id, /*dry_run=*/false, apply));
  const auto may_hold = [&](const ManifestFile& manifest) {
    return survey.MayHoldAny(manifest, periods);
  };
  Report(context, before, changes.removed, may_hold, work);
  work.report["cut-off"] = FormatTime(std::ranges::max(periods, {}, &Period::end_ms).end_ms);
  return {};
}

}  // namespace

std::optional<Period> PeriodOf(const iceberg::PartitionSpec& spec,
                               const std::vector<iceberg::Type>& types,
                               const iceberg::Partition& partition) {
  std::optional<Period> finest;
  for (const auto& [field, type, value] : std::views::zip(spec.fields, types, partition)) {
    const int64_t* number = std::get_if<int64_t>(&value);
    const auto period = PeriodOf(field.transform.kind, type.id, number == nullptr ? 0 : *number);
    if (!period) continue;
    if (number == nullptr) return std::nullopt;
    if (!finest || period->end_ms - period->start_ms < finest->end_ms - finest->start_ms) {
      finest = period;
    }
  }
  return finest;
}

std::set<Period> PlanPartitionExpiry(const std::map<Period, int64_t>& bytes,
                                     const table::Settings& settings, int64_t now_ms) {
  std::set<Period> expired;
  int64_t count = 0;
  int64_t total_bytes = 0;
  std::optional<int64_t> kept_from_ms;
  for (const auto& [period, size_bytes] : bytes | std::views::reverse) {
    if (period.start_ms > now_ms) continue;
    total_bytes += size_bytes;
    const bool is_excess = ++count > settings.partitions_max_count.value_or(INT64_MAX) ||
                           total_bytes > settings.partitions_max_bytes.value_or(INT64_MAX);
    const bool is_old =
        now_ms - period.end_ms >= settings.partitions_max_age_ms.value_or(INT64_MAX);
    if (is_old || (is_excess && kept_from_ms && period.end_ms <= *kept_from_ms)) {
      expired.insert(period);
    } else {
      kept_from_ms = period.start_ms;
    }
  }
  return expired;
}

bool HasPartitionRules(const table::Settings& settings) {
  return settings.partitions_max_age_ms || settings.partitions_max_count ||
         settings.partitions_max_bytes;
}

Result<bool> ExpirePartitions(const Context& context, Work& work) {
  for (int tries = 1;; ++tries) {
    const Status status = TryExpiry(context, work);
    if (FailedWith(status, ErrorKind::kConflict) && tries < kMaxTries) continue;
    return status.transform([] { return true; });
  }
}

}  // namespace lakegate::optimize
