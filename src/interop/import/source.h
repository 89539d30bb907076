#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/result.h"
#include "base/text.h"
#include "base/units.h"
#include "iceberg/deletion_vector.h"
#include "iceberg/partition.h"
#include "iceberg/schema.h"
#include "table/environment.h"

namespace lakegate::avro {
struct Node;
}

// The current state of a Delta, Hudi or Paimon table or of a folder, in Iceberg's terms.
namespace lakegate::interop::imports {

inline constexpr int64_t kMaxMetadataFileBytes = 128 * kMiB;
inline constexpr std::string_view kHiveNull = "__HIVE_DEFAULT_PARTITION__";
// The id of a field that the source does not number.
inline constexpr int kNoId = -1;

struct Context {
  table::Environment& env;
  ThreadPool& cpu;
  // Half is for the list of files, and half for merging keys or writing rows.
  int64_t memory_bytes = 0;
  // Fails once the import should be given up.
  std::function<Status()> check_running;
  // Set if the source's writers are no server admins. A Paimon source may then name no file outside
  // its own folder.
  bool is_confined = false;

  storage::ObjectStore& store() const { return env.store; }

  // Fails if a list of so many files would not fit in memory.
  Status CheckFileCount(size_t count) const;

  // Visits every object beneath a canonical folder, with its path from there.
  Status List(const std::string& folder,
              const std::function<Status(std::string_view path, int64_t size_bytes)>& visit) const;
};

// The part of a Hudi log file that holds one block's records.
struct LogBlock {
  int64_t offset = 0;
  int64_t size_bytes = 0;
  // Null if the part is a Parquet file.
  std::shared_ptr<const avro::Node> avro_schema;
};

struct SourceFile {
  std::string uri;  // Canonical.
  bool is_orc = false;
  size_t layout = 0;
  // What the source's metadata says, before deletes.
  std::optional<int64_t> rows;
  // Absent if only the file's own columns tell.
  std::optional<iceberg::Partition> partition;
  // Null if no row is deleted.
  std::function<Result<iceberg::PositionSet>()> load_deleted;
  // Changes whenever the deleted rows do. Empty if no row is deleted.
  std::string deletes_id;
  // If set, so are `rows` and `deletes_id`, which also tells the blocks of one file apart.
  std::optional<LogBlock> block;
};

// The names under which files store the fields of the schema.
struct Layout {
  std::vector<iceberg::Field> fields;
  // Whether a stored field id outranks the name.
  bool by_id = false;
  // Otherwise INT96 is cut to microseconds, as the engines that write it do.
  bool int96_has_nanoseconds = false;
  // From stored ids to those of `fields`, if the fields have been renumbered.
  std::map<int, int> renumbered;
};

// Tells with a few requests whether a source has changed since it was read.
struct Signs {
  Result<bool> HaveChanged(const Context& context) const;

  std::vector<std::string> present;  // Files that go if the source is replaced.
  std::vector<std::string> absent;   // Files that its next change makes.
  // For a source whose next file has no known name: a folder, and the files directly in it.
  std::string folder;
  std::set<std::string, std::less<>> names;
};

struct Source {
  std::string version;  // In the format's own terms. Empty for a folder.
  iceberg::Schema schema;
  // Each gets an identity partition.
  std::vector<int> partition_ids;
  // The first layout has exactly the schema's shape and ids.
  std::vector<Layout> layouts;
  std::vector<SourceFile> files;
  // Why no file can stay in place, if that is so.
  std::string why_rewritten;
  // The lakegate.merge.* properties that merge new rows as the source does, or why none can.
  Result<StringMap> merge_properties;
  // What the new table does not take over.
  std::vector<std::string> notes;

  Signs signs;
  // Whether a column keeps its id for life. Otherwise it keeps its name in the first layout.
  bool has_lasting_ids = false;
};

// These functions only read. The context and the canonical folder must outlive the result.
// `time_zone` is the zone of partition values without an offset, or empty if it is unknown.
Result<Source> ReadDelta(const Context& context, const std::string& folder,
                         const std::string& time_zone);
Result<Source> ReadHudi(const Context& context, const std::string& folder);
Result<Source> ReadPaimon(const Context& context, const std::string& folder);
// One of the three above, by the format's name.
Result<Source> ReadTable(const Context& context, std::string_view format, const std::string& folder,
                         const std::string& time_zone);
// The highest number of a Paimon table's files <kind>/<kind>-<number>. The hint files beside them
// may lag.
Result<std::optional<int64_t>> NewestPaimonFile(const Context& context, const std::string& folder,
                                                const std::string& kind);

// `partition_types` overrides the types that the folders' names suggest.
Result<Source> ReadFolder(const Context& context, const std::string& folder,
                          const StringMap& partition_types);

// "<feature> is not supported", then the advice if there is any.
std::unexpected<Error> Unsupported(std::string_view feature, std::string_view advice = "");

// Makes a damaged or missing file the fault of the request, since it is the source's file and not
// the server's.
Status BlameSource(Status status);

// Null if no field has the name.
const iceberg::Field* FindNamed(std::span<const iceberg::Field> fields, std::string_view name);

iceberg::Type ListOf(iceberg::Field element);
iceberg::Type MapOf(iceberg::Field key, iceberg::Field value);

// Numbers the fields that have kNoId, upwards from above `last_id` and every id in use.
void FillIds(std::vector<iceberg::Field>& fields, int last_id = 0);

// Gives the fields other ids. A field of an old layout that `new_ids` lacks gets kNoId.
void Renumber(Source& source, const std::map<int, int>& new_ids);
// Use it for format versions that have no nanoseconds. Rows with nanoseconds are refused later.
void UseMicroseconds(std::vector<iceberg::Field>& fields);
// Identity partitions, whose field ids count up from `first_field_id`.
iceberg::PartitionSpec SpecOf(const Source& source, int first_field_id);
// Makes a top-level column a partition column, which is never required: files may lack it.
Status PartitionBy(Source& source, std::string_view column);

}  // namespace lakegate::interop::imports
