#include "optimize/edit/erasure_target.h"

#include <arrow/api.h>

#include "base/text.h"
#include "iceberg/evaluator.h"
#include "optimize/edit/row_finder.h"
#include "scan/columns.h"

namespace lakegate::optimize {
namespace {

using iceberg::DataFile;
using iceberg::Expression;
using iceberg::PositionSet;
using iceberg::TableMetadata;

bool HoldsFor(const Expression& predicate, const iceberg::Value& value) {
  const bool is_other = !iceberg::IsNull(value) && !iceberg::IsNan(value);
  const iceberg::Value bound = is_other ? value : iceberg::Value();
  const auto is_value = [&](const iceberg::Value& one) {
    return iceberg::Compare(one, value) == 0;
  };
  if (predicate.op == Expression::Op::kMatches)
    return is_other && predicate.matches(std::get<std::string>(value));
  // Bounds may have been cut short, so the evaluator proves nothing about these two.
  if (predicate.op == Expression::Op::kNotIn && is_other)
    return std::ranges::none_of(predicate.values, is_value);
  if (predicate.op == Expression::Op::kNotStartsWith && is_other)
    return !std::get<std::string>(value).starts_with(std::get<std::string>(predicate.values.at(0)));
  return MayMatch(predicate,
                  {iceberg::IsNull(value), iceberg::IsNan(value), is_other, bound, bound});
}

class MatchingRows final : public ErasureTarget {
 public:
  MatchingRows(const Context& context, scan::DeleteLoader& deletes, const TableMetadata& table,
               std::string_view where, Expression filter)
      : context_(context),
        deletes_(deletes),
        table_(table),
        where_(where),
        filter_(std::move(filter)) {}

  bool MayBeIn(const DataFile& file) const override {
    const iceberg::PartitionSpec* spec = table_.FindSpec(file.spec_id);
    return FileMayMatch(filter_, file) &&
           (spec == nullptr || PartitionMayMatch(PartitionFilter(filter_, *spec), file.partition));
  }

  bool FillsPartitionOf(const DataFile& file) const override {
    const iceberg::PartitionSpec* spec = table_.FindSpec(file.spec_id);
    return spec != nullptr && MayMatchAny(filter_, [&](const Expression& predicate) {
             for (const auto& [field, value] : std::views::zip(spec->fields, file.partition)) {
               if (field.source_id == predicate.field_id &&
                   field.transform.kind == iceberg::Transform::Kind::kIdentity) {
                 return HoldsFor(predicate, value);
               }
             }
             return false;
           });
  }

  std::vector<int> field_ids() const override { return FieldIds(filter_); }

  Result<PositionSet> Find(const scan::FileTask& task, const iceberg::Schema* then) const override {
    // A column that was retyped, or dropped and added again, had another id then.
    if (then != nullptr && !HasItsFieldsIn(*then)) {
      if (Result<Expression> old = iceberg::ParseFilter(where_, *then))
        return LG_TRY(RowFinder::Make(context_, deletes_, table_, then->schema_id, *old))
            .Find(task);
    }
    return LG_TRY(RowFinder::Make(context_, deletes_, table_, table_.current_schema_id, filter_))
        .Find(task);
  }

 private:
  const Context& context_;
  scan::DeleteLoader& deletes_;
  const TableMetadata& table_;
  const std::string where_;
  const Expression filter_;
};

// A dead letter, as far as it can be read.
class Letter {
 public:
  enum class Verdict { kNo, kUnknown, kYes };

  void Add(std::string_view bytes) {
    if (const Result<Json> json = ParseJson(bytes); json && json->is_structured()) {
      Collect("", *json);
    } else {
      texts_.emplace_back(bytes);
    }
  }

  // A letter is judged by what it shows: a part of the filter that it says nothing about counts for
  // neither side.
  Verdict Judge(const Expression& filter, const iceberg::Schema& schema) const {
    if (filter.op == Expression::Op::kEntry)
      return Judge(*filter.entry_test,
                   {.fields = {{0, ToString(filter.values[0], filter.type.fields[0].type)}}});
    if (filter.is_predicate())
      return JudgePredicate(filter, schema.FindField(filter.field_id)->name);
    std::set<Verdict> verdicts;
    for (const Expression& child : filter.children) verdicts.insert(Judge(child, schema));
    const bool is_and = filter.op == Expression::Op::kAnd;
    for (const Verdict verdict : is_and ? std::array{Verdict::kNo, Verdict::kYes}
                                        : std::array{Verdict::kYes, Verdict::kUnknown}) {
      if (verdicts.contains(verdict)) return verdict;
    }
    return is_and || verdicts.empty() ? Verdict::kUnknown : Verdict::kNo;
  }

 private:
  void Collect(const std::string& name, const Json& json) {
    if (json.is_structured()) {
      for (const auto& [key, value] : json.items()) Collect(json.is_object() ? key : name, value);
    } else if (!json.is_null()) {
      members_.emplace(
          AsciiLower(name),
          texts_.emplace_back(json.is_string() ? json.get<std::string>() : ToText(json)));
    }
  }

