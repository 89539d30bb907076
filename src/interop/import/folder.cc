// A folder of Parquet files, with Hive-style partitions.

#include "base/text.h"
#include "base/unescape.h"
#include "interop/import/footer.h"
#include "interop/import/source.h"

namespace lakegate::interop::imports {
namespace {

using iceberg::Field;
using iceberg::Type;
using iceberg::TypeId;

// The columns and unescaped values that a file's folders name.
using Keys = std::vector<std::pair<std::string, std::string>>;

// DuckDB's spelling of null, which in a string column is only a string.
constexpr std::string_view kNullWord = "NULL";

Keys KeysOf(std::string_view path) {
  Keys keys;
  const std::vector<std::string> parts = Split(path, '/');
  for (const std::string& part : std::span(parts).first(parts.size() - 1)) {
    const size_t equals = part.find('=');
    if (equals == std::string::npos || equals == 0) continue;
    keys.emplace_back(Unescape(part.substr(0, equals)), Unescape(part.substr(equals + 1)));
  }
  return keys;
}

bool IsHidden(const std::string& part) {
  return part.starts_with('.') || (part.starts_with('_') && !part.contains('='));
}

// A table's folder is refused, since its files include rows that the table has deleted or never
// committed.
Status CheckIsNoTable(std::string_view path, const std::vector<std::string>& parts) {
  const auto is_hive_delta = [](std::string_view part) {
    return part.starts_with("delete_delta_") || part.starts_with("delta_00");
  };
  std::string_view kind;
  if (std::ranges::contains(parts, "_delta_log")) kind = "a Delta table";
  if (path.contains(".hoodie")) kind = "a Hudi table";
  if (path.ends_with(".metadata.json")) kind = "an Iceberg table";
  if (parts.back() == "schema-0") kind = "a Paimon table";
  if (std::ranges::contains(parts, "_spark_metadata")) kind = "a Spark streaming sink";
  if (std::ranges::any_of(parts, is_hive_delta)) kind = "a transactional Hive table";
  if (kind.empty()) return {};
  return Unsupported(fmt::format("reading {} ({}) as a plain folder", kind, Excerpt(path, 200)));
}

bool IsOneOf(const Type& type, std::initializer_list<TypeId> ids) {
  return std::ranges::contains(ids, type.id);
}

std::optional<Type> WiderPrimitive(const Type& a, const Type& b) {
  using enum TypeId;
  const auto both = [&](std::initializer_list<TypeId> ids) {
    return IsOneOf(a, ids) && IsOneOf(b, ids);
  };
  if (iceberg::CanPromote(a, b)) return b;
  if (iceberg::CanPromote(b, a)) return a;
  if (both({kInt, kLong, kFloat, kDouble})) return Type{kDouble};
  if (both({kFixed, kBinary})) return Type{kBinary};
  if (both({kTimestamp, kTimestampNs})) return Type{kTimestampNs};
  if (both({kTimestampTz, kTimestampTzNs})) return Type{kTimestampTzNs};
  if (!both({kDecimal})) return std::nullopt;
  const int scale = std::max(a.scale, b.scale);
  const int precision = std::max(a.precision - a.scale, b.precision - b.scale) + scale;
  if (precision > 38) return std::nullopt;
  return Type{kDecimal, precision, scale};
}

// Adds a field to its siblings, or widens the sibling that has the same name.
Status Unite(std::vector<Field>& fields, const Field& field) {
  const std::string lower = AsciiLower(field.name);
  const auto known = std::ranges::find_if(
      fields, [&](const Field& other) { return AsciiLower(other.name) == lower; });
  if (known == fields.end()) {
    fields.push_back(field);
  } else if (known->name != field.name) {
    return Invalid("the names of columns '{}' and '{}' differ only in case", Excerpt(known->name),
                   Excerpt(field.name));
  } else if (field.type.is_nested() && field.type.id == known->type.id) {
    for (const Field& child : field.type.fields) LG_TRY(Unite(known->type.fields, child));
  } else if (std::optional<Type> wider = WiderPrimitive(known->type, field.type)) {
    known->type = *std::move(wider);
  } else {
    return Invalid("column '{}' is {} here, but {} in an earlier file", Excerpt(field.name),
                   Excerpt(ToString(field.type)), Excerpt(ToString(known->type)));
  }
  return {};
}

void MakeNullsStrings(std::vector<Field>& fields) {
  for (Field& field : fields) {
    if (field.type.id == TypeId::kUnknown) field.type.id = TypeId::kString;
    MakeNullsStrings(field.type.fields);
  }
}

class FolderReader {
 public:
  FolderReader(const Context& context, const std::string& folder)
      : context_(context), folder_(folder) {}

