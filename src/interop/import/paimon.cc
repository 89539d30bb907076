#include "base/text.h"
#include "codec/avro/generic.h"
#include "interop/import/deleted_rows.h"
#include "interop/import/paimon_merge.h"
#include "interop/import/paimon_schema.h"
#include "interop/import/source.h"
#include "interop/paimon/vectors.h"
#include "storage/uri.h"

namespace lakegate::interop::imports {
namespace {

using iceberg::Field;

constexpr int kMaxSnapshotVersion = 3;
constexpr int kPostponedBucket = -2;
constexpr std::string_view kRefusedSwitches[] = {"data-evolution.enabled", "chain-table.enabled"};

struct Entry {
  std::string bucket;  // With its partition.
  std::string name;
  std::string uri;  // Empty unless the file has an external path.
  int64_t rows = 0;
  int64_t schema_id = 0;
};

struct Vector {
  std::string index_name;
  std::string index_uri;  // Empty unless the index file has an external path.
  int64_t offset = 0;
  std::optional<int64_t> cardinality;
};

Result<std::string> BucketOf(const Json& entry) {
  const int bucket = LG_TRY(Get<int>(entry, "_BUCKET"));
  return fmt::format("{}/{}", bucket, LG_TRY(Get<std::string>(entry, "_PARTITION")));
}

Result<iceberg::PositionSet> LoadVector(storage::ObjectStore& store, const Vector& vector) {
  const std::string block = LG_TRY(ReadVectorBlock(store, vector.index_uri, vector.offset));
  // Paimon's 64-bit vectors have Iceberg's own format.
  auto positions = iceberg::DecodeDeletionVector(block);
  if (!positions) positions = paimon::DecodeVector(block);
  // Old writers put -1 for a cardinality that they did not know.
  return CheckCardinality(LG_TRY(std::move(positions)),
                          vector.cardinality >= 0 ? vector.cardinality : std::nullopt);
}

class PaimonReader {
 public:
  PaimonReader(const Context& context, const std::string& folder)
      : context_(context), folder_(folder) {}

  Result<Source> Read() && {
    // The snapshot is found before the schema, so that the schema is no older than any file.
    const std::optional<int64_t> snapshot_id =
        LG_TRY(NewestPaimonFile(context_, folder_, "snapshot"));
    const std::optional<int64_t> schema_id = LG_TRY(NewestPaimonFile(context_, folder_, "schema"));
    if (!schema_id) return Invalid("there is no Paimon schema there");
    LG_TRY(ReadSchema(*schema_id));
    source_.has_lasting_ids = true;
    source_.signs.absent = {NumberedUri("schema", *schema_id + 1),
                            NumberedUri("snapshot", snapshot_id.value_or(0) + 1)};
    if (!snapshot_id) return std::move(source_);
    source_.signs.present = {NumberedUri("snapshot", *snapshot_id)};
    source_.version = std::to_string(*snapshot_id);
    LG_TRY(ReadSnapshot(LG_TRY(ReadJson("snapshot", *snapshot_id))));
    LG_TRY(Locate());
    const auto is_at_level_0 = [](const auto& entry) { return std::get<int>(entry.first) == 0; };
    if (hides_level_0_ && std::ranges::any_of(entries_, is_at_level_0)) {
      source_.notes.emplace_back(
          "it includes committed rows that Paimon shows only after its next compaction");
    }
    const auto same_bucket = [](const auto& a, const auto& b) {
      return a.second.bucket == b.second.bucket;
    };
    for (const auto bucket : entries_ | std::views::chunk_by(same_bucket)) {
      const size_t first = source_.files.size();
      for (const auto& [key, entry] : bucket) LG_TRY(AddFile(entry));
      if (merge_.key_ids.empty()) continue;
      LG_TRY(MergeBucket(context_, source_, merge_, std::span(source_.files).subspan(first)));
    }
    return std::move(source_);
  }

 private:
  std::string NumberedUri(std::string_view kind, int64_t number) const {
    return fmt::format("{0}/{1}/{1}-{2}", folder_, kind, number);
  }

  Result<Json> ReadJson(std::string_view kind, int64_t number) const {
    const std::string uri = NumberedUri(kind, number);
    return WithContext(ParseJson(LG_TRY(context_.store().Get(uri, kMaxMetadataFileBytes))), uri);
  }

  Status ReadManifest(const std::string& name, const std::function<Status(Json)>& visit) const {
    LG_TRY(context_.check_running());
    if (name.contains('/')) return Invalid("'{}' is not the name of a manifest", Excerpt(name));
    const std::string uri = fmt::format("{}/manifest/{}", folder_, name);
    const std::string bytes = LG_TRY(context_.store().Get(uri, kMaxMetadataFileBytes));
    if (!bytes.starts_with("Obj")) return Unsupported(fmt::format("{}, which is not Avro,", uri));
    return WithContext(avro::ReadRecords(bytes, visit), uri);
  }

