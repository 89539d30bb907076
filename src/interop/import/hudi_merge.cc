#include "interop/import/hudi_merge.h"

#include <unordered_map>

#include <arrow/api.h>

#include "base/text.h"
#include "codec/avro/schema.h"
#include "datafile/arrow_value.h"
#include "interop/import/deleted_rows.h"
#include "interop/import/file_rows.h"
#include "interop/import/hudi_schema.h"

namespace lakegate::interop::imports {
namespace {

using iceberg::Field;
using iceberg::PositionSet;
using iceberg::TypeId;
using iceberg::Value;

// The memory of a map entry besides its key, and of each ordering value besides its text.
constexpr int64_t kLoggedKeyBytes = 160;
constexpr int64_t kOrderingBytes = 64;
// The memory of a parsed schema, for each byte of its text.
constexpr int64_t kParsedBytesPerByte = 16;

enum WantedColumn { kKeyColumn, kOperationColumn, kIsDeletedColumn, kFirstOrderingColumn };

// One version of a key, or its delete.
struct KeyVersion {
  std::vector<Value> ordering;
  bool deletes = false;
  // A delete without an ordering value removes whatever came before it, and keeps nothing out.
  bool is_unordered = false;
  bool is_in_base = false;
  size_t file = 0;
  uint64_t row = 0;
};

// Nothing if a value is missing.
std::optional<bool> IsOlder(const KeyVersion& a, const KeyVersion& b) {
  for (size_t i = 0; i < a.ordering.size(); ++i) {
    if (iceberg::IsNull(a.ordering[i]) || iceberg::IsNull(b.ordering[i])) return std::nullopt;
    if (const auto order = iceberg::Compare(a.ordering[i], b.ordering[i]); order != 0)
      return order < 0;
  }
  return false;
}

// Whether `later`, which was written after `earlier`, takes its place.
Result<bool> Supersedes(const HudiMergeRules& rules, const KeyVersion& later,
                        const KeyVersion& earlier) {
  if (later.is_unordered || earlier.is_unordered) return true;
  const std::optional<bool> is_older = IsOlder(later, earlier);
  if (!is_older && rules.by_event_time)
    return NeedsCompaction("merging by an ordering value that is null or of another type");
  if (is_older != true) return true;
  // Hudi 0.x orders the records within logs in either mode, but deletes only against those records.
  const bool old_hudi_takes_it =
      earlier.deletes || (earlier.is_in_base && (later.deletes || !rules.by_event_time));
  if (rules.is_before_1_0 && old_hudi_takes_it == rules.by_event_time)
    return NeedsCompaction("a late record or delete that Hudi 0.x and 1.x merge differently");
  return !rules.by_event_time;
}

// Gives a delete's ordering value the form that the column's values have, or null if it has none.
Value AsColumnValue(const HudiOrdering& ordering, const iceberg::Type& column, bool has_micros) {
  const bool is_timestamp = column.id == TypeId::kTimestamp || column.id == TypeId::kTimestampTz;
  switch (ordering.type) {
    case TypeId::kInt:
      if (column.id == TypeId::kDate || column.id == TypeId::kLong) return ordering.value;
      break;
    case TypeId::kLong:
      if (is_timestamp && has_micros) return ordering.value;
      break;
    case TypeId::kTimestampTz:
      return is_timestamp ? ordering.value : Value();
    case TypeId::kDecimal: {
      if (column.id != TypeId::kDecimal || column.scale > kHudiDeleteScale) return {};
      iceberg::Int128 unit = 1;
      for (int scale = column.scale; scale < kHudiDeleteScale; ++scale) unit *= 10;
      const auto unscaled = std::get<iceberg::Int128>(ordering.value);
      return unscaled % unit == 0 ? Value(unscaled / unit) : Value();
    }
    default:
      break;
  }
  return ordering.type == column.id ? ordering.value : Value();
}

// Hudi gives a delete the int 0 if it has no ordering value.
bool MeansNoOrdering(TypeId type, const Value& value) {
  return iceberg::IsNull(value) || (type == TypeId::kInt && value == Value(int64_t{0}));
}

}  // namespace

Result<HudiMergeRules> HudiMergeRules::Of(const StringMap& properties,
                                          const iceberg::Schema& schema) {
  constexpr std::string_view kPackage = "org.apache.hudi.common.model.";
  constexpr std::string_view kOwnStrategies[] = {"", "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5",
                                                 "ce9acb64-bde0-424c-9b91-f6ebba25356d",
                                                 "00000000-0000-0000-0000-000000000000"};
  // A property may have had an earlier name.
  const auto property = [&](std::string_view key, std::string_view earlier = "") {
    auto found = properties.find(key);
    if (found == properties.end()) found = properties.find(earlier);
    return found == properties.end() ? std::string() : found->second;
  };
  const auto refuse = [](std::string_view what, std::string_view name) {
    return NeedsCompaction(fmt::format("merging logs with {} '{}'", what, Excerpt(name, 200)));
  };
  for (const auto& [key, value] : properties) {
    if (key.starts_with("hoodie.record.merge.property.") ||
        (key == "hoodie.table.partial.update.mode" && value != "NONE") ||
        (key == "hoodie.populate.meta.fields" && AsciiLower(value) == "false")) {
      return refuse("the setting", fmt::format("{}={}", key, value));
    }
  }
  const std::string strategy =
      property("hoodie.record.merge.strategy.id", "hoodie.compaction.record.merger.strategy");
  if (!std::ranges::contains(kOwnStrategies, strategy)) return refuse("the merger", strategy);

  HudiMergeRules rules;
  rules.is_before_1_0 = ParseInteger(property("hoodie.table.version")).value_or(0) < 8;
  std::string mode = property("hoodie.record.merge.mode");
  if (const std::string payload = property("hoodie.compaction.payload.class"); !payload.empty()) {
    const std::string name = payload.starts_with(kPackage) ? payload.substr(kPackage.size()) : "";
    const bool is_ordered = name == "DefaultHoodieRecordPayload" || name == "EventTimeAvroPayload";
    if (!is_ordered && name != "OverwriteWithLatestAvroPayload")
      return refuse("the payload class", payload);
    if (mode.empty() || rules.is_before_1_0)
      mode = is_ordered ? "EVENT_TIME_ORDERING" : "COMMIT_TIME_ORDERING";
  }
  std::vector<std::string> names =
      Split(property("hoodie.table.ordering.fields", "hoodie.table.precombine.field"), ',');
  std::erase(names, "");
  if (mode.empty() && names.empty()) return rules;
  rules.by_event_time = mode == "EVENT_TIME_ORDERING";
  if (!rules.by_event_time && mode != "COMMIT_TIME_ORDERING") return refuse("the merge mode", mode);
  if (!rules.by_event_time && !rules.is_before_1_0) return rules;
  for (const std::string& name : names) {
    const Field* field = FindNamed(schema.fields, name);
    // Hudi 0.x records the name "ts" for a table that has no ordering column.
    if (field == nullptr && !rules.by_event_time && !name.contains('.')) continue;
    // Java orders bytes as signed numbers.
    if (field == nullptr || field->type.is_nested() || field->type.id == TypeId::kBinary ||
        field->type.id == TypeId::kFixed) {
      return refuse("the nested, binary or missing ordering column", name);
    }
    if (FindNamed(rules.ordering, name) == nullptr) rules.ordering.push_back(*field);
  }
  return rules;
}

// Hudi first finds each key's winner within the logs, and then sets that against the base file.
class HudiMerger::Group {
 public:
  explicit Group(HudiMerger& merger)
      : merger_(merger),
        context_(merger.context_),
        rules_(merger.rules_),
        has_micros_(!merger.avro_schema_.contains("timestamp-millis")) {}

