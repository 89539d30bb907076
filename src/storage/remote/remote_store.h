#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "storage/object_store.h"
#include "storage/remote/retrier.h"
#include "storage/remote/upload_buffer.h"

namespace lakegate::storage {

struct RemoteName {
  // Refuses what a server or proxy on the way might read as another path.
  static Result<RemoteName> Parse(std::string_view uri);

  std::string uri;        // Canonical.
  std::string authority;  // The bucket or name service.
  std::string path;       // With no slash before it.
};

// What the stores that are reached over a network share.
class RemoteStore : public ObjectStore {
 public:
  // Whoever wrote the object has waited for the store to confirm it.
  Status Sync(std::string_view uri) override { return CheckAllowed(uri); }
  Status CheckAllowed(std::string_view uri) const override;
  Counters counters() const override { return {{scheme_, retrier_.counters()}}; }

 protected:
  using Visitor = std::function<Status(const ObjectInfo&)>;

  RemoteStore(std::string scheme, std::vector<RemoteName> roots, const RetryOptions& retries)
      : retrier_(retries), scheme_(std::move(scheme)), roots_(std::move(roots)) {}

  Result<RemoteName> LocateFolder(std::string_view uri) const;
  Result<RemoteName> LocateObject(std::string_view uri) const;

  // `fetch` fills a buffer from an offset. `tail` is the object's end, if that is at hand.
  using Fetch = std::function<Status(int64_t, std::span<char>)>;
  static std::shared_ptr<ObjectReader> MakeReader(std::string uri, int64_t size, std::string tail,
                                                  Fetch fetch);

  Retrier retrier_;

 private:
  const std::string scheme_;
  const std::vector<RemoteName> roots_;
};

}  // namespace lakegate::storage
