#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "base/json.h"
#include "base/result.h"
#include "server/lake.h"

namespace lakegate::interop {
class Mirrors;
}

namespace lakegate::optimize {
class SparkHandOff;
struct RevertRequest;
}  // namespace lakegate::optimize

namespace lakegate::server {

// A lake's table services. docs/reference/maintenance.md explains tasks, parameters and replies.
// Thread-safe.
class Maintenance {
 public:
  // `lake` must outlive it. Starts no background work, but lets the gateway change types.
  explicit Maintenance(Lake& lake, Lake::Role role = Lake::Role::kServer);
  ~Maintenance();

  // Runs jobs in the background, and in the server deletes files.
  void Start(optimize::SparkHandOff* spark = nullptr);
  // Waits for the background work to pause. Unfinished jobs resume at the next start.
  void Stop();

  // Queues a job and describes it. Staged rows are published first.
  Result<Json> Submit(const catalog::TableName& name, std::string_view task,
                      const StringMap& parameters);
  Result<Json> DryRun(const catalog::TableName& name, std::string_view task,
                      const StringMap& parameters);
  // Gives the job once it is done, or its error. It goes on if the caller gives up.
  Result<Json> Await(const catalog::TableName& name, int64_t job_id,
                     const std::function<bool()>& gives_up);

  Result<Json> Job(const catalog::TableName& name, int64_t job_id);
  Result<Json> Jobs(const catalog::TableName& name);
  // These two come after the staged rows. docs/reference/history.md explains their replies.
  Result<Json> DeleteRows(const catalog::TableName& name, std::string_view where,
                          std::string_view author, bool dry_run);
  Result<Json> Revert(const catalog::TableName& name, const optimize::RevertRequest& request);

  Result<Json> Verify(const catalog::TableName& name);
  Result<Json> Health(const catalog::TableName& name);

  // Requires the role of a server.
  interop::Mirrors& mirrors();

 private:
  struct Parts;

  Lake& lake_;
  std::unique_ptr<Parts> parts_;
};

}  // namespace lakegate::server
