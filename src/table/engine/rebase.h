#pragma once

#include <optional>
#include <span>
#include <string>

#include "table/draft.h"
#include "table/engine/sent_snapshot.h"

namespace lakegate::table {

// Says why a chain of snapshots, each the child of the one before, cannot be built on `head`
// instead of on the first one's parent. The text names the commit, partition and file in the way.
// docs/reference/commits.md has the rules. With `appends_may_be_merges`, an append counts as a
// change of rows.
Result<std::optional<std::string>> WhyNotRebase(Draft& draft, std::span<const SentSnapshot> chain,
                                                const iceberg::SnapshotPtr& head, RebaseMode mode,
                                                bool appends_may_be_merges);

}  // namespace lakegate::table
