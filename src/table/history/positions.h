#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <shared_mutex>
#include <string>
#include <vector>

#include "iceberg/table_metadata.h"
#include "table/environment.h"

// Where a table's readers may stand. A stream resumes from a head that it once loaded, and a MERGE
// is checked against all commits since the head that it scanned. A head that nobody was given is
// nobody's position.
namespace lakegate::table {

struct Position {
  // These numbers are stored.
  enum class Kind {
    // Loaded through the Java library, and not explained by a scan or a commit: perhaps a stream's.
    kFollowed = 0,
    // Named in a scan report: perhaps a running MERGE's.
    kScanned = 1,
    // The answer to a SQL engine's last commit, from which its next statement may start.
    kAnswered = 2,
    // Loaded by a writer, or by a client that has no streams.
    kGlanced = 3,
  };

  std::string client;  // See server::Client.
  int64_t snapshot_id = 0;
  Kind kind = Kind::kFollowed;
  int64_t seen_ms = 0;
  // The loads that no commit has been built on.
  int64_t loads = 1;

  bool operator==(const Position& other) const = default;
};

// Something that a client did.
struct Sighting {
  Position at;
  // If set, the client has committed a child of that snapshot, and the kind means nothing.
  bool is_commit = false;
};

void ApplySighting(const Sighting& sighting, std::vector<Position>& positions);
// Drops the positions that have lapsed, and those beyond the bounds that docs/reference/history.md
// gives.
void LimitPositions(int64_t now_ms, std::vector<Position>& positions);

struct Positions {
  // The snapshots of `line`, a branch's ancestry, that must stay as they are for these readers.
  std::set<int64_t> HeldIn(std::span<const iceberg::SnapshotPtr> line) const;
  // Whether a client keeps loading the table as a stream does, and has done so lately.
  bool HasRunningStream(std::span<const iceberg::SnapshotPtr> line) const;

  std::vector<Position> items;
  // Any snapshot from before this time may be a position.
  int64_t known_since_ms = 0;
};

// The positions in all tables: those in the state, and the sightings that this process has yet to
// store there. Thread-safe.
class Readers {
 public:
  // Touches only memory.
  void Note(int64_t table_id, Sighting sighting);
  Status Store(Environment& env);
  Result<Positions> Of(Environment& env, int64_t table_id);

 private:
  std::vector<Sighting> PendingOf(int64_t table_id);

  // Held while sightings move to the state, so that nobody counts one twice or misses it.
  std::shared_mutex storing_;
  std::mutex mutex_;
  std::map<int64_t, std::vector<Sighting>> pending_;
};

}  // namespace lakegate::table
