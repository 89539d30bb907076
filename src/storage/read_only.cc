#include "storage/read_only.h"

#include "storage/uri.h"

namespace lakegate::storage {
namespace {

class ReadOnlyStore final : public ObjectStore {
 public:
  ReadOnlyStore(std::string_view folder, std::unique_ptr<ObjectStore> store)
      : folder_(CanonicalUri(folder)), store_(std::move(store)) {}

  Result<std::unique_ptr<ObjectWriter>> Create(std::string_view uri) override {
    LG_TRY(CheckWritable(uri));
    return store_->Create(uri);
  }
  Status Delete(std::string_view uri) override {
    LG_TRY(CheckWritable(uri));
    return store_->Delete(uri);
  }

  Result<std::shared_ptr<ObjectReader>> Open(std::string_view uri) override {
    return store_->Open(uri);
  }
  Status List(std::string_view folder,
              const std::function<Status(const ObjectInfo&)>& visit) override {
    return store_->List(folder, visit);
  }
  Status Sync(std::string_view uri) override { return store_->Sync(uri); }
  Status CheckAllowed(std::string_view uri) const override { return store_->CheckAllowed(uri); }
  Counters counters() const override { return store_->counters(); }
  std::map<std::string, std::string> client_properties() const override {
    return store_->client_properties();
  }
  NamingRule* naming_rule() override { return store_->naming_rule(); }

 private:
  Status CheckWritable(std::string_view uri) const {
    if (IsWithin(CanonicalUri(uri), folder_)) return {};
    return Fail(ErrorKind::kForbidden, "this server is a drill, and changes nothing outside {}",
                folder_);
  }

  const std::string folder_;
  const std::unique_ptr<ObjectStore> store_;
};

}  // namespace

std::unique_ptr<ObjectStore> ReadOnlyOutside(std::string_view folder,
                                             std::unique_ptr<ObjectStore> store) {
  return std::make_unique<ReadOnlyStore>(folder, std::move(store));
}

}  // namespace lakegate::storage
