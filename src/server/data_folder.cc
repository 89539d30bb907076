#include "server/data_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <filesystem>

#include <fstream>
#include "sources/definition.h"
#include "state/move.h"
#include "state/postgres.h"
#include "state/sqlite.h"
#include "storage/open_store.h"
#include "storage/read_only.h"
#include "storage/uri.h"

namespace lakegate::server {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFileScheme = "file://";
constexpr int64_t kMinFreeBytes = kMiB;
constexpr int64_t kMinMemoryBytes = 64 * kMiB;

// Gives the absolute path of a folder or file:// URI, as it was spelt.
Result<std::string> MakeFolder(const std::string& location) {
  std::error_code error;
  const bool is_uri = location.contains(":/");
  const std::string uri =
      storage::CanonicalUri(is_uri ? location : fs::absolute(location, error).string());
  if (!uri.starts_with("file:///")) {
    // What comes before an @ may be a password.
    return Invalid("'{}' must be a local folder other than the root, or an s3:// or hdfs:// URI",
                   location.substr(location.contains('@') ? location.rfind('@') : 0));
  }
  std::string path = uri.substr(kFileScheme.size());
  std::vector<fs::path> made;
  for (fs::path folder = path; !fs::exists(folder, error) && !error; folder = folder.parent_path())
    made.push_back(folder);
  fs::create_directories(path, error);
  if (error) return Invalid("cannot make the folder {}: {}", path, error.message());
  for (const fs::path& folder : made) {
    const FileDescriptor parent(open(folder.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
    if (parent) fsync(parent.get());
  }
  return path;
}

// Gives a local folder's absolute path, or another store's URI without a closing slash.
Result<std::string> Locate(std::string location) {
  if (!storage::IsRemote(location)) return MakeFolder(location);
  while (location.ends_with('/')) location.pop_back();
  return location;
}

std::string RealPath(const std::string& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  return error ? path : real.string();
}

Result<FileDescriptor> Lock(const std::string& data_directory) {
  const std::string path = data_directory + "/state/lock";
  FileDescriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (file && flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno == EWOULDBLOCK)
    return Invalid("another server is using {}; stop it, or choose another --data", data_directory);
  return Fail(ErrorKind::kUnavailable, "cannot lock {}: {}", path, ErrnoText(errno));
}

// Names the locations that a drill may read.
std::string DrillMark(const std::string& data) { return data + "/state/drill.json"; }
// An empty folder, whose presence says that the state is in PostgreSQL.
std::string PostgresMark(const std::string& data) { return data + "/state/in-postgresql"; }

bool Exists(const std::string& path) {
  std::error_code error;
  return fs::exists(path, error) || error;
}

// Gives the locations that a drill may read, as roots for its store. A local folder that is missing
// is left out, not made.
Result<std::vector<std::string>> OriginalsOfDrill(const std::string& data) {
  std::ifstream file(DrillMark(data));
  const std::string text(std::istreambuf_iterator<char>(file), {});
  auto roots = LG_TRY(WithContext(ParseJson(text).and_then([](const Json& json) {
    return Get<std::vector<std::string>>(json, "reads");
  }),
                                  DrillMark(data)));
  for (std::string& root : roots) {
    if (root.starts_with(kFileScheme)) root.erase(0, kFileScheme.size());
  }
  std::erase_if(roots, [](const auto& root) { return !storage::IsRemote(root) && !Exists(root); });
  return roots;
}

Result<std::unique_ptr<state::Database>> OpenState(const Options& options) {
  const std::string& data = options.data_directory;

  if (options.state_url.empty()) {
    LG_TRY(DataFolder::CheckUsesSqlite(data));
    return state::OpenSqlite(DataFolder::SqlitePath(data));
  }
  if (!Exists(PostgresMark(data)) && Exists(DataFolder::SqlitePath(data)))
    return Invalid("the state of {} is in SQLite; run `lakegate move-state` first", data);
  auto database = LG_TRY(state::OpenPostgres(options.state_url));
  LG_TRY(MakeFolder(PostgresMark(data)));
  return database;
}

// Release 0.1.0 stored sources' credentials in plain text.
Status SealSecrets(state::Database& database, const Options& options, bool is_sqlite) {
  const access::SecretKey key(options.data_directory, options.secret_key_file);
  LG_TRY(key.Check());
  LG_TRY(sources::SealStoredSources(database, key));
  return is_sqlite ? state::EraseOldSecrets(DataFolder::SqlitePath(options.data_directory))
                   : Status();
}

}  // namespace

Result<int64_t> DataFolder::MoveState(const Options& options) {
  const std::string& data = options.data_directory;
  if (!Exists(SqlitePath(data))) return Invalid("{} has no SQLite state", data);
  const FileDescriptor lock = LG_TRY(Lock(data));
  if (Exists(PostgresMark(data))) {
    return Invalid(
        "the state has been moved already. If that was cut short and the database is "
        "empty, remove {} and move it again",
        PostgresMark(data));
  }
  LG_TRY(SealSecrets(*LG_TRY(state::OpenSqlite(SqlitePath(data))), options, /*is_sqlite=*/true));
  LG_TRY(MakeFolder(PostgresMark(data)));
  Result<int64_t> rows = state::CopyToPostgres(SqlitePath(data), options.state_url);
  if (!rows && !IsUnknownOutcome(rows)) rmdir(PostgresMark(data).c_str());
  return rows;
}

Result<std::pair<std::string, FileDescriptor>> DataFolder::Take(const std::string& data) {
  const std::string path = LG_TRY(MakeFolder(data));
  LG_TRY(MakeFolder(path + "/state"));
  return std::pair(path, LG_TRY(Lock(path)));
}

Status DataFolder::CheckUsesSqlite(const std::string& data) {
  if (!Exists(PostgresMark(data))) return {};
  return Invalid("the state of {} is in PostgreSQL; give its --state", data);
}

Status DataFolder::MarkAsDrill(const std::string& data, const std::vector<std::string>& originals) {
  const std::string path = DrillMark(data);
  const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (file && file.WriteAll(ToText({{"reads", originals}})) && fsync(file.get()) == 0) return {};
  return Fail(ErrorKind::kUnavailable, "cannot write {}: {}", path, ErrnoText(errno));
}

bool DataFolder::IsDrill(const std::string& data) { return Exists(DrillMark(data)); }

Status DataFolder::CheckSpace(const Options& options) {
  std::vector<std::string> folders = {options.data_directory};
  if (!storage::IsRemote(options.warehouse))
    folders.push_back(options.warehouse.substr(kFileScheme.size()));
  for (const std::string& folder : folders) {
    std::error_code error;
    const fs::space_info disk = fs::space(folder, error);
    // Some network file systems report no size at all.
    if (!error && disk.capacity > 0 && std::cmp_less(disk.available, kMinFreeBytes)) {
      return Fail(ErrorKind::kUnavailable, "the disk of {} is full: {} are free", folder,
                  FormatSize(static_cast<int64_t>(disk.available)));
    }
  }
  return {};
}

Result<DataFolder> DataFolder::Open(const Options& options, bool exclusive) {
  if (options.memory_limit_bytes < kMinMemoryBytes)
    return Invalid("--memory-limit must be at least {}", FormatSize(kMinMemoryBytes));
  DataFolder folder;
  folder.options = options;
  const std::string data = folder.options.data_directory =
      LG_TRY(MakeFolder(options.data_directory));
  const std::string state = LG_TRY(MakeFolder(data + "/state"));
  if (exclusive) folder.lock = LG_TRY(Lock(data));
  LG_TRY(MakeFolder(SpoolDirectory(folder.options)));

  // A drill may be started with the original's configuration.
  const bool is_drill = IsDrill(data);
  if (is_drill && !options.state_url.empty())
    return Invalid("{} is a drill, so leave --state out", data);
  if (is_drill) folder.options.sections.erase("kafka");
  const std::string warehouse = LG_TRY(
      Locate(options.warehouse.empty() || is_drill ? data + "/warehouse" : options.warehouse));
  storage::StoreOptions store{.roots = {warehouse},
                              .write_delay_ms = options.storage_write_delay_ms,
                              .sections = options.sections,
                              .upload_memory_bytes = options.memory_limit_bytes / 16,
                              .spool_directory = SpoolDirectory(folder.options)};
  for (std::string& location : folder.options.allowed_locations)
    store.roots.push_back(location = LG_TRY(Locate(location)));
  if (is_drill) store.roots.append_range(LG_TRY(OriginalsOfDrill(data)));
  // The state and its key may lie beneath a root, also by way of a link above that root.
  const std::string real_state = RealPath(state);
  const std::string real_key =
      RealPath(access::SecretKey(RealPath(data), options.secret_key_file).path());
  for (const std::string& root : store.roots) {
    if (storage::IsRemote(root)) continue;
    const std::string real_root = RealPath(root);
    if (storage::IsWithin(real_root, real_state))
      return Invalid("{} lies inside the server's state", root);
    for (const std::string& path : {real_state, real_key}) {
      if (storage::IsWithin(path, real_root))
        store.excluded.push_back(root + path.substr(real_root.size()));
    }
  }
  // This refuses a URI that holds a password, so it comes before any error that quotes one.
  folder.store = LG_TRY(storage::OpenStore(store));
  if (is_drill) folder.store = storage::ReadOnlyOutside(warehouse, std::move(folder.store));
  if (warehouse.find_first_of("#?") != std::string::npos) {
    return Invalid("the warehouse {} holds # or ?, at which Iceberg clients cut a location",
                   warehouse);
  }
  folder.options.warehouse =
      storage::IsRemote(warehouse) ? warehouse : std::string(kFileScheme) + warehouse;
  folder.database = LG_TRY(OpenState(folder.options));
  if (exclusive) LG_TRY(SealSecrets(*folder.database, folder.options, options.state_url.empty()));
  return folder;
}

}  // namespace lakegate::server