  Result<std::vector<int>> IdsOf(const std::vector<std::string>& names) const {
    std::vector<int> ids;
    for (const std::string& name : names) {
      if (name.empty()) continue;
      const Field* field = FindNamed(source_.schema.fields, Trim(name));
      if (field == nullptr || field->type.is_nested()) {
        return Unsupported(fmt::format("'{}' as a key or sequence field", Excerpt(name)));
      }
      ids.push_back(field->id);
    }
    return ids;
  }

  Status ReadSchema(int64_t schema_id) {
    const Json schema = LG_TRY(ReadJson("schema", schema_id));
    StringMap options = LG_TRY(GetOr<StringMap>(schema, "options", {}));
    for (const auto& [key, value] : options) {
      if ((std::ranges::contains(kRefusedSwitches, key) && AsciiLower(value) == "true") ||
          key == "scan.fallback-branch" || key.ends_with(".default-value")) {
        return Unsupported(fmt::format("the Paimon option {}", Excerpt(key)));
      }
    }
    source_.schema.fields = LG_TRY(PaimonFields(schema));
    FillIds(source_.schema.fields, LG_TRY(GetOr(schema, "highestFieldId", 0)));
    LG_TRY(iceberg::Validate(source_.schema, iceberg::kMaxFormatVersion));
    layouts_[schema_id] = 0;
    source_.layouts = {{.fields = source_.schema.fields, .int96_has_nanoseconds = true}};
    using Names = std::vector<std::string>;
    merge_.key_ids = LG_TRY(IdsOf(LG_TRY(GetOr<Names>(schema, "primaryKeys", {}))));
    if (!merge_.key_ids.empty()) LG_TRY(ReadMergeOptions(options));
    for (const std::string& name : LG_TRY(GetOr<Names>(schema, "partitionKeys", {}))) {
      LG_TRY(PartitionBy(source_, name));
    }
    return {};
  }

  Status ReadMergeOptions(StringMap& options) {
    merge_.engine = AsciiLower(options.emplace("merge-engine", "deduplicate").first->second);
    merge_.sequence_ids = LG_TRY(IdsOf(Split(options["sequence.field"], ',')));
    merge_.is_descending = AsciiLower(options["sequence.field.sort-order"]) == "descending";
    merge_.ignores_deletes = AsciiLower(options["ignore-delete"]) == "true" ||
                             AsciiLower(options[merge_.engine + ".ignore-delete"]) == "true";
    hides_level_0_ =
        merge_.engine == "first-row" || AsciiLower(options["deletion-vectors.enabled"]) == "true";
    source_.why_rewritten = "the files of a primary-key table hold Paimon's system columns";
    for (Field& field : source_.schema.fields) {
      if (std::ranges::contains(merge_.key_ids, field.id)) field.required = true;
    }
    source_.schema.identifier_field_ids = merge_.key_ids;
    source_.merge_properties = MergeProperties(options["sequence.field"]);
    return {};
  }

  Result<StringMap> MergeProperties(const std::string& sequence_fields) const {
    if ((merge_.engine != "deduplicate" && merge_.engine != "first-row") ||
        (merge_.is_descending && !sequence_fields.empty())) {
      return Invalid(
          "its merge options have no sure equivalent; say how new rows are to merge, with the "
          "property lakegate.merge.engine and any others of lakegate.merge.*");
    }
    StringMap properties;
    if (merge_.engine == "first-row") properties["lakegate.merge.engine"] = merge_.engine;
    if (!sequence_fields.empty()) properties["lakegate.merge.sequence-field"] = sequence_fields;
    if (merge_.ignores_deletes) properties["lakegate.merge.on-delete"] = "ignore";
    return properties;
  }

  Status ReadSnapshot(const Json& snapshot) {
    if (const int version = LG_TRY(GetOr(snapshot, "version", 1)); version > kMaxSnapshotVersion) {
      return Unsupported(fmt::format("Paimon snapshot version {}", version));
    }
    for (const char* list : {"baseManifestList", "deltaManifestList"}) {
      const auto read_manifest = [&](const Json& manifest) -> Status {
        return ReadManifest(LG_TRY(Get<std::string>(manifest, "_FILE_NAME")),
                            [&](const Json& entry) { return Apply(entry); });
      };
      LG_TRY(ReadManifest(LG_TRY(Get<std::string>(snapshot, list)), read_manifest));
    }
    int64_t rows = 0;
    for (const auto& [key, entry] : entries_) rows += entry.rows;
    if (const auto total = LG_TRY(GetOr(snapshot, "totalRecordCount", rows)); total != rows) {
      return Invalid("the snapshot counts {} records, but its manifests {}", total, rows);
    }
    const auto index = LG_TRY(GetOptional<std::string>(snapshot, "indexManifest"));
    if (!index) return {};
    return ReadManifest(*index, [&](const Json& entry) { return AddVectors(entry); });
  }

