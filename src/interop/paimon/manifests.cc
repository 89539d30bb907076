#include "interop/paimon/manifests.h"

#include <algorithm>

#include "interop/paimon/statistics.h"

namespace lakegate::interop::paimon {
namespace {

constexpr int kAdd = 0;
constexpr int kDelete = 1;
constexpr size_t kMaxEntries = 1000;
constexpr int64_t kSmallEntries = kMaxEntries / 2;
constexpr int64_t kMaxSmallManifests = 30;

std::string StatisticsField(std::string_view name) {
  return fmt::format(R"({{"name":"{0}","type":{{"type":"record","name":"record{0}","fields":[
{{"name":"_MIN_VALUES","type":"bytes"}},{{"name":"_MAX_VALUES","type":"bytes"}},
{{"name":"_NULL_COUNTS","type":["null",{{"type":"array","items":["null","long"]}}]}}]}}}})",
                     name);
}

const std::string& ListSchema() {
  static const std::string schema = R"({"type":"record","name":"record","fields":[
{"name":"_VERSION","type":"int"},{"name":"_FILE_NAME","type":"string"},
{"name":"_FILE_SIZE","type":"long"},{"name":"_NUM_ADDED_FILES","type":"long"},
{"name":"_NUM_DELETED_FILES","type":"long"},)" +
                                    StatisticsField("_PARTITION_STATS") +
                                    R"(,{"name":"_SCHEMA_ID","type":"long"}]})";
  return schema;
}

const std::string& EntrySchema() {
  static const std::string schema = R"({"type":"record","name":"record","fields":[
{"name":"_VERSION","type":"int"},{"name":"_KIND","type":"int"},{"name":"_PARTITION","type":"bytes"},
{"name":"_BUCKET","type":"int"},{"name":"_TOTAL_BUCKETS","type":"int"},
{"name":"_FILE","type":{"type":"record","name":"record_FILE","fields":[
{"name":"_FILE_NAME","type":"string"},{"name":"_FILE_SIZE","type":"long"},
{"name":"_ROW_COUNT","type":"long"},{"name":"_MIN_KEY","type":"bytes"},
{"name":"_MAX_KEY","type":"bytes"},)" +
                                    StatisticsField("_KEY_STATS") + "," +
                                    StatisticsField("_VALUE_STATS") + R"(,
{"name":"_MIN_SEQUENCE_NUMBER","type":"long"},{"name":"_MAX_SEQUENCE_NUMBER","type":"long"},
{"name":"_SCHEMA_ID","type":"long"},{"name":"_LEVEL","type":"int"},
{"name":"_EXTRA_FILES","type":{"type":"array","items":"string"}},
{"name":"_CREATION_TIME","type":["null",{"type":"long","logicalType":"timestamp-millis"}]},
{"name":"_DELETE_ROW_COUNT","type":["null","long"]},
{"name":"_EMBEDDED_FILE_INDEX","type":["null","bytes"]},
{"name":"_FILE_SOURCE","type":["null","int"]},
{"name":"_VALUE_STATS_COLS","type":["null",{"type":"array","items":"string"}]},
{"name":"_EXTERNAL_PATH","type":["null","string"]},{"name":"_FIRST_ROW_ID","type":["null","long"]},
{"name":"_WRITE_COLS","type":["null",{"type":"array","items":"string"}]}]}}]})";
  return schema;
}

// A manifest entry without statistics.
Json Entry(int kind, const std::string& path, const LiveFiles::File& file, const Json& snapshot) {
  Json about = {{"_FILE_NAME", file.name},
                {"_FILE_SIZE", file.size_bytes},
                {"_ROW_COUNT", file.rows},
                {"_MIN_KEY", EmptyRow()},
                {"_MAX_KEY", EmptyRow()},
                {"_KEY_STATS", NoStatistics()},
                {"_VALUE_STATS", NoStatistics()},
                {"_MIN_SEQUENCE_NUMBER", snapshot["id"]},
                {"_MAX_SEQUENCE_NUMBER", snapshot["id"]},
                {"_SCHEMA_ID", file.schema_id},
                {"_LEVEL", 0},
                {"_EXTRA_FILES", Json::array()},
                {"_CREATION_TIME", snapshot["timeMillis"]},
                {"_DELETE_ROW_COUNT", 0},
                {"_FILE_SOURCE", 0},
                {"_VALUE_STATS_COLS", Json::array()},
                {"_EXTERNAL_PATH", path}};
  return {{"_VERSION", 2}, {"_KIND", kind},        {"_PARTITION", file.partition},
          {"_BUCKET", 0},  {"_TOTAL_BUCKETS", -1}, {"_FILE", std::move(about)}};
}

