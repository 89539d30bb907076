#include "interop/paimon/vectors.h"

namespace lakegate::interop::paimon {
namespace {

using iceberg::BigEndian;

constexpr uint32_t kMagic = 1581511376;
constexpr char kIndexFileVersion = 1;
// The size before a vector and the checksum after it.
constexpr int64_t kFrameBytes = 8;
constexpr int64_t kTargetIndexBytes = 2 * kMiB;
constexpr const char* kRanges = "_DELETIONS_VECTORS_RANGES";

// A range's fields are the data file's name, the offset and the length.
constexpr std::string_view kIndexManifestSchema = R"({"type":"record","name":"record","fields":[
{"name":"_VERSION","type":"int"},{"name":"_KIND","type":"int"},{"name":"_PARTITION","type":"bytes"},
{"name":"_BUCKET","type":"int"},{"name":"_INDEX_TYPE","type":"string"},
{"name":"_FILE_NAME","type":"string"},{"name":"_FILE_SIZE","type":"long"},
{"name":"_ROW_COUNT","type":"long"},
{"name":"_DELETIONS_VECTORS_RANGES","type":["null",{"type":"array","items":["null",
{"type":"record","name":"range","fields":[{"name":"f0","type":"string"},{"name":"f1","type":"int"},
{"name":"f2","type":"int"},{"name":"_CARDINALITY","type":["null","long"]}]}]}]}]})";

Json IndexEntry(const std::string& partition, std::string bytes, Json ranges, NewFiles& out) {
  Json entry = {{"_VERSION", 1},
                {"_KIND", 0},
                {"_PARTITION", partition},
                {"_BUCKET", 0},
                {"_INDEX_TYPE", "DELETION_VECTORS"},
                {"_FILE_SIZE", bytes.size()},
                {"_ROW_COUNT", ranges.size()}};
  entry["_FILE_NAME"] = out.Add("index", "index", std::move(bytes));
  entry[kRanges] = std::move(ranges);
  return entry;
}

// The inverse of DecodeVector. Positions must be below 2^31.
std::string EncodeVector(const iceberg::PositionSet& positions) {
  roaring::Roaring bitmap;
  for (const uint64_t position : positions) bitmap.add(static_cast<uint32_t>(position));
  bitmap.runOptimize();
  std::string body = BigEndian(kMagic);
  body.resize(sizeof kMagic + bitmap.getSizeInBytes());
  bitmap.write(body.data() + sizeof kMagic);
  return iceberg::FrameVector(body);
}

}  // namespace

Result<iceberg::PositionSet> DecodeVector(std::string_view bytes) {
  const auto damaged = Fail(ErrorKind::kCorrupt, "a deletion vector is damaged");
  if (bytes.size() < kFrameBytes + sizeof kMagic) return damaged;
  size_t size = 0;
  for (const char byte : bytes.substr(0, 4)) size = size << 8 | static_cast<uint8_t>(byte);
  if (size > bytes.size() - kFrameBytes) return damaged;
  const std::string body(bytes.substr(4, size));
  if (!body.starts_with(BigEndian(kMagic)) || !bytes.starts_with(iceberg::FrameVector(body))) {
    return damaged;
  }
  roaring::api::roaring_bitmap_t* raw = roaring::api::roaring_bitmap_portable_deserialize_safe(
      body.data() + sizeof kMagic, body.size() - sizeof kMagic);
  if (raw == nullptr) return damaged;
  roaring::Roaring bitmap(raw);
  if (!roaring::api::roaring_bitmap_internal_validate(&bitmap.roaring, nullptr)) return damaged;
  return iceberg::PositionSet(std::move(bitmap));
}

Result<VectorIndex> VectorIndex::Load(const Folder& folder, std::optional<std::string> name) {
  VectorIndex index;
  if (name) index.entries_ = LG_TRY(folder.ReadRecords(*name));
  for (const Json& entry : index.entries_) {
    LG_TRY(Get<std::string>(entry, "_FILE_NAME"));
    LG_TRY(GetArray(entry, kRanges));
  }
  index.name_ = std::move(name);
  return index;
}

bool VectorIndex::Apply(const Changes& changes, NewFiles& out) {
  if (changes.empty()) return false;
  bool changed = false;
  // An index file stays as it is, and its entry stops naming the vectors that are outdated.
  for (Json& entry : entries_) {
    Json kept = Json::array();
    for (Json& range : entry[kRanges]) {
      if (!changes.contains({entry["_PARTITION"].get<std::string>(),
                             Get<std::string>(range, "f0").value_or("")})) {
        kept.push_back(std::move(range));
      }
    }
    changed = changed || kept.size() != entry[kRanges].size();
    entry["_ROW_COUNT"] = kept.size();
    entry[kRanges] = std::move(kept);
  }
  std::erase_if(entries_, [](const Json& entry) { return entry[kRanges].empty(); });

  std::string partition;
  std::string bytes;
  Json ranges;
  const auto end_file = [&] {
    if (bytes.empty()) return;
    entries_.push_back(
        IndexEntry(partition, std::exchange(bytes, {}), std::exchange(ranges, nullptr), out));
    changed = true;
  };
  for (const auto& [file, positions] : changes) {
    if (positions == nullptr || positions->isEmpty()) continue;
    if (file.first != partition) end_file();
    partition = file.first;
    if (bytes.empty()) bytes += kIndexFileVersion;
    const std::string vector = EncodeVector(*positions);
    ranges.push_back({{"f0", file.second},
                      {"f1", bytes.size()},
                      {"f2", std::ssize(vector) - kFrameBytes},
                      {"_CARDINALITY", positions->cardinality()}});
    bytes += vector;
    if (std::ssize(bytes) >= kTargetIndexBytes) end_file();
  }
  end_file();

  if (!changed) return false;
  name_.reset();
  if (!entries_.empty()) {
    name_ =
        out.Add("manifest", kIndexManifestKind, avro::WriteRecords(kIndexManifestSchema, entries_));
  }
  return true;
}

std::vector<std::string> VectorIndex::FileNames() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const Json& entry : entries_) names.push_back(entry["_FILE_NAME"].get<std::string>());
  return names;
}

}  // namespace lakegate::interop::paimon