  Status AddRecords(SourceFile file) {
    file.rows = LG_TRY(Visit(file, [&](std::string_view key, KeyVersion version) {
      version.file = files_.size();
      return Offer(key, std::move(version));
    }));
    files_.push_back(std::move(file));
    return {};
  }

  Status AddDelete(std::string_view key, std::span<const HudiOrdering> values) {
    // A delete that lacks an ordering value is not weakened by a later one that has one.
    const auto known = logged_.find(std::string(key));
    if (known != logged_.end() && known->second.winner.is_unordered) return {};
    KeyVersion version{.ordering = std::vector<Value>(rules_.ordering.size()), .deletes = true};
    version.is_unordered =
        values.empty() || (values.size() == 1 && MeansNoOrdering(values[0].type, values[0].value));
    for (size_t i = 0; i < values.size() && values.size() == rules_.ordering.size(); ++i)
      version.ordering[i] = AsColumnValue(values[i], rules_.ordering[i].type, has_micros_);
    return Offer(key, std::move(version));
  }

  // Call it after the logs are added.
  Status MarkBase(SourceFile& base) {
    PositionSet deleted;
    LG_TRY(Visit(base, [&](std::string_view key, KeyVersion version) -> Status {
      const auto found = logged_.find(std::string(key));
      if (found == logged_.end()) return {};
      Logged& logged = found->second;
      // Which of the rows Hudi replaces depends on its version and on its reader's settings.
      if (std::exchange(logged.has_base_row, true)) {
        return NeedsCompaction(
            fmt::format("a change to the key '{}', which has several rows,", Excerpt(key)));
      }
      version.is_in_base = true;
      version.deletes = version.is_unordered = false;
      logged.has_lost = !LG_TRY(Supersedes(rules_, logged.winner, version));
      if (!logged.has_lost) deleted.add(version.row);
      return {};
    }));
    return Mark(base, std::move(deleted));
  }