void WriteList(std::span<const Manifest> manifests, const std::string& key, NewFiles& out,
               Json& snapshot) {
  std::vector<Json> records;
  for (const Manifest& manifest : manifests) {
    records.push_back({{"_VERSION", 2},
                       {"_FILE_NAME", manifest.name},
                       {"_FILE_SIZE", manifest.size_bytes},
                       {"_NUM_ADDED_FILES", manifest.added_files},
                       {"_NUM_DELETED_FILES", manifest.deleted_files},
                       {"_PARTITION_STATS", NoStatistics(out.folder().partition_columns)},
                       {"_SCHEMA_ID", manifest.schema_id}});
  }
  std::string bytes = avro::WriteRecords(ListSchema(), records);
  snapshot[key + "Size"] = bytes.size();
  snapshot[key] = out.Add("manifest", "manifest-list", std::move(bytes));
}

}  // namespace

Result<std::vector<Manifest>> ManifestsOf(const Folder& folder, const Json& snapshot) {
  std::vector<Manifest> manifests;
  for (const char* key : {"baseManifestList", "deltaManifestList"}) {
    const auto name = LG_TRY(Get<std::string>(snapshot, key));
    for (const Json& record : LG_TRY(folder.ReadRecords(name))) {
      Manifest& manifest = manifests.emplace_back();
      manifest.name = LG_TRY(Get<std::string>(record, "_FILE_NAME"));
      manifest.size_bytes = LG_TRY(Get<int64_t>(record, "_FILE_SIZE"));
      manifest.added_files = LG_TRY(Get<int64_t>(record, "_NUM_ADDED_FILES"));
      manifest.deleted_files = LG_TRY(Get<int64_t>(record, "_NUM_DELETED_FILES"));
      manifest.schema_id = LG_TRY(Get<int64_t>(record, "_SCHEMA_ID"));
    }
  }
  return manifests;
}

Result<LiveFiles> LiveFiles::Load(const Folder& folder, const Json& snapshot) {
  LiveFiles live;
  live.manifests_ = LG_TRY(ManifestsOf(folder, snapshot));
  for (const Manifest& manifest : live.manifests_) {
    for (const Json& entry : LG_TRY(folder.ReadRecords(manifest.name))) {
      LG_TRY(WithContext(live.Read(manifest, entry), manifest.name));
    }
  }
  return live;
}

Status LiveFiles::Read(const Manifest& manifest, const Json& entry) {
  const Json& about = *LG_TRY(GetObject(entry, "_FILE"));
  const auto path = LG_TRY(Get<std::string>(about, "_EXTERNAL_PATH"));
  Forget(path);
  if (LG_TRY(Get<int>(entry, "_KIND")) == kDelete) return {};
  File& file = files_[path];
  file.name = LG_TRY(Get<std::string>(about, "_FILE_NAME"));
  file.size_bytes = LG_TRY(Get<int64_t>(about, "_FILE_SIZE"));
  file.rows = LG_TRY(Get<int64_t>(about, "_ROW_COUNT"));
  file.schema_id = LG_TRY(Get<int64_t>(about, "_SCHEMA_ID"));
  file.partition = LG_TRY(Get<std::string>(entry, "_PARTITION"));
  file.manifest = manifest.name;
  rows_ += file.rows;
  return {};
}

void LiveFiles::Forget(const std::string& path) {
  const auto found = files_.find(path);
  if (found == files_.end()) return;
  outdated_.insert(found->second.manifest);
  rows_ -= found->second.rows;
  files_.erase(found);
}

