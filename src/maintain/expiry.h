#pragma once

#include <cstdint>

#include "maintain/task.h"

// The tasks that only tidy metadata.
namespace lakegate::maintain {

// Retires snapshots by the table's rules, or by the request's.
Result<bool> ExpireSnapshots(const Context& context, Work& work);

struct ManifestPlan {
  // Of one spec and content.
  iceberg::ManifestList manifests;
  bool has_more = false;
};

// The small manifests to merge in one commit: none unless `min_count` of one kind have gathered.
ManifestPlan PlanManifestRewrite(const iceberg::ManifestList& list, size_t min_count);

// Merges small manifests, with their entries in order of partition.
Result<bool> RewriteManifests(const Context& context, Work& work);

}  // namespace lakegate::maintain
