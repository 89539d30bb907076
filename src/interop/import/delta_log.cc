#include "interop/import/delta_log.h"

#include <arrow/api.h>

#include "datafile/arrow_result.h"
#include "interop/delta/log.h"
#include "interop/import/file_rows.h"

namespace lakegate::interop::imports {
namespace {

class Replay {
 public:
  Replay(const Context& context, const std::string& folder)
      : context_(context), folder_(folder), log_(delta::LogFolder(folder)) {}

  Result<DeltaState> Run() && {
    delta::LogListing listing;
    size_t count = 0;
    LG_TRY(context_.List(log_, [&](std::string_view name, int64_t size_bytes) {
      listing.Add(name, size_bytes);
      // A name takes far less room than a data file.
      return context_.CheckFileCount(++count / 8);
    }));
    const delta::LogListing::Segment segment = LG_TRY(listing.Newest());
    for (const std::string& name : segment.checkpoint) LG_TRY(Read(log_ + "/" + name, true));
    for (const std::string& uri : std::exchange(sidecars_, {})) LG_TRY(Read(uri, true));
    for (const int64_t version : segment.commits) {
      LG_TRY(Read(delta::CommitUri(folder_, version), false));
    }
    state_.version = segment.version;
    if (state_.protocol.is_null() || state_.metadata.is_null()) {
      return Invalid("the Delta log lacks its protocol or its metaData");
    }
    return std::move(state_);
  }

 private:
  Status Read(const std::string& uri, bool is_checkpoint) {
    is_checkpoint_ = is_checkpoint;
    return WithContext(uri.ends_with(".json") ? ReadLines(uri) : ReadParquet(uri), uri);
  }

  Status ReadLines(const std::string& uri) {
    const auto object = LG_TRY(context_.store().Open(uri));
    return delta::VisitActions(*object, context_.memory_bytes / 16, context_.check_running,
                               [&](const Json& action) { return Apply(action); });
  }

  Status ReadParquet(const std::string& uri) {
    const auto is_wanted = [](std::span<const std::string> path) {
      return path.size() > 1 && !path[1].ends_with("_parsed") &&
             (path[0] == "add" || path[0] == "metaData" || path[0] == "protocol" ||
              path[0] == "sidecar");
    };
    return VisitStoredRows(context_, {uri}, false, is_wanted, [&](const auto& rows) -> Status {
      const auto actions = LG_TRY(datafile::FromArrow(rows->ToStructArray()));
      for (int64_t row = 0; row < actions->length(); ++row)
        LG_TRY(Apply(delta::JsonAt(*actions, row)));
      return {};
    });
  }

  Result<std::pair<std::string, std::string>> KeyOf(const Json& action) const {
    std::string vector_id;
    if (const Json* vector = Member(action, "deletionVector")) {
      vector_id = fmt::format("{}@{}", LG_TRY(Get<std::string>(*vector, "pathOrInlineDv")),
                              LG_TRY(GetOr<int64_t>(*vector, "offset", 0)));
    }
    return std::pair(delta::ResolvePath(folder_, LG_TRY(Get<std::string>(action, "path"))),
                     std::move(vector_id));
  }

  Status Add(const Json& add) {
    DeltaState::File file;
    if (const Json* values = Member(add, "partitionValues"))
      file.partition_values = ToText(*values);
    if (const Json* vector = Member(add, "deletionVector")) file.vector = ToText(*vector);
    // Statistics are optional, so statistics that do not parse are ignored.
    const auto statistics = ParseJson(LG_TRY(GetOr<std::string>(add, "stats", "")));
    if (statistics) file.rows = LG_TRY(GetOptional<int64_t>(*statistics, "numRecords"));
    state_.files[LG_TRY(KeyOf(add))] = std::move(file);
    return context_.CheckFileCount(state_.files.size());
  }

  Status Apply(const Json& action) {
    if (const Json* add = Member(action, "add")) LG_TRY(Add(*add));
    if (const Json* remove = Member(action, "remove"); remove != nullptr && !is_checkpoint_) {
      state_.files.erase(LG_TRY(KeyOf(*remove)));
    }
    if (const Json* protocol = Member(action, "protocol")) state_.protocol = *protocol;
    if (const Json* metadata = Member(action, "metaData")) state_.metadata = *metadata;
    if (const Json* sidecar = Member(action, "sidecar")) {
      const auto path = LG_TRY(Get<std::string>(*sidecar, "path"));
      sidecars_.push_back(delta::ResolvePath(log_ + "/_sidecars", path));
      LG_TRY(context_.CheckFileCount(sidecars_.size()));
    }
    return {};
  }

  const Context& context_;
  const std::string& folder_;
  const std::string log_;
  DeltaState state_;
  bool is_checkpoint_ = false;
  std::vector<std::string> sidecars_;
};

}  // namespace

Result<DeltaState> ReplayDeltaLog(const Context& context, const std::string& folder) {
  return Replay(context, folder).Run();
}

}  // namespace lakegate::interop::imports
