#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/units.h"
#include "iceberg/table_metadata.h"

namespace lakegate::table {

inline constexpr std::string_view kMergePrefix = "lakegate.merge.";
inline constexpr std::string_view kSequenceFieldProperty = "lakegate.merge.sequence-field";

enum class MergeEngine { kDeduplicate, kFirstRow, kPartialUpdate, kAggregation };
enum class OnDelete { kDelete, kIgnore, kRetract, kRefuse };
enum class Aggregate {
  kLastValue,
  kLastNonNullValue,
  kFirstValue,
  kFirstNonNullValue,
  kSum,
  kProduct,
  kMin,
  kMax,
  kListAgg,
  kBoolAnd,
  kBoolOr,
};

std::string_view ToString(Aggregate aggregate);

// How one top-level column takes a new value.
struct ColumnRule {
  enum class Role { kValue, kKey, kSequence };

  Role role = Role::kValue;
  Aggregate aggregate = Aggregate::kLastValue;
  // The sequence group that it belongs to or orders.
  std::optional<size_t> group;
  bool ignores_retractions = false;
  std::string delimiter = ",";
};

// A keyed table's lakegate.merge.* properties, bound to its current schema. Columns are given by
// their position in it. docs/reference/keyed-tables.md explains each rule.
struct MergeRules {
  // Fails with kInvalid, naming the property, if one makes no sense for the table or its column.
  static Result<MergeRules> Of(const iceberg::TableMetadata& table);

  // Whether a new row is made from the old row's values too.
  bool combines() const {
    return engine == MergeEngine::kPartialUpdate || engine == MergeEngine::kAggregation;
  }

  MergeEngine engine = MergeEngine::kDeduplicate;
  OnDelete on_delete = OnDelete::kDelete;
  int64_t remember_deletes_ms = 7 * kDayMs;
  std::vector<int> key_ids;  // Field ids, ascending.
  std::vector<size_t> sequence;
  std::vector<std::vector<size_t>> group_sequences;
  std::vector<ColumnRule> columns;
};

// The lakegate.merge.* properties.
StringMap MergeProperties(const StringMap& properties);

// Equal for two versions of a table exactly if their keys and sequence values are comparable.
std::string KeyAndSequenceOf(const iceberg::TableMetadata& table);

}  // namespace lakegate::table
