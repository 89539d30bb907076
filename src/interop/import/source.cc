#include "interop/import/source.h"

#include "base/text.h"

namespace lakegate::interop::imports {
namespace {

using iceberg::Field;

// A file's path and partition values are held twice: in the format's reader and in Source.
constexpr int64_t kBytesPerFile = kKiB;

void Number(std::vector<Field>& fields, int& last_id) {
  for (Field& field : fields) {
    if (field.id == kNoId) field.id = ++last_id;
  }
  for (Field& field : fields) Number(field.type.fields, last_id);
}

void RenumberFields(std::vector<Field>& fields, const std::map<int, int>& new_ids) {
  for (Field& field : fields) {
    const auto found = new_ids.find(field.id);
    field.id = found == new_ids.end() ? kNoId : found->second;
    RenumberFields(field.type.fields, new_ids);
  }
}

}  // namespace

Status Context::CheckFileCount(size_t count) const {
  const int64_t most = memory_bytes / 2 / kBytesPerFile;
  if (std::cmp_less_equal(count, most)) return {};
  return Fail(ErrorKind::kTooLarge,
              "it has more than {} files; compact it, or serve with a higher --memory-limit", most);
}

Status Context::List(const std::string& folder,
                     const std::function<Status(std::string_view, int64_t)>& visit) const {
  constexpr int kFilesPerCheck = 1000;
  int64_t count = 0;
  return store().List(folder, [&](const storage::ObjectInfo& file) -> Status {
    if (++count % kFilesPerCheck == 0) LG_TRY(check_running());
    if (file.uri.size() <= folder.size()) return {};
    return visit(std::string_view(file.uri).substr(folder.size() + 1), file.size_bytes);
  });
}

Result<bool> Signs::HaveChanged(const Context& context) const {
  const auto exists = [&](const std::string& uri) -> Result<bool> {
    const auto object = context.store().Open(uri);
    if (FailedWith(object, ErrorKind::kNotFound)) return false;
    return object.transform([](const auto&) { return true; });
  };
  for (const std::string& uri : absent) {
    if (LG_TRY(exists(uri))) return true;
  }
  for (const std::string& uri : present) {
    if (!LG_TRY(exists(uri))) return true;
  }
  if (folder.empty()) return false;
  std::set<std::string, std::less<>> listed;
  LG_TRY(context.List(folder, [&](std::string_view name, int64_t) {
    if (!name.contains('/')) listed.emplace(name);
    return Status();
  }));
  return listed != names;
}

Result<Source> ReadTable(const Context& context, std::string_view format, const std::string& folder,
                         const std::string& time_zone) {
  if (format == "delta") return ReadDelta(context, folder, time_zone);
  return format == "hudi" ? ReadHudi(context, folder) : ReadPaimon(context, folder);
}

std::unexpected<Error> Unsupported(std::string_view feature, std::string_view advice) {
  return Fail(ErrorKind::kUnprocessable, "{} is not supported{}{}", feature,
              advice.empty() ? "" : "; ", advice);
}

Status BlameSource(Status status) {
  if (FailedWith(status, ErrorKind::kCorrupt) || FailedWith(status, ErrorKind::kNotFound))
    status.error().kind = ErrorKind::kInvalid;
  return status;
}

const Field* FindNamed(std::span<const Field> fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? nullptr : &*found;
}

iceberg::Type ListOf(Field element) {
  element.name = "element";
  return {.id = iceberg::TypeId::kList, .fields = {std::move(element)}};
}

iceberg::Type MapOf(Field key, Field value) {
  key.name = "key";
  key.required = true;
  value.name = "value";
  return {.id = iceberg::TypeId::kMap, .fields = {std::move(key), std::move(value)}};
}

void FillIds(std::vector<Field>& fields, int last_id) {
  VisitFields(fields, [&](const Field& field) { last_id = std::max(last_id, field.id); });
  // No real table has higher ids. Validation refuses any id that repeats because of this cap.
  last_id = std::min(last_id, 1 << 30);
  Number(fields, last_id);
}

void Renumber(Source& source, const std::map<int, int>& new_ids) {
  RenumberFields(source.schema.fields, new_ids);
  for (Layout& layout : source.layouts) {
    RenumberFields(layout.fields, new_ids);
    layout.renumbered = new_ids;
  }
  for (int& id : source.partition_ids) id = new_ids.at(id);
  for (int& id : source.schema.identifier_field_ids) id = new_ids.at(id);
}

void UseMicroseconds(std::vector<Field>& fields) {
  using iceberg::TypeId;
  for (Field& field : fields) {
    if (field.type.id == TypeId::kTimestampNs) field.type.id = TypeId::kTimestamp;
    if (field.type.id == TypeId::kTimestampTzNs) field.type.id = TypeId::kTimestampTz;
    UseMicroseconds(field.type.fields);
  }
}

iceberg::PartitionSpec SpecOf(const Source& source, int first_field_id) {
  iceberg::PartitionSpec spec;
  for (const int id : source.partition_ids)
    spec.fields.push_back({id, first_field_id++, source.schema.FindField(id)->name});
  return spec;
}

Status PartitionBy(Source& source, std::string_view column) {
  const auto field = std::ranges::find(source.schema.fields, column, &Field::name);
  if (field == source.schema.fields.end() || field->type.is_nested()) {
    return Invalid("the partition column '{}' is not a primitive column of the schema",
                   Excerpt(column));
  }
  if (!std::ranges::contains(source.schema.identifier_field_ids, field->id)) {
    field->required = false;
  }
  source.partition_ids.push_back(field->id);
  return {};
}

}  // namespace lakegate::interop::imports
