#include "storage/local_store.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <thread>

#include "base/file_descriptor.h"
#include "base/lru_cache.h"
#include "base/random.h"
#include "base/text.h"
#include "storage/outside.h"
#include "storage/server_folders.h"
#include "storage/uri.h"

namespace lakegate::storage {
namespace {

constexpr std::string_view kScheme = "file://";
constexpr int kFolderFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
constexpr int kMaxListDepth = 64;

std::unexpected<Error> FromErrno(std::string_view action, std::string_view uri) {
  const int code = errno;
  ErrorKind kind = ErrorKind::kUnavailable;
  if (code == ENOENT) kind = ErrorKind::kNotFound;
  if (code == ENAMETOOLONG) kind = ErrorKind::kInvalid;
  if (code == ELOOP || code == ENOTDIR) {
    return Fail(ErrorKind::kForbidden, "cannot {} {}: its path holds a symbolic link or a file",
                action, uri);
  }
  return Fail(kind, "cannot {} {}: {}", action, uri, ErrnoText(code));
}

// An open folder and a name in it.
struct Place {
  FileDescriptor folder;
  std::string name;
};

class LocalReader final : public ObjectReader {
 public:
  LocalReader(FileDescriptor file, int64_t size, std::string_view uri)
      : file_(std::move(file)), size_(size), uri_(uri) {}

  int64_t size() const override { return size_; }

  Status ReadAt(int64_t offset, std::span<char> buffer) override {
    const int64_t count = offset < 0 ? 0 : file_.ReadAt(offset, buffer);
    if (count < 0) return FromErrno("read", uri_);
    if (count < std::ssize(buffer))
      return Fail(ErrorKind::kCorrupt, "{} has no byte {}", uri_, offset + count);
    return {};
  }

 private:
  FileDescriptor file_;
  int64_t size_;
  std::string uri_;
};

class LocalWriter final : public ObjectWriter {
 public:
  // Unless `final_name` is empty, the file gets that name once it is complete.
  LocalWriter(Place place, std::string final_name, FileDescriptor file, std::string_view uri,
              int64_t delay_ms)
      : place_(std::move(place)),
        final_name_(std::move(final_name)),
        file_(std::move(file)),
        uri_(uri),
        delay_ms_(delay_ms) {}
  ~LocalWriter() override {
    if (!finished_) unlinkat(place_.folder.get(), place_.name.c_str(), 0);
  }

