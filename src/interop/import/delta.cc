#include <chrono>

#include "base/text.h"
#include "interop/delta/log.h"
#include "interop/delta/z85.h"
#include "interop/import/deleted_rows.h"
#include "interop/import/delta_log.h"
#include "interop/import/source.h"

namespace lakegate::interop::imports {
namespace {

using iceberg::Field;
using iceberg::Type;
using iceberg::TypeId;

constexpr int kMaxReaderVersion = 3;

constexpr std::string_view kReaderFeatures[] = {"columnMapping",
                                                "deletionVectors",
                                                "timestampNtz",
                                                "typeWidening",
                                                "typeWidening-preview",
                                                "v2Checkpoint",
                                                "vacuumProtocolCheck",
                                                "variantType",
                                                "variantType-preview",
                                                "variantShredding",
                                                "variantShredding-preview"};

Status CheckProtocol(const Json& protocol) {
  const int version = LG_TRY(Get<int>(protocol, "minReaderVersion"));
  if (version > kMaxReaderVersion) {
    return Unsupported(fmt::format("Delta reader version {}", version));
  }
  for (const std::string& feature :
       LG_TRY(GetOr<std::vector<std::string>>(protocol, "readerFeatures", {}))) {
    if (std::ranges::contains(kReaderFeatures, feature)) continue;
    return Unsupported(fmt::format("the Delta feature '{}'", Excerpt(feature)));
  }
  return {};
}

struct SchemaReader {
  Result<std::vector<Field>> Fields(const Json& record) {
    std::vector<Field> fields;
    for (const Json& json : *LG_TRY(GetArray(record, "fields"))) {
      const auto name = LG_TRY(Get<std::string>(json, "name"));
      Field field = LG_TRY(Child(json, "type", "nullable", name));
      const Json metadata = json.value("metadata", Json::object());
      field.name = name;
      field.doc = GetOr<std::string>(metadata, "comment", "").value_or("");
      has_rules = has_rules || metadata.contains("delta.generationExpression") ||
                  metadata.contains("delta.invariants") ||
                  metadata.contains("delta.identity.start") || metadata.contains("CURRENT_DEFAULT");
      if (is_mapped) field.id = LG_TRY(Get<int>(metadata, "delta.columnMapping.id"));
      if (is_mapped && is_physical) {
        field.name = LG_TRY(Get<std::string>(metadata, "delta.columnMapping.physicalName"));
      }
      fields.push_back(std::move(field));
    }
    return fields;
  }

  Result<Field> Child(const Json& parent, std::string_view type_key, std::string_view null_key,
                      const std::string& column) {
    const Json* type = Member(parent, type_key);
    if (type == nullptr) return Invalid("column '{}' has no type", Excerpt(column));
    return Field{kNoId, "", LG_TRY(TypeOf(*type, column)), !LG_TRY(GetOr(parent, null_key, true))};
  }

  Result<Type> TypeOf(const Json& json, const std::string& column) {
    // A void column is in no file, so it reads as null under any type.
    static const std::map<std::string, TypeId> kTypes = {{"boolean", TypeId::kBoolean},
                                                         {"byte", TypeId::kInt},
                                                         {"short", TypeId::kInt},
                                                         {"integer", TypeId::kInt},
                                                         {"long", TypeId::kLong},
                                                         {"float", TypeId::kFloat},
                                                         {"double", TypeId::kDouble},
                                                         {"date", TypeId::kDate},
                                                         {"timestamp", TypeId::kTimestampTz},
                                                         {"timestamp_ntz", TypeId::kTimestamp},
                                                         {"string", TypeId::kString},
                                                         {"binary", TypeId::kBinary},
                                                         {"variant", TypeId::kVariant},
                                                         {"void", TypeId::kString}};
    const auto name =
        json.is_string() ? json.get<std::string>() : LG_TRY(Get<std::string>(json, "type"));
    if (const auto found = kTypes.find(name); found != kTypes.end()) return Type{found->second};
    if (name.starts_with("decimal(")) return iceberg::ParsePrimitiveType(name);
    if (name == "struct") return Type{.fields = LG_TRY(Fields(json))};
    if (name == "array") return ListOf(LG_TRY(Child(json, "elementType", "containsNull", column)));
    if (name == "map") {
      Field key = LG_TRY(Child(json, "keyType", "", column));
      return MapOf(std::move(key), LG_TRY(Child(json, "valueType", "valueContainsNull", column)));
    }
    return Unsupported(
        fmt::format("the Delta type '{}' of column '{}'", Excerpt(name), Excerpt(column)));
  }