  static bool HasWord(std::string_view text, std::string_view word, bool is_prefix) {
    // In a binary format a value's neighbours are other values' bytes.
    constexpr size_t kUnmistakableBytes = 6;
    if (word.size() >= kUnmistakableBytes && (!IsUtf8(text) || text.contains('\0')))
      return text.contains(word);
    const auto continues = [&](size_t i) {
      return i < text.size() &&
             (std::isalnum(static_cast<unsigned char>(text[i])) != 0 || text[i] == '_');
    };
    for (size_t at = text.find(word); !word.empty() && at != std::string_view::npos;
         at = text.find(word, at + 1)) {
      if (!continues(at - 1) && (is_prefix || !continues(at + word.size()))) return true;
    }
    return false;
  }

  Verdict JudgePredicate(const Expression& predicate, const std::string& column) const {
    const bool is_prefix = predicate.op == Expression::Op::kStartsWith;
    const bool names_values = is_prefix || predicate.op == Expression::Op::kMatches ||
                              predicate.op == Expression::Op::kIn;
    const auto mentions = [&](const std::string& text) {
      // A pattern that takes any text says nothing about this one.
      if (predicate.op == Expression::Op::kMatches)
        return predicate.matches(text) && !predicate.matches("");
      return names_values &&
             std::ranges::any_of(predicate.values, [&](const iceberg::Value& value) {
               return HasWord(text, ToString(value, predicate.type), is_prefix);
             });
    };
    const auto [first, last] = members_.equal_range(AsciiLower(column));
    for (const std::string& text : std::ranges::subrange(first, last) | std::views::values) {
      const Result<iceberg::Value> value = ParseValue(text, predicate.type);
      if (value ? HoldsFor(predicate, *value) : mentions(text)) return Verdict::kYes;
    }
    if (first == last && !names_values) return Verdict::kUnknown;
    return first == last && std::ranges::any_of(texts_, mentions) ? Verdict::kYes : Verdict::kNo;
  }

  std::multimap<std::string, std::string> members_;
  std::vector<std::string> texts_;
};

class MatchingLetters final : public ErasureTarget {
 public:
  MatchingLetters(const Context& context, std::unique_ptr<scan::TaskReader> reader,
                  const iceberg::Schema& schema, Expression filter, std::vector<int> field_ids)
      : context_(context),
        reader_(std::move(reader)),
        schema_(schema),
        filter_(std::move(filter)),
        field_ids_(std::move(field_ids)) {}

  bool MayBeIn(const DataFile& /*file*/) const override { return true; }
  std::vector<int> field_ids() const override { return field_ids_; }

  Result<PositionSet> Find(const scan::FileTask& task, const iceberg::Schema*) const override {
    PositionSet found;
    LG_TRY(VisitWithPositions(
        context_, *reader_, task,
        [&](const arrow::RecordBatch& batch, std::span<const int64_t> positions) {
          for (const auto [row, position] : std::views::enumerate(positions)) {
            Letter letter;
            for (const auto& column : batch.columns() | std::views::take(field_ids_.size())) {
              if (column->IsValid(row))
                letter.Add(static_cast<const arrow::BinaryArray&>(*column).GetView(row));
            }
            if (letter.Judge(filter_, schema_) == Letter::Verdict::kYes)
              found.add(static_cast<uint64_t>(position));
          }
          return Status();
        }));
    return found;
  }

 private:
  const Context& context_;
  const std::unique_ptr<scan::TaskReader> reader_;
  const iceberg::Schema& schema_;
  const Expression filter_;
  const std::vector<int> field_ids_;
};

}  // namespace

Result<std::unique_ptr<ErasureTarget>> RowsWhere(const Context& context,
                                                 scan::DeleteLoader& deletes,
                                                 const TableMetadata& table,
                                                 std::string_view where) {
  return std::make_unique<MatchingRows>(context, deletes, table, where,
                                        LG_TRY(ParseWhere(where, table.schema())));
}

Result<std::unique_ptr<ErasureTarget>> LettersWhere(const Context& context,
                                                    scan::DeleteLoader& deletes,
                                                    const TableMetadata& letters,
                                                    const iceberg::Schema& schema,
                                                    std::string_view where) {
  std::vector<int> ids;
  for (const std::string_view name : {"original", "key"}) {
    const iceberg::Field* field = letters.schema().FindField(name);
    if (field == nullptr || field->type.id != iceberg::TypeId::kBinary)
      return Invalid("the table of dead letters has no binary column '{}'", name);
    ids.push_back(field->id);
  }
  iceberg::Schema read = scan::SelectFields(letters.schema(), ids);
  read.fields.push_back(scan::PositionField());
  return std::make_unique<MatchingLetters>(
      context, LG_TRY(scan::TaskReader::Make(context.store(), deletes, letters, read)), schema,
      LG_TRY(ParseWhere(where, schema)), std::move(ids));
}

const ErasureTarget& NoRows() {
  struct None final : ErasureTarget {
    bool MayBeIn(const DataFile& /*file*/) const override { return false; }
    std::vector<int> field_ids() const override { return {}; }
    Result<PositionSet> Find(const scan::FileTask& /*task*/,
                             const iceberg::Schema* /*then*/) const override {
      return {};
    }
  };
  static const None kNone;
  return kNone;
}

}  // namespace lakegate::optimize