  Result<Source> Read(const StringMap& partition_types) && {
    LG_TRY(ListFiles());
    LG_TRY(VisitFooters(context_, source_.files, [&](const SourceFile&, const Footer& footer) {
      return AddColumns(footer);
    }));
    const auto names =
        std::views::keys(KeysOfFile(source_.files[0])) | std::ranges::to<std::vector>();
    for (const SourceFile& file : source_.files) {
      if (std::ranges::equal(std::views::keys(KeysOfFile(file)), names)) continue;
      return Invalid("{} and {} lie in folders of different partition columns",
                     source_.files[0].uri, file.uri);
    }
    for (const auto& [name, type] : partition_types) {
      if (std::ranges::contains(names, name)) continue;
      return Invalid("a type is given for '{}', which is no partition column", Excerpt(name));
    }
    for (size_t i = 0; i < names.size(); ++i) {
      LG_TRY(AddPartitionColumn(names[i], i, partition_types));
    }
    MakeNullsStrings(source_.schema.fields);
    FillIds(source_.schema.fields);
    source_.layouts = {{source_.schema.fields}};
    for (const std::string& name : names) LG_TRY(PartitionBy(source_, name));
    for (SourceFile& file : source_.files) {
      file.partition = LG_TRY(WithContext(PartitionOf(file), Printable(file.uri)));
    }
    return std::move(source_);
  }

 private:
  Keys KeysOfFile(const SourceFile& file) const {
    return KeysOf(std::string_view(file.uri).substr(folder_.size() + 1));
  }

  Status ListFiles() {
    LG_TRY(context_.List(folder_, [&](std::string_view path, int64_t size_bytes) -> Status {
      const std::vector<std::string> parts = Split(path, '/');
      LG_TRY(CheckIsNoTable(path, parts));
      if (size_bytes == 0 || std::ranges::any_of(parts, IsHidden)) return {};
      source_.files.push_back({fmt::format("{}/{}", folder_, path)});
      return context_.CheckFileCount(source_.files.size());
    }));
    if (source_.files.empty()) return Invalid("there is no table and no Parquet file there");
    std::ranges::sort(source_.files, {}, &SourceFile::uri);
    return {};
  }

  Status AddColumns(const Footer& footer) {
    std::set<std::string_view> names;
    for (const StoredColumn& column : footer.columns) {
      const std::string& name = column.field->name();
      if (!names.insert(name).second) return Invalid("two columns are named '{}'", Excerpt(name));
      LG_TRY(Unite(source_.schema.fields, {kNoId, name, LG_TRY(NaturalType(footer, column))}));
    }
    return {};
  }

  // The first type that gives every value back as it is spelled, so "007" stays a string.
  Type InferType(size_t position) const {
    for (const Type& type : {Type{TypeId::kLong}, Type{TypeId::kDate}}) {
      bool has_value = false;
      const bool fits = std::ranges::all_of(source_.files, [&](const SourceFile& file) {
        const std::string text = KeysOfFile(file)[position].second;
        if (text == kHiveNull || text == kNullWord) return true;
        has_value = true;
        const auto value = iceberg::ParseValue(text, type);
        return value && ToString(*value, type) == text;
      });
      if (fits && has_value) return type;
    }
    return {TypeId::kString};
  }

  Status AddPartitionColumn(const std::string& name, size_t position, const StringMap& types) {
    if (!IsUtf8(name)) return Invalid("the partition column '{}' is not UTF-8", Excerpt(name));
    Field field{kNoId, name};
    if (const auto given = types.find(name); given != types.end()) {
      field.type = LG_TRY(iceberg::ParsePrimitiveType(given->second));
    } else if (const Field* stored = FindNamed(source_.schema.fields, name);
               stored != nullptr && stored->type.id != TypeId::kUnknown) {
      return {};
    } else {
      field.type = InferType(position);
    }
    return Unite(source_.schema.fields, field);
  }

  Result<iceberg::Partition> PartitionOf(const SourceFile& file) const {
    iceberg::Partition partition;
    for (const auto& [name, text] : KeysOfFile(file)) {
      const Type& type = FindNamed(source_.schema.fields, name)->type;
      if (!IsUtf8(text)) return Invalid("the partition value '{}' is not UTF-8", Excerpt(text));
      if (text == kHiveNull || (text == kNullWord && type.id != TypeId::kString)) {
        partition.emplace_back();
      } else if (type.id == TypeId::kBinary) {
        partition.emplace_back(text);
      } else {
        partition.push_back(LG_TRY(iceberg::ParseValue(text, type)));
      }
    }
    return partition;
  }

  const Context& context_;
  const std::string& folder_;
  Source source_;
};

}  // namespace

Result<Source> ReadFolder(const Context& context, const std::string& folder,
                          const StringMap& partition_types) {
  return FolderReader(context, folder).Read(partition_types);
}

}  // namespace lakegate::interop::imports