  Status Apply(const Json& json) {
    const Json& file = *LG_TRY(GetObject(json, "_FILE"));
    Entry entry;
    entry.bucket = LG_TRY(BucketOf(json));
    entry.name = LG_TRY(Get<std::string>(file, "_FILE_NAME"));
    // A compaction may move a file to another level under the same name.
    std::tuple key(entry.bucket, entry.name, LG_TRY(Get<int>(file, "_LEVEL")));
    if (LG_TRY(Get<int>(json, "_KIND")) != 0) {
      entries_.erase(key);
      return {};
    }
    entry.uri = LG_TRY(GetOr<std::string>(file, "_EXTERNAL_PATH", ""));
    entry.rows = LG_TRY(Get<int64_t>(file, "_ROW_COUNT"));
    entry.schema_id = LG_TRY(Get<int64_t>(file, "_SCHEMA_ID"));
    entries_[std::move(key)] = std::move(entry);
    return context_.CheckFileCount(entries_.size());
  }

  Status AddVectors(const Json& index) {
    if (LG_TRY(Get<int>(index, "_KIND")) != 0) return {};
    for (const Json& range : *LG_TRY(GetArray(index, "_DELETIONS_VECTORS_RANGES"))) {
      if (range.is_null()) continue;
      Vector& vector = vectors_[LG_TRY(Get<std::string>(range, "f0"))];
      vector.index_name = LG_TRY(Get<std::string>(index, "_FILE_NAME"));
      vector.index_uri = LG_TRY(GetOr<std::string>(index, "_EXTERNAL_PATH", ""));
      vector.offset = LG_TRY(Get<int64_t>(range, "f1"));
      vector.cardinality = LG_TRY(GetOptional<int64_t>(range, "_CARDINALITY"));
    }
    return context_.CheckFileCount(vectors_.size());
  }

  // Names are unique in a table, while each writer spells a partition's folder in its own way.
  Status Locate() {
    for (const auto& [key, entry] : entries_) uris_[entry.name];
    if (uris_.size() != entries_.size()) return Unsupported("a table with two files of one name");
    for (const auto& [name, vector] : vectors_) uris_[vector.index_name];
    return context_.List(folder_, [&](std::string_view path, int64_t) -> Status {
      const auto found = uris_.find(path.substr(path.rfind('/') + 1));
      if (found == uris_.end()) return {};
      if (!found->second.empty()) return Invalid("two files are named {}", found->first);
      found->second = fmt::format("{}/{}", folder_, path);
      return {};
    });
  }

  Result<std::string> UriOf(const std::string& name, const std::string& external_path) const {
    if (!external_path.empty() && context_.is_confined)
      return Unsupported("a file with an external path");
    if (!external_path.empty()) return storage::CanonicalUri(external_path);
    if (!uris_.at(name).empty()) return uris_.at(name);
    return Invalid("{} is missing, though the source's metadata names it", Excerpt(name, 200));
  }

  Status AddFile(const Entry& entry) {
    if (entry.bucket.starts_with(fmt::format("{}/", kPostponedBucket))) {
      return Unsupported("Paimon's postponed bucket", "compact the table with Paimon first");
    }
    if (!entry.name.ends_with(".parquet") && !entry.name.ends_with(".orc")) {
      return Unsupported(fmt::format("the format of the Paimon file {}", Excerpt(entry.name, 200)),
                         "only Parquet and ORC are");
    }
    const auto [layout, is_new] = layouts_.emplace(entry.schema_id, source_.layouts.size());
    if (is_new) {
      auto fields = LG_TRY(PaimonFields(LG_TRY(ReadJson("schema", entry.schema_id))));
      source_.layouts.push_back({.fields = std::move(fields), .int96_has_nanoseconds = true});
    }
    SourceFile file{.is_orc = entry.name.ends_with(".orc"), .layout = layout->second};
    file.uri = LG_TRY(UriOf(entry.name, entry.uri));
    file.rows = entry.rows;
    if (const auto found = vectors_.find(entry.name); found != vectors_.end()) {
      Vector vector = found->second;
      vector.index_uri = LG_TRY(UriOf(vector.index_name, vector.index_uri));
      file.deletes_id = fmt::format("{}@{}", vector.index_name, vector.offset);
      file.load_deleted = [&store = context_.store(), vector] { return LoadVector(store, vector); };
    }
    source_.files.push_back(std::move(file));
    return {};
  }

  const Context& context_;
  const std::string& folder_;
  Source source_;
  PaimonMerge merge_;
  bool hides_level_0_ = false;         // Whether Paimon's own readers skip level 0.
  std::map<int64_t, size_t> layouts_;  // By schema id.
  // By bucket, name and level.
  std::map<std::tuple<std::string, std::string, int>, Entry> entries_;
  std::map<std::string, Vector> vectors_;  // By the data file's name.
  StringMap uris_;                         // By name.
};

}  // namespace

Result<std::optional<int64_t>> NewestPaimonFile(const Context& context, const std::string& folder,
                                                const std::string& kind) {
  std::optional<int64_t> newest;
  LG_TRY(context.List(folder + '/' + kind, [&](std::string_view name, int64_t) {
    if (name.starts_with(kind + '-'))
      newest = std::max(newest, ParseInteger(name.substr(kind.size() + 1)));
    return Status();
  }));
  return newest;
}

Result<Source> ReadPaimon(const Context& context, const std::string& folder) {
  return PaimonReader(context, folder).Read();
}

}  // namespace lakegate::interop::imports
