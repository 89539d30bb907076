#pragma once

#include <cstdint>
#include <vector>

#include "gc/context.h"
#include "gc/live_files.h"
#include "state/garbage.h"

// The steps that delete one table's garbage. The Collector decides when they run.
namespace lakegate::gc {

inline constexpr int64_t kMaxRetiredPerPass = 100'000;

// Records the files that died with the retired snapshots. Gives false if there may be more retired
// snapshots than one pass takes.
Result<bool> BuryRetired(const Context& context, const table::TableVersion& head,
                         std::vector<state::RetiredSnapshot> retired, const LiveFiles& kept);

// Fails with kConflict while the table has a state::Hold.
Status CheckNotHeld(const Context& context, int64_t table_id);

// Deletes the dead files that are due, unless the table names them again. With a null `kept` it
// takes only metadata.json files, which no manifest names. With `only_asked` it takes only the
// files that a command gave up.
Status DeleteDue(const Context& context, int64_t table_id, LiveFiles* kept, int64_t now_ms,
                 bool only_asked);

// Turns the table's retired snapshots into dead files, and deletes those that are due.
// This runs at full priority, since its work follows the rate of commits and a starved collector
// lets the disk fill.
Status CollectFrom(const Context& context, const table::TableVersion& head, int64_t now_ms);

}  // namespace lakegate::gc
