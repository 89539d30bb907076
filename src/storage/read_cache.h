#pragma once

#include <deque>
#include <map>
#include <shared_mutex>
#include "base/file_descriptor.h"
#include "storage/object_store.h"

namespace lakegate::storage {

// Keeps what has been read of remote objects in an unnamed local file, in which new bytes replace
// the oldest. Objects never change, so nothing in it goes stale. Trouble with the disk only makes
// it miss. Thread-safe.
class ReadCache final : public ObjectStore {
 public:
  ReadCache(ObjectStore& store, std::string directory, int64_t capacity_bytes)
      : store_(store), directory_(std::move(directory)), capacity_bytes_(capacity_bytes) {}

  Result<std::shared_ptr<ObjectReader>> Open(std::string_view uri) override;
  bool empty() const;
  // Gives the bytes back to the file system. Readers that are open keep nothing further.
  void Clear();

  Result<std::unique_ptr<ObjectWriter>> Create(std::string_view uri) override {
    return store_.Create(uri);
  }
  Status Delete(std::string_view uri) override { return store_.Delete(uri); }
  Status List(std::string_view folder,
              const std::function<Status(const ObjectInfo&)>& visit) override {
    return store_.List(folder, visit);
  }
  Status Sync(std::string_view uri) override { return store_.Sync(uri); }
  Status CheckAllowed(std::string_view uri) const override { return store_.CheckAllowed(uri); }
  NamingRule* naming_rule() override { return store_.naming_rule(); }

 private:
  class Reader;
  // Bytes of an object, and their place among all bytes that the file has been given.
  struct Extent {
    int64_t size = 0;
    int64_t place = 0;
  };
  struct Object {
    int64_t size = 0;
    std::map<int64_t, Extent> extents;  // By their offsets.
  };

  bool Find(const std::string& uri, int64_t offset, std::span<char> buffer);
  void Keep(int64_t generation, const std::string& uri, int64_t object_bytes, int64_t offset,
            std::span<const char> bytes);

  ObjectStore& store_;
  const std::string directory_;
  const int64_t capacity_bytes_;

  // Finding shares it.
  mutable std::shared_mutex mutex_;
  FileDescriptor file_;
  int64_t generation_ = 0;
  int64_t end_ = 0;
  std::map<std::string, Object, std::less<>> objects_;
  std::deque<std::pair<std::string, int64_t>> oldest_first_;
};

}  // namespace lakegate::storage
