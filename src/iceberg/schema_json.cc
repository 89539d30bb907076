#include "base/text.h"
#include "iceberg/schema.h"

namespace lakegate::iceberg {
namespace {

Result<Type> TypeAt(const Json& json, std::string_view key) {
  const Json* type = Member(json, key);
  if (type == nullptr) return Invalid("'{}' is missing", key);
  return TypeFromJson(*type);
}

std::string TextAt(const Json& json, std::string_view key) {
  const Json* value = Member(json, key);
  return value == nullptr ? "" : ToText(*value);
}

Result<std::vector<Field>> FieldsFromJson(const Json& json) {
  if (Member(json, "fields") == nullptr) return Invalid("'fields' is missing");
  std::vector<Field> fields;
  for (const Json& item : *LG_TRY(GetArray(json, "fields"))) {
    Field& field = fields.emplace_back();
    field.name = LG_TRY(Get<std::string>(item, "name"));
    field.id = LG_TRY(Get<int>(item, "id"));
    field.type = LG_TRY(WithContext(TypeAt(item, "type"), Excerpt(field.name)));
    field.required = LG_TRY(Get<bool>(item, "required"));
    field.doc = LG_TRY(GetOr<std::string>(item, "doc", ""));
    field.initial_default = TextAt(item, "initial-default");
    field.write_default = TextAt(item, "write-default");
  }
  return fields;
}

// A list's element, or a map's key or value.
Result<Field> PartFromJson(const Json& json, const std::string& name) {
  Field field{.name = name};
  field.id = LG_TRY(Get<int>(json, name + "-id"));
  field.type = LG_TRY(TypeAt(json, name));
  field.required = name == "key" || LG_TRY(Get<bool>(json, name + "-required"));
  return field;
}

Json StructToJson(const std::vector<Field>& fields) {
  Json json;
  json["type"] = "struct";
  Json& items = json["fields"] = Json::array();
  for (const Field& field : fields) {
    Json& item = items.emplace_back();
    item["id"] = field.id;
    item["name"] = field.name;
    item["required"] = field.required;
    item["type"] = ToJson(field.type);
    if (!field.doc.empty()) item["doc"] = field.doc;
    if (!field.initial_default.empty())
      item["initial-default"] = Json::parse(field.initial_default);
    if (!field.write_default.empty()) item["write-default"] = Json::parse(field.write_default);
  }
  return json;
}

}  // namespace

Result<Type> TypeFromJson(const Json& json) {
  if (json.is_string()) return ParsePrimitiveType(json.get_ref<const std::string&>());
  const auto kind = LG_TRY(Get<std::string>(json, "type"));
  Type type;
  if (kind == "struct") {
    type.fields = LG_TRY(FieldsFromJson(json));
  } else if (kind == "list") {
    type.id = TypeId::kList;
    type.fields.push_back(LG_TRY(PartFromJson(json, "element")));
  } else if (kind == "map") {
    type.id = TypeId::kMap;
    type.fields.push_back(LG_TRY(PartFromJson(json, "key")));
    type.fields.push_back(LG_TRY(PartFromJson(json, "value")));
  } else {
    return Invalid("'{}' is not struct, list or map", Excerpt(kind));
  }
  return type;
}

Result<Schema> SchemaFromJson(const Json& json) {
  Schema schema;
  schema.schema_id = LG_TRY(GetOr(json, "schema-id", 0));
  schema.fields = LG_TRY(WithContext(FieldsFromJson(json), "schema"));
  schema.identifier_field_ids = LG_TRY(GetOr<std::vector<int>>(json, "identifier-field-ids", {}));
  return schema;
}

Json ToJson(const Type& type) {
  if (!type.is_nested()) return ToString(type);
  if (type.id == TypeId::kStruct) return StructToJson(type.fields);
  const bool is_list = type.id == TypeId::kList;
  Json json;
  json["type"] = is_list ? "list" : "map";
  for (const Field& part : type.fields) {
    const bool is_last = &part == &type.fields.back();
    const std::string name = is_list ? "element" : is_last ? "value" : "key";
    json[name + "-id"] = part.id;
    json[name] = ToJson(part.type);
    if (is_last) json[name + "-required"] = part.required;
  }
  return json;
}

Json ToJson(const Schema& schema) {
  Json json = StructToJson(schema.fields);
  json["schema-id"] = schema.schema_id;
  if (!schema.identifier_field_ids.empty()) {
    json["identifier-field-ids"] = schema.identifier_field_ids;
  }
  return json;
}

}  // namespace lakegate::iceberg
