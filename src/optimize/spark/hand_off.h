#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/result.h"
#include "optimize/task.h"

namespace lakegate::optimize {

// Gives large rewrites to spark-submit, one at a time. Spark commits through the catalog like any
// engine, so a second run of one job wastes work and does no harm.
class SparkHandOff {
 public:
  // From the configuration's [spark], or null without one. `catalog_url` is its default `url`.
  static Result<std::unique_ptr<SparkHandOff>> Open(const Json& sections, std::string catalog_url,
                                                    const std::string& data_directory);

  bool Takes(int64_t bytes) const { return bytes >= min_bytes_; }

  // Notes in the job that Spark is to carry out `order`. That moves it to Runner::Kind::kSpark.
  static void Assign(Work& work, Json order);
  static bool IsAssigned(const Json& notes);

  // Runs spark-submit to its end. The job is then no longer assigned, and its report has Spark's
  // counts. Stops it and fails after the timeout, when the process stops, and when the job is
  // dropped or taken over. For one thread.
  Status Run(const Context& context, Work& work) const;

 private:
  Result<std::vector<std::string>> Prepare(const Work& work) const;
  Status Submit(const Context& context, const Work& work) const;

  std::vector<std::string> command_;
  std::string catalog_url_;
  int64_t min_bytes_ = 0;
  int64_t timeout_ms_ = 0;
  std::string files_;  // What the paths of the script and its output start with.
  std::string failure_path_;
};

}  // namespace lakegate::optimize
