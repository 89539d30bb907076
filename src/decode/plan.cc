#include "decode/plan.h"

#include <arrow/type.h>

#include "base/lru_cache.h"
#include "base/names.h"
#include "base/text.h"
#include "base/units.h"
#include "datafile/arrow_schema.h"
#include "datafile/nested_array.h"
#include "decode/limits.h"
#include "decode/row_policy.h"

namespace lakegate::decode {
namespace {

using iceberg::TypeId;

constexpr int64_t kPlanCacheBytes = 8 * kMiB;
constexpr int64_t kPlanBytesPerKeyByte = 24;

void AppendKey(const std::vector<iceberg::Field>& fields, std::string& key) {
  for (const iceberg::Field& field : fields) {
    const iceberg::Type& type = field.type;
    const std::array numbers = {field.id,
                                int(type.id),
                                type.precision,
                                type.scale,
                                type.length,
                                int{field.required},
                                int(type.fields.size()),
                                int(field.name.size()),
                                int(field.write_default.size())};
    key.append(reinterpret_cast<const char*>(numbers.data()), sizeof numbers);
    key.append(field.name).append(field.write_default);
    AppendKey(type.fields, key);
  }
}

Status AddChildren(Node& node, bool table_is_full) {
  node.is_full = table_is_full || node.type.fields.size() >=
                                      (node.path.empty() ? kMaxKeysOfARow : kMaxKeysOfAStruct);
  node.value_bytes =
      node.type.id == TypeId::kBoolean ? 1 : std::max(0, node.arrow_type->byte_width());
  node.slot_bytes = std::max<int64_t>(node.value_bytes, sizeof(int32_t)) + 1;
  node.entry_bytes = node.value_bytes + 8;
  const arrow::FieldVector& arrow_fields = datafile::ChildFields(*node.arrow_type);
  for (size_t i = 0; i < node.type.fields.size(); ++i) {
    const iceberg::Field& field = node.type.fields[i];
    Node child{.field_id = field.id,
               .key = PaddedKey(field.name),
               .name = field.name,
               .path = ChildPath(node.path, field.name),
               .type = field.type,
               .required = !arrow_fields[i]->nullable(),
               .arrow_type = arrow_fields[i]->type()};
    if (!field.write_default.empty() && !field.type.is_nested()) {
      child.write_default =
          LG_TRY(iceberg::ValueFromJson(LG_TRY(ParseJson(field.write_default)), field.type));
    }
    LG_TRY(AddChildren(child, table_is_full));
    if (node.type.id == TypeId::kStruct) {
      node.slot_bytes += child.slot_bytes;
      node.entry_bytes += child.entry_bytes;
    }
    node.positions.emplace(field.name, i);
    const auto [folded, is_first] = node.folded_positions.emplace(FoldName(field.name), i);
    if (!is_first) folded->second = -1;
    node.children.push_back(std::move(child));
  }
  return {};
}

}  // namespace

bool IsReservedName(std::string_view name) {
  return name == kRescuedColumn || name == "_change" || name == "_unchanged";
}

int Node::Find(std::string_view child_name) const {
  if (const auto found = positions.find(child_name); found != positions.end()) return found->second;
  if (positions.empty()) return -1;
  const auto found = folded_positions.find(FoldName(child_name));
  return found == folded_positions.end() ? -1 : found->second;
}

Result<std::shared_ptr<const Plan>> Plan::For(const iceberg::Schema& schema) {
  static LruCache<Plan> cache(kPlanCacheBytes);
  std::string key;
  AppendKey(schema.fields, key);
  if (auto cached = cache.Find(key)) return cached;
  auto plan = std::make_shared<Plan>();
  plan->arrow_schema = LG_TRY(datafile::ToArrowSchema(schema));
  plan->row.type.fields = schema.fields;
  plan->row.arrow_type = arrow::struct_(plan->arrow_schema->fields());
  int fields = 0;
  VisitFields(schema.fields, [&](const iceberg::Field&) { ++fields; });
  LG_TRY(AddChildren(plan->row, fields >= kMaxColumns));
  cache.Insert(key, plan, std::ssize(key) * kPlanBytesPerKeyByte);
  return plan;
}

std::string ChildPath(std::string_view parent, std::string_view name) {
  return parent.empty() ? std::string(name) : fmt::format("{}.{}", parent, name);
}

std::unexpected<Error> MissingValue(const Node& node) {
  return Invalid("column \"{}\" is required but is null or missing; send a value of type {}",
                 Excerpt(node.path), Excerpt(ToString(node.type)));
}

std::unexpected<Error> NoSuchColumn(const Node& parent, std::string_view name) {
  if (parent.is_full) {
    return Invalid(
        "the table has no column \"{}\", and too many columns to gain one from a key; send such "
        "keys within a column of type map<string, string>",
        Excerpt(ChildPath(parent.path, name)));
  }
  return Invalid("the table has no column \"{}\"; add it to the table or leave the field out",
                 Excerpt(ChildPath(parent.path, name)));
}

std::unexpected<Error> Misfit(const Node& node, std::string_view value, std::string_view advice) {
  return Invalid("column \"{}\": expected {}, got {}; {}", Excerpt(node.path),
                 Excerpt(ToString(node.type)), value, advice);
}

}  // namespace lakegate::decode