// The entries are all of one kind.
void LiveFiles::Flush(std::vector<Json>& entries, int64_t schema_id, NewFiles& out) {
  if (entries.empty()) return;
  std::string bytes = avro::WriteRecords(EntrySchema(), entries);
  Manifest manifest{.size_bytes = std::ssize(bytes), .schema_id = schema_id};
  manifest.name = out.Add("manifest", "manifest", std::move(bytes));
  if (entries[0]["_KIND"] == kDelete) {
    manifest.deleted_files = std::ssize(entries);
  } else {
    manifest.added_files = std::ssize(entries);
    for (const Json& entry : entries) {
      files_.at(entry["_FILE"]["_EXTERNAL_PATH"].get<std::string>()).manifest = manifest.name;
    }
  }
  manifests_.push_back(std::move(manifest));
  entries.clear();
}

Status LiveFiles::Fold(const Folder& folder, int64_t schema_id, NewFiles& out) {
  std::erase_if(manifests_, [](const Manifest& manifest) { return manifest.added_files == 0; });
  const auto is_small = [](const Manifest& m) { return m.added_files < kSmallEntries; };
  const bool merges = std::ranges::count_if(manifests_, is_small) >= kMaxSmallManifests;
  std::vector<std::string> small;
  std::vector<std::string> large;
  std::erase_if(manifests_, [&](const Manifest& manifest) {
    if (!outdated_.contains(manifest.name) && !(merges && is_small(manifest))) return false;
    (is_small(manifest) ? small : large).push_back(manifest.name);
    return true;
  });
  outdated_.clear();

  std::vector<Json> entries;
  const auto copy = [&](std::span<const std::string> names) -> Status {
    std::vector<std::vector<Json>> records(names.size());
    LG_TRY(folder.env.io.ForEach(names.size(), [&](size_t i) -> Status {
      records[i] = LG_TRY(folder.ReadRecords(names[i]));
      return {};
    }));
    for (size_t i = 0; i < names.size(); ++i) {
      for (Json& entry : records[i]) {
        const auto found = files_.find(LG_TRY(Get<std::string>(entry["_FILE"], "_EXTERNAL_PATH")));
        if (found == files_.end() || found->second.manifest != names[i]) continue;
        entries.push_back(std::move(entry));
        if (entries.size() == kMaxEntries) Flush(entries, schema_id, out);
      }
    }
    return {};
  };
  // Small manifests are copied together, since they are few and cost round trips rather than
  // memory.
  LG_TRY(copy(small));
  for (const std::string& name : large) LG_TRY(copy({&name, 1}));
  Flush(entries, schema_id, out);
  return {};
}

void LiveFiles::Apply(std::span<const std::string> removed, std::span<const Addition> added,
                      NewFiles& out, Json& snapshot) {
  const auto schema_id = snapshot["schemaId"].get<int64_t>();

  WriteList(manifests_, "baseManifestList", out, snapshot);
  const size_t base_manifests = manifests_.size();
  const int64_t base_rows = rows_;

  std::vector<Json> entries;
  for (const std::string& path : removed) {
    entries.push_back(Entry(kDelete, path, files_.at(path), snapshot));
    Forget(path);
    if (entries.size() == kMaxEntries) Flush(entries, schema_id, out);
  }
  Flush(entries, schema_id, out);
  for (const Addition& addition : added) {
    const iceberg::DataFile& data = addition.file->data;
    const File& file =
        files_[data.path] = {out.NewName("data") + ".parquet", data.size_bytes, data.record_count,
                             addition.schema_id, addition.partition};
    rows_ += file.rows;
    Statistics statistics = StatisticsOf(data, *addition.file->stored);
    Json& about = entries.emplace_back(Entry(kAdd, data.path, file, snapshot))["_FILE"];
    about["_VALUE_STATS"] = std::move(statistics.values);
    about["_VALUE_STATS_COLS"] = std::move(statistics.columns);
    if (entries.size() == kMaxEntries) Flush(entries, schema_id, out);
  }
  Flush(entries, schema_id, out);

  WriteList(std::span(manifests_).subspan(base_manifests), "deltaManifestList", out, snapshot);
  snapshot["totalRecordCount"] = rows_;
  snapshot["deltaRecordCount"] = rows_ - base_rows;
}

}  // namespace lakegate::interop::paimon