  bool is_mapped = false;
  bool is_physical = false;
  bool has_rules = false;
};

// Gives the vector in Iceberg's framing, which is also how Delta frames a vector in a file.
Result<std::string> VectorBlock(storage::ObjectStore& store, const std::string& folder,
                                const Json& vector) {
  constexpr size_t kUuidDigits = 20;
  const auto storage_type = LG_TRY(Get<std::string>(vector, "storageType"));
  const auto text = LG_TRY(Get<std::string>(vector, "pathOrInlineDv"));
  const auto offset = LG_TRY(GetOr<int64_t>(vector, "offset", 1));
  if (storage_type == "i") {
    const std::string body =
        LG_TRY(delta::DecodeZ85(text)).substr(0, LG_TRY(Get<int>(vector, "sizeInBytes")));
    return iceberg::FrameVector(body);
  }
  if (storage_type == "p") return ReadVectorBlock(store, delta::ResolvePath(folder, text), offset);
  if (storage_type != "u" || text.size() < kUuidDigits) {
    return Unsupported(fmt::format("the deletion vector {}", Excerpt(ToText(vector), 200)));
  }
  const std::string prefix = text.substr(0, text.size() - kUuidDigits);
  const iceberg::Value uuid = LG_TRY(delta::DecodeZ85(text.substr(prefix.size())));
  return ReadVectorBlock(
      store,
      fmt::format("{}/{}{}deletion_vector_{}.bin", folder, prefix, prefix.empty() ? "" : "/",
                  iceberg::ToString(uuid, {TypeId::kUuid})),
      offset);
}

Result<const std::chrono::time_zone*> FindZone(const std::string& name) {
  if (name.empty()) return nullptr;
  try {
    return std::chrono::locate_zone(name);
  } catch (const std::runtime_error&) {
    return Invalid("the time zone '{}' is unknown; give one such as UTC or Europe/Berlin",
                   Excerpt(name));
  }
}

// A value without an offset is in the zone of the program that wrote it, which the log omits.
Result<iceberg::Value> ParseInstant(const std::string& text, const std::chrono::time_zone* zone) {
  iceberg::Value value = LG_TRY(iceberg::ParseValue(text, {TypeId::kTimestampTz}));
  if (text.find_first_of("Z+-", text.find(':')) != std::string::npos) return value;
  if (zone == nullptr) {
    return Invalid(
        "the partition value '{}' is in the time zone of the table's writers, which Delta does not "
        "record; name it with --time-zone (for Spark, the session's zone)",
        Excerpt(text));
  }
  const std::chrono::microseconds local(std::get<int64_t>(value));
  const std::chrono::local_info info =
      zone->get_info(std::chrono::local_time<std::chrono::microseconds>(local));
  if (info.result != std::chrono::local_info::unique) {
    return Invalid(
        "the partition value '{}' falls in a change of the clocks in {}, so its instant is unknown",
        Excerpt(text), zone->name());
  }
  return iceberg::Value(int64_t{(local - info.first.offset).count()});
}

Result<iceberg::Partition> PartitionOf(const Source& source, const std::string& values_text,
                                       const std::chrono::time_zone* zone) {
  iceberg::Partition partition;
  if (source.partition_ids.empty()) return partition;
  const Json values = LG_TRY(ParseJson(values_text));
  for (const int id : source.partition_ids) {
    const Field& field = *std::ranges::find(source.layouts[0].fields, id, &Field::id);
    const auto text = LG_TRY(GetOr<std::string>(values, field.name, ""));
    if (text.empty()) {
      partition.emplace_back();
    } else if (field.type.id == TypeId::kBinary) {
      partition.emplace_back(text);
    } else if (field.type.id == TypeId::kTimestampTz) {
      partition.push_back(LG_TRY(ParseInstant(text, zone)));
    } else {
      partition.push_back(LG_TRY(iceberg::ParseValue(text, field.type)));
    }
  }
  return partition;
}

Status ReadMetadata(const Json& metadata, Source& source) {
  const Json format = metadata.value("format", Json::object());
  if (const auto provider = LG_TRY(GetOr<std::string>(format, "provider", "parquet"));
      provider != "parquet") {
    return Unsupported(fmt::format("the Delta file format '{}'", Excerpt(provider)));
  }
  const Json configuration = metadata.value("configuration", Json::object());
  const std::string mode =
      AsciiLower(LG_TRY(GetOr<std::string>(configuration, "delta.columnMapping.mode", "none")));
  if (mode != "none" && mode != "name" && mode != "id") {
    return Unsupported(fmt::format("the Delta column mapping mode '{}'", Excerpt(mode)));
  }
  const Json schema = LG_TRY(ParseJson(LG_TRY(Get<std::string>(metadata, "schemaString"))));
  const auto last_id = ParseInteger(
      LG_TRY(GetOr<std::string>(configuration, "delta.columnMapping.maxColumnId", "")));
  SchemaReader reader{.is_mapped = mode != "none"};
  source.schema.fields = LG_TRY(reader.Fields(schema));
  reader.is_physical = true;
  source.layouts = {{LG_TRY(reader.Fields(schema)), mode == "id"}};
  for (auto* fields : {&source.schema.fields, &source.layouts[0].fields}) {
    FillIds(*fields, static_cast<int>(std::clamp<int64_t>(last_id.value_or(0), 0, 1 << 29)));
  }
  for (const std::string& name :
       LG_TRY(GetOr<std::vector<std::string>>(metadata, "partitionColumns", {}))) {
    LG_TRY(PartitionBy(source, name));
  }
  if (reader.has_rules || ToText(configuration).contains("\"delta.constraints.")) {
    source.notes.emplace_back(
        "constraints, defaults, and generated and identity columns do not apply to new rows");
  }
  return {};
}

}  // namespace

Result<Source> ReadDelta(const Context& context, const std::string& folder,
                         const std::string& time_zone) {
  const std::chrono::time_zone* zone = LG_TRY(FindZone(time_zone));
  DeltaState state = LG_TRY(ReplayDeltaLog(context, folder));
  LG_TRY(CheckProtocol(state.protocol));
  Source source{.version = std::to_string(state.version)};
  source.signs = {.present = {delta::CommitUri(folder, state.version)},
                  .absent = {delta::CommitUri(folder, state.version + 1)}};
  LG_TRY(ReadMetadata(state.metadata, source));
  while (!state.files.empty()) {
    const auto node = state.files.extract(state.files.begin());
    const std::string& uri = node.key().first;
    if (!source.files.empty() && source.files.back().uri == uri) {
      return Invalid("the Delta log adds {} with two deletion vectors", uri);
    }
    SourceFile file{.uri = uri, .rows = node.mapped().rows, .deletes_id = node.key().second};
    file.partition =
        LG_TRY(WithContext(PartitionOf(source, node.mapped().partition_values, zone), uri));
    if (!node.mapped().vector.empty()) {
      file.load_deleted = [&context, &folder,
                           text = node.mapped().vector]() -> Result<iceberg::PositionSet> {
        const Json vector = LG_TRY(ParseJson(text));
        const std::string block = LG_TRY(VectorBlock(context.store(), folder, vector));
        const auto cardinality = LG_TRY(GetOptional<int64_t>(vector, "cardinality"));
        return CheckCardinality(LG_TRY(iceberg::DecodeDeletionVector(block)), cardinality);
      };
    }
    source.files.push_back(std::move(file));
  }
  return source;
}

}  // namespace lakegate::interop::imports