  Status Write(std::string_view bytes) override {
    unsynced_bytes_ += std::ssize(bytes);
    if (!file_.WriteAll(bytes)) return FromErrno("write", uri_);
    // Starts writing back now, so that Finish() has little left to wait for. Finish() reports any
    // error.
    if (unsynced_bytes_ >= kMiB) {
      unsynced_bytes_ = 0;
      sync_file_range(file_.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
    }
    return {};
  }

  Status Finish() override {
    std::this_thread::sleep_for(std::chrono::milliseconds(delay_ms_));
    const int folder = place_.folder.get();
    if (fsync(file_.get()) != 0) return FromErrno("sync", uri_);
    if (!final_name_.empty()) {
      // Unlike a rename, this replaces nothing.
      if (linkat(folder, place_.name.c_str(), folder, final_name_.c_str(), 0) != 0)
        return FromErrno("create", uri_);
      unlinkat(folder, place_.name.c_str(), 0);
    }
    if (fsync(folder) != 0) return FromErrno("sync", uri_);
    finished_ = true;
    return {};
  }

 private:
  Place place_;
  std::string final_name_;
  FileDescriptor file_;
  std::string uri_;
  int64_t delay_ms_;
  int64_t unsynced_bytes_ = 0;
  bool finished_ = false;
};

using Visitor = std::function<Status(const ObjectInfo&)>;

Status ListFolder(int parent, const char* name, const std::string& uri, int depth,
                  const Visitor& visit) {
  if (depth > kMaxListDepth) return Invalid("folders nest too deeply at {}", uri);
  const int fd = openat(parent, name, kFolderFlags);
  // A warehouse may be the root of a file system, whose lost+found only root can open.
  const auto holds_nothing = [&] {
    return errno == ENOENT || (errno == EACCES && uri.ends_with("/lost+found"));
  };
  if (fd < 0) return holds_nothing() ? Status() : FromErrno("list", uri);
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(fdopendir(fd), closedir);
  if (!folder) {
    const FileDescriptor unused(fd);
    return FromErrno("list", uri);
  }
  while (true) {
    errno = 0;
    const dirent* entry = readdir(folder.get());  // NOLINT(concurrency-mt-unsafe): not shared.
    if (entry == nullptr) return errno == 0 ? Status() : FromErrno("list", uri);
    const std::string_view child = entry->d_name;
    if (child == "." || child == "..") continue;
    const std::string child_uri = fmt::format("{}/{}", uri, child);
    struct stat info{};
    if (fstatat(fd, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0) {
      if (errno != ENOENT) return FromErrno("list", child_uri);
    } else if (S_ISDIR(info.st_mode)) {
      LG_TRY(ListFolder(fd, entry->d_name, child_uri, depth + 1, visit));
    } else if (S_ISREG(info.st_mode)) {
      const int64_t modified_ms = info.st_mtim.tv_sec * 1000 + info.st_mtim.tv_nsec / 1'000'000;
      LG_TRY(visit({child_uri, info.st_size, modified_ms}));
    }
  }
}

class LocalStore final : public ObjectStore {
 public:
  explicit LocalStore(const LocalStoreOptions& options) : write_delay_ms_(options.write_delay_ms) {
    for (const std::string& folder : options.excluded) excluded_.push_back(CanonicalUri(folder));
  }

  Status AddRoot(std::string_view root) {
    std::string uri = CanonicalUri(root);
    if (!uri.starts_with("file:///")) return Invalid("{} is not an absolute local folder", root);
    FileDescriptor folder(open(uri.c_str() + kScheme.size(), kFolderFlags & ~O_NOFOLLOW));
    if (!folder) return FromErrno("open", root);
    roots_.push_back({std::move(uri), std::move(folder)});
    // The innermost root wins, so that a link can be allowed by naming it.
    std::ranges::sort(roots_, std::greater(), [](const Root& r) { return r.uri.size(); });
    return {};
  }

  Result<std::unique_ptr<ObjectWriter>> Create(std::string_view uri) override {
    Place place = LG_TRY(Locate(uri, Folders::kCreateAndSync));
    std::string final_name;
    // Other formats' readers find commits by listing, so their files appear whole or not at all.
    if (HasMirrorFolder(uri))
      final_name = std::exchange(place.name, fmt::format(".{}.tmp", random_.Uuid()));
    FileDescriptor file(openat(place.folder.get(), place.name.c_str(),
                               O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!file) return FromErrno("create", uri);
    return std::make_unique<LocalWriter>(std::move(place), std::move(final_name), std::move(file),
                                         uri, write_delay_ms_);
  }

  Result<std::shared_ptr<ObjectReader>> Open(std::string_view uri) override {
    FileDescriptor file = LG_TRY(OpenFile(LG_TRY(Locate(uri, Folders::kOpen)), uri));
    struct stat info{};
    if (fstat(file.get(), &info) != 0) return FromErrno("read", uri);
    if (!S_ISREG(info.st_mode)) return Invalid("{} is not a regular file", uri);
    return std::make_shared<LocalReader>(std::move(file), info.st_size, uri);
  }

  Status Delete(std::string_view uri) override {
    const Result<Place> place = Locate(uri, Folders::kOpen);
    if (FailedWith(place, ErrorKind::kNotFound)) return {};
    if (!place) return std::unexpected(place.error());
    if (unlinkat(place->folder.get(), place->name.c_str(), 0) == 0 || errno == ENOENT) return {};
    return FromErrno("delete", uri);
  }

  Status List(std::string_view folder, const Visitor& visit) override {
    const Result<Place> place = Locate(folder, Folders::kOpen);
    if (FailedWith(place, ErrorKind::kNotFound)) return {};
    if (!place) return std::unexpected(place.error());
    return ListFolder(place->folder.get(), place->name.c_str(), CanonicalUri(folder), 0, visit);
  }

  Status Sync(std::string_view uri) override {
    const Place place = LG_TRY(Locate(uri, Folders::kSync));
    const FileDescriptor file = LG_TRY(OpenFile(place, uri));
    if (fsync(file.get()) != 0 || fsync(place.folder.get()) != 0) return FromErrno("sync", uri);
    return {};
  }

  Status CheckAllowed(std::string_view uri) const override {
    LG_TRY(RootOf(uri, CanonicalUri(uri)));
    return {};
  }

 private:
  struct Root {
    std::string uri;
    FileDescriptor folder;
  };
  enum class Folders { kOpen, kSync, kCreateAndSync };

  static Result<FileDescriptor> OpenFile(const Place& place, std::string_view uri) {
    // Without O_NONBLOCK a named pipe would hang the caller.
    FileDescriptor file(openat(place.folder.get(), place.name.c_str(),
                               O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!file) return FromErrno("open", uri);
    return file;
  }

  Result<const Root*> RootOf(std::string_view uri, std::string_view canonical) const {
    if (uri.contains('\0')) return Invalid("the location {} holds a NUL byte", Quote(uri));
    for (const std::string& folder : excluded_) {
      if (IsWithin(canonical, folder)) {
        return Fail(ErrorKind::kForbidden, "{} is among the server's own files", Excerpt(uri, 400));
      }
    }
    for (const Root& root : roots_) {
      if (IsWithin(canonical, root.uri)) return &root;
    }
    return OutsideTheWarehouse(uri);
  }

  // Walks down from the root one name at a time, so that no link can lead out of it.
  Result<Place> Locate(std::string_view uri, Folders mode) {
    const std::string canonical = CanonicalUri(uri);
    const Root* root = LG_TRY(RootOf(uri, canonical));
    std::vector<std::string> names = {"."};
    if (canonical != root->uri) names = Split(canonical.substr(root->uri.size() + 1), '/');
    const std::string folder_uri = canonical.substr(0, canonical.rfind('/'));
    // A folder that someone else has just made may not be durable yet.
    bool sync = mode != Folders::kOpen && durable_folders_.Find(folder_uri) == nullptr;

    FileDescriptor folder;
    for (const std::string& name : std::span(names).first(names.size() - 1)) {
      const int parent = folder ? folder.get() : root->folder.get();
      FileDescriptor child(openat(parent, name.c_str(), kFolderFlags));
      if (!child && errno == ENOENT && mode == Folders::kCreateAndSync) {
        if (mkdirat(parent, name.c_str(), 0777) != 0 && errno != EEXIST) {
          return FromErrno("create", uri);
        }
        sync = true;
        child = FileDescriptor(openat(parent, name.c_str(), kFolderFlags));
      }
      if (!child) return FromErrno("open", uri);
      if (sync && fsync(parent) != 0) return FromErrno("sync", uri);
      folder = std::move(child);
    }
    if (!folder) folder = FileDescriptor(openat(root->folder.get(), ".", kFolderFlags));
    if (!folder) return FromErrno("open", uri);
    if (sync) durable_folders_.Insert(folder_uri, std::make_shared<bool>(true), 0);
    return Place{std::move(folder), std::move(names.back())};
  }

  const int64_t write_delay_ms_;
  std::vector<Root> roots_;
  std::vector<std::string> excluded_;
  Random random_;
  LruCache<bool> durable_folders_{kMiB};
};

}  // namespace

Result<std::unique_ptr<ObjectStore>> OpenLocalStore(const LocalStoreOptions& options) {
  auto store = std::make_unique<LocalStore>(options);
  for (const std::string& root : options.roots) LG_TRY(store->AddRoot(root));
  return store;
}

}  // namespace lakegate::storage