  // Gives the blocks of which the table shows a record.
  Result<std::vector<SourceFile>> MarkBlocks() && {
    std::vector<PositionSet> shown(files_.size());
    for (const auto& [key, logged] : logged_) {
      if (!logged.winner.deletes && !logged.has_lost)
        shown[logged.winner.file].add(logged.winner.row);
    }
    std::vector<SourceFile> files;
    for (size_t i = 0; i < files_.size(); ++i) {
      if (shown[i].isEmpty()) continue;
      PositionSet deleted;
      deleted.addRange(0, *files_[i].rows);
      deleted -= shown[i];
      LG_TRY(Mark(files_[i], std::move(deleted)));
      files.push_back(std::move(files_[i]));
    }
    return files;
  }

 private:
  struct Logged {
    KeyVersion winner;
    bool has_base_row = false;
    bool has_lost = false;  // To the base file's row.
  };

  // Gives the number of records.
  Result<int64_t> Visit(const SourceFile& file,
                        const std::function<Status(std::string_view, KeyVersion)>& visit) const {
    uint64_t row = 0;
    const auto visit_batch = [&](const std::shared_ptr<arrow::RecordBatch>& batch) -> Status {
      const arrow::ArrayVector& columns = batch->columns();
      const arrow::StringArray keys(columns[kKeyColumn]->data());
      const arrow::StringArray operations(columns[kOperationColumn]->data());
      const arrow::BooleanArray marks(columns[kIsDeletedColumn]->data());
      for (int64_t i = 0; i < batch->num_rows(); ++i) {
        if (keys.IsNull(i)) return NeedsCompaction("a record without _hoodie_record_key");
        KeyVersion version{.row = row++};
        for (const auto& column : std::span(columns).subspan(kFirstOrderingColumn))
          version.ordering.push_back(datafile::ValueAt(*column, i));
        version.deletes = marks[i] == true || operations[i] == "D" || operations[i] == "-U";
        version.is_unordered = version.deletes && rules_.ordering.size() == 1 &&
                               MeansNoOrdering(rules_.ordering[0].type.id, version.ordering[0]);
        LG_TRY(visit(keys.GetView(i), std::move(version)));
      }
      return {};
    };
    const Layout layout{merger_.wanted_.fields};
    LG_TRY(VisitRows(context_, file, {merger_.wanted_, layout}, visit_batch));
    return static_cast<int64_t>(row);
  }

  static int64_t SizeOf(const KeyVersion& version) {
    int64_t bytes = 0;
    for (const Value& value : version.ordering) {
      const auto* text = std::get_if<std::string>(&value);
      bytes += kOrderingBytes + (text == nullptr ? 0 : std::ssize(*text));
    }
    return bytes;
  }

