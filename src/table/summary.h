#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "iceberg/data_file.h"
#include "iceberg/snapshot.h"

namespace lakegate::table {

// Sums over files, for the counters of a snapshot's summary.
class Counts {
 public:
  void Add(const iceberg::DataFile& file);
  void Add(const Counts& other);

  // Sets "added-records", "deleted-data-files" and the like.
  static void SetChanges(const Counts& added, const Counts& removed, StringMap& summary);
  // Sets the six totals from the parent's, and leaves out those that the parent lacks.
  static void SetTotals(const iceberg::Snapshot* parent, const Counts& added, const Counts& removed,
                        StringMap& summary);

 private:
  std::array<int64_t, 6> sums_{};
};

// How far a Flink, Kafka Connect or Spark streaming writer has got. It finds this again by walking
// back from the head.
struct Marker {
  std::string writer;  // Unique to it, and readable.
  StringMap keys;
};

std::vector<Marker> MarkersOf(const StringMap& summary);

// Set on an empty append that only repeats a marker, to the time the writer itself committed it.
inline constexpr std::string_view kCarriedSinceKey = "lakegate.marker-written-ms";

// Set on the snapshot of a REPLACE TABLE, which has no parent although the table existed.
inline constexpr std::string_view kReplacedTableKey = "lakegate.replaced-table";

// Who made the commit; see authors.h.
inline constexpr std::string_view kAuthorKey = "lakegate.author";
// The command or task that made the commit, such as "delete". Publishing and compaction set none.
inline constexpr std::string_view kCommandKey = "lakegate.command";
// Set by a revert, to the id of the commit that it takes back.
inline constexpr std::string_view kRevertedKey = "lakegate.reverted";
// Set on a stand-in, to the number of commits in the run that it was folded from, and to the id of
// the last of them.
inline constexpr std::string_view kFoldedCommitsKey = "lakegate.folded-commits";
inline constexpr std::string_view kFoldedThroughKey = "lakegate.folded-through";
// Set on the child of a stand-in, to the id of the parent that it was committed on.
inline constexpr std::string_view kTrueParentKey = "lakegate.true-parent";
// Set on a snapshot that has come back into the list from the server's history.
inline constexpr std::string_view kRecalledKey = "lakegate.recalled";
// From version 4.1, Spark counts a MERGE's rows under keys that begin so.
inline constexpr std::string_view kSparkMergePrefix = "spark.merge-into.";

inline bool IsCarrier(const iceberg::Snapshot& snapshot) {
  return snapshot.summary.contains(kCarriedSinceKey);
}

inline bool IsStandIn(const iceberg::Snapshot& snapshot) {
  return snapshot.summary.contains(kFoldedThroughKey);
}

inline std::optional<int64_t> TrueParentOf(const iceberg::Snapshot& snapshot) {
  const std::optional<int64_t> id = snapshot.Count(kTrueParentKey);
  return id ? id : snapshot.parent_id;
}

// Fails with kInvalid for a stand-in, whose rows the table may never have had together.
Status CheckNotStandIn(const iceberg::Snapshot& snapshot);

// The snapshot as it was committed, whatever has been folded around it.
iceberg::SnapshotPtr AsCommitted(const iceberg::SnapshotPtr& snapshot);

// Empty if the summary lacks the key.
std::string_view SummaryText(const iceberg::Snapshot& snapshot, std::string_view key);

// False for a key that may be some program's own bookkeeping.
bool IsKnownSummaryKey(std::string_view key);

// Whether it is the commit of an erasure or a retype, which replace files in its ancestors too.
inline bool RewroteHistory(const iceberg::Snapshot& snapshot) {
  const std::string_view command = SummaryText(snapshot, kCommandKey);
  return command == "erase" || command == "retype";
}

}  // namespace lakegate::table
