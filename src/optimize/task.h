#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <vector>
#include "base/json.h"
#include "base/result.h"
#include "optimize/context.h"
#include "state/jobs.h"

namespace lakegate::ingest {
class Publisher;
class Stager;
}  // namespace lakegate::ingest

namespace lakegate::gc {
class Collector;
}

namespace lakegate::optimize {

enum class Task {
  kCompact,
  kCluster,
  kExpireSnapshots,
  kExpirePartitions,
  kRewriteManifests,
  kRemoveOrphans,
  kRetype,
  kCompactDeletes,
  kRewriteForMirrors,
  kErase,
};

std::string_view NameOf(Task task);

// docs/reference/maintenance.md explains the parameters.
struct Request {
  Task task = Task::kCompact;
  std::string where;
  std::string z_order;
  std::optional<int64_t> older_than_ms;
  std::optional<int64_t> retain_last;
  std::string column;
  std::string to = "double";
  std::string author;
  std::string if_fingerprint;

  bool rewrites_rows() const {
    return task == Task::kCompact || task == Task::kCluster || task == Task::kCompactDeletes ||
           task == Task::kRewriteForMirrors;
  }
};

// Refuses a parameter that the task does not take.
Result<Request> ParseRequest(std::string_view task, const StringMap& parameters);

// The ways in and out for a table's rows, which only the server has.
struct Intake {
  ingest::Publisher& publisher;
  ingest::Stager& stager;
  gc::Collector& collector;
};

// A key in a job's notes: the table's last sequence number when the job began. The job takes no
// later file.
inline constexpr const char* kHorizonNote = "last-sequence-number";

// A job while a runner is working on it.
struct Work {
  state::Job job;
  Request request;
  bool dry_run = false;
  // For people: what was done, or in a dry run what would be done. Every count is 0 if there is
  // nothing to do.
  Json report = Json::object();
  // What a task has to remember between its steps.
  Json notes = Json::object();
  // Null in a worker and in a dry run.
  const Intake* intake = nullptr;
  // Stands for exactly the things that a removal takes.
  std::string fingerprint = "none";

  void Count(const char* key, int64_t amount) {
    report[key] = report.value(key, int64_t{0}) + amount;
  }
  // Adds to a list in the report that shows only its first few items.
  void Mention(const char* key, Json item);
  bool FoundAny() const;
  // Sets the fingerprint from the names of all that is about to be removed. Fails if the request
  // gives another, so that a run removes only what its dry run showed.
  Status NoteRemoval(std::vector<std::string> names);
};

// Does a bounded part of the work, and gives whether that part was the last. A dry run has one
// step. After kOverloaded, the server can take the work up where it stopped.
Result<bool> RunStep(const Context& context, Work& work);

}  // namespace lakegate::optimize