  Status Offer(std::string_view key, KeyVersion version) {
    const auto [known, is_new] = logged_.try_emplace(std::string(key));
    KeyVersion& winner = known->second.winner;
    if (is_new) bytes_ += kLoggedKeyBytes + std::ssize(key);
    if (!is_new && !LG_TRY(Supersedes(rules_, version, winner))) return {};
    bytes_ += SizeOf(version) - SizeOf(winner);
    winner = std::move(version);
    if (bytes_ <= context_.memory_bytes / 2) return {};
    return Fail(ErrorKind::kTooLarge,
                "a file group's logs have too many keys for this --memory-limit; compact the "
                "table with Hudi");
  }

  Status Mark(SourceFile& file, PositionSet deleted) {
    if (deleted.isEmpty()) return {};
    return merger_.Keep(SetDeleted(file, std::move(deleted)));
  }

  HudiMerger& merger_;
  const Context& context_;
  const HudiMergeRules& rules_;
  // Whether a plain number that stands for a timestamp is sure to count microseconds.
  const bool has_micros_;
  std::vector<SourceFile> files_;
  std::unordered_map<std::string, Logged> logged_;
  int64_t bytes_ = 0;
};

HudiMerger::HudiMerger(const Context& context, HudiMergeRules rules, std::string avro_schema)
    : context_(context), rules_(std::move(rules)), avro_schema_(std::move(avro_schema)) {
  wanted_.fields = {{kNoId, "_hoodie_record_key", {TypeId::kString}},
                    {kNoId, "_hoodie_operation", {TypeId::kString}},
                    {kNoId, "_hoodie_is_deleted", {TypeId::kBoolean}}};
  for (const Field& field : rules_.ordering)
    wanted_.fields.push_back({kNoId, field.name, field.type});
  FillIds(wanted_.fields);
}

Result<std::vector<SourceFile>> HudiMerger::Merge(std::optional<SourceFile> base,
                                                  std::span<const HudiLog> logs,
                                                  std::span<const HudiBlock> blocks) {
  Group group(*this);
  const auto add = [&](const HudiBlock& block, const std::string& uri) -> Status {
    LG_TRY(context_.check_running());
    if (block.kind == HudiBlock::Kind::kDeletes)
      return VisitHudiDeletes(context_, uri, block, std::bind_front(&Group::AddDelete, &group));
    auto schema = LG_TRY(ParseBlockSchema(*block.schema));
    if (block.kind == HudiBlock::Kind::kParquet) schema = nullptr;
    return group.AddRecords({.uri = uri,
                             .deletes_id = fmt::format("{}@{}:", block.instant, block.offset),
                             .block = LogBlock{block.offset, block.size_bytes, std::move(schema)}});
  };
  for (const HudiBlock& block : blocks) {
    const std::string& uri = logs[block.log].uri;
    LG_TRY(WithContext(add(block, uri), Printable(uri)));
  }
  if (base) LG_TRY(WithContext(group.MarkBase(*base), Printable(base->uri)));
  std::vector<SourceFile> files = LG_TRY(std::move(group).MarkBlocks());
  if (base) files.insert(files.begin(), *std::move(base));
  return files;
}

Result<avro::NodePtr> HudiMerger::ParseBlockSchema(const std::string& text) {
  if (const auto known = block_schemas_.find(text); known != block_schemas_.end())
    return known->second;
  LG_TRY(Keep(kParsedBytesPerByte * std::ssize(text)));
  avro::NodePtr schema = LG_TRY(avro::ParseSchema(text));
  if (const auto column = LG_TRY(FindReinterpreted(avro_schema_, text))) {
    return NeedsCompaction(fmt::format(
        "a log from before column '{}' got its default, alias or unit", Excerpt(*column)));
  }
  return block_schemas_[text] = std::move(schema);
}

Status HudiMerger::Keep(int64_t bytes) {
  kept_bytes_ += bytes;
  if (kept_bytes_ <= context_.memory_bytes / 8) return {};
  return Fail(ErrorKind::kTooLarge,
              "the logs change too much for this --memory-limit; compact the table with Hudi");
}

}  // namespace lakegate::interop::imports
