#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/clock.h"
#include "storage/object_store.h"
#include "storage/uri.h"

namespace lakegate {

// An object store in memory that can fail any operation, fill up and lose power.
class MemoryStore final : public storage::ObjectStore {
 public:
  explicit MemoryStore(Clock* clock = nullptr) : clock_(clock) {}

  // Called with "create", "write", "finish", "open", "delete", "list" or "sync" before the
  // operation, which fails with its error. Set it only while nothing else uses the store.
  std::function<Status(std::string_view operation, std::string_view uri)> intercept;

  // Writes as an engine does: visible at once, but lost in a crash unless synced.
  void PutUnsynced(std::string_view uri, std::string bytes) {
    const std::lock_guard lock(mutex_);
    objects_[storage::CanonicalUri(uri)] = {std::make_shared<std::string>(std::move(bytes)), Now()};
  }

  // Reads as an engine does, past `intercept`. Throws if the object is missing.
  std::string Peek(std::string_view uri) const {
    const std::lock_guard lock(mutex_);
    return *objects_.at(storage::CanonicalUri(uri)).bytes;
  }

  void LoseUnsyncedWrites() {
    const std::lock_guard lock(mutex_);
    std::erase_if(objects_, [](const auto& object) { return !object.second.durable; });
  }

  // Writes fail once the objects would hold more than this.
  void SetCapacity(int64_t bytes) {
    const std::lock_guard lock(mutex_);
    capacity_bytes_ = bytes;
  }

  int64_t used_bytes() const {
    const std::lock_guard lock(mutex_);
    return UsedBytes();
  }

  // The URIs that contain `text`.
  std::vector<std::string> Uris(std::string_view text = "") const {
    const std::lock_guard lock(mutex_);
    std::vector<std::string> uris;
    for (const auto& [uri, object] : objects_) {
      if (uri.contains(text)) uris.push_back(uri);
    }
    return uris;
  }

  Result<std::unique_ptr<storage::ObjectWriter>> Create(std::string_view uri) override {
    LG_TRY(Intercept("create", uri));
    const std::lock_guard lock(mutex_);
    const auto [object, is_new] =
        objects_.try_emplace(storage::CanonicalUri(uri), std::make_shared<std::string>(), Now());
    if (!is_new) return Fail(ErrorKind::kUnavailable, "{} exists", uri);
    return std::make_unique<Writer>(*this, object->first);
  }

  Result<std::shared_ptr<storage::ObjectReader>> Open(std::string_view uri) override {
    LG_TRY(Intercept("open", uri));
    const std::lock_guard lock(mutex_);
    return std::make_shared<Reader>(LG_TRY(Find(uri))->bytes);
  }

  Status Delete(std::string_view uri) override {
    LG_TRY(Intercept("delete", uri));
    const std::lock_guard lock(mutex_);
    objects_.erase(storage::CanonicalUri(uri));
    return {};
  }

  Status List(std::string_view folder,
              const std::function<Status(const storage::ObjectInfo&)>& visit) override {
    LG_TRY(Intercept("list", folder));
    std::vector<storage::ObjectInfo> found;
    {
      const std::lock_guard lock(mutex_);
      for (const auto& [uri, object] : objects_) {
        if (!storage::IsWithin(uri, storage::CanonicalUri(folder))) continue;
        found.push_back({uri, std::ssize(*object.bytes), object.modified_ms});
      }
    }
    for (const auto& info : found) LG_TRY(visit(info));
    return {};
  }

  Status Sync(std::string_view uri) override {
    LG_TRY(Intercept("sync", uri));
    const std::lock_guard lock(mutex_);
    LG_TRY(Find(uri))->durable = true;
    return {};
  }

  Status CheckAllowed(std::string_view /*uri*/) const override { return {}; }

 private:
  struct Object {
    std::shared_ptr<std::string> bytes;
    int64_t modified_ms = 0;
    bool durable = false;
  };

  class Reader final : public storage::ObjectReader {
   public:
    explicit Reader(std::shared_ptr<const std::string> bytes) : bytes_(std::move(bytes)) {}
    int64_t size() const override { return std::ssize(*bytes_); }
    Status ReadAt(int64_t offset, std::span<char> buffer) override {
      if (offset < 0 || offset + std::ssize(buffer) > size()) {
        return Fail(ErrorKind::kCorrupt, "read past the end");
      }
      bytes_->copy(buffer.data(), buffer.size(), offset);
      return {};
    }

   private:
    std::shared_ptr<const std::string> bytes_;
  };

  class Writer final : public storage::ObjectWriter {
   public:
    Writer(MemoryStore& store, std::string uri) : store_(store), uri_(std::move(uri)) {}
    ~Writer() override {
      const std::lock_guard lock(store_.mutex_);
      if (!finished_) store_.objects_.erase(uri_);
    }
    Status Write(std::string_view bytes) override {
      LG_TRY(store_.Intercept("write", uri_));
      const std::lock_guard lock(store_.mutex_);
      if (store_.capacity_bytes_ < INT64_MAX &&
          store_.UsedBytes() + std::ssize(bytes) > store_.capacity_bytes_) {
        return Fail(ErrorKind::kUnavailable, "No space left on device");
      }
      LG_TRY(store_.Find(uri_))->bytes->append(bytes);
      return {};
    }
    Status Finish() override {
      LG_TRY(store_.Intercept("finish", uri_));
      const std::lock_guard lock(store_.mutex_);
      LG_TRY(store_.Find(uri_))->durable = finished_ = true;
      return {};
    }

   private:
    MemoryStore& store_;
    std::string uri_;
    bool finished_ = false;
  };

  Status Intercept(std::string_view operation, std::string_view uri) const {
    return intercept ? intercept(operation, uri) : Status();
  }

  Result<Object*> Find(std::string_view uri) {
    const auto found = objects_.find(storage::CanonicalUri(uri));
    if (found == objects_.end()) return Fail(ErrorKind::kNotFound, "{} does not exist", uri);
    return &found->second;
  }

  int64_t UsedBytes() const {
    int64_t bytes = 0;
    for (const auto& [uri, object] : objects_) bytes += std::ssize(*object.bytes);
    return bytes;
  }

  int64_t Now() const { return clock_ == nullptr ? 0 : clock_->NowMs(); }

  Clock* clock_;
  mutable std::mutex mutex_;
  std::map<std::string, Object> objects_;
  int64_t capacity_bytes_ = INT64_MAX;
};

}  // namespace lakegate
