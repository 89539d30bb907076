#pragma once

#include <string>

#include "base/json.h"
#include "base/result.h"

namespace lakegate::access {
class Limiter;
}
namespace lakegate::ingest {
class Gateway;
}

namespace lakegate::sources {

// What sources work with. The references must outlive them.
struct Services {
  ingest::Gateway& gateway;

  access::Limiter& limiter;
  // For all sources together.
  int64_t memory_bytes = 0;
};

// The author that a table's history gives for the rows of this source.
inline std::string AuthorOfSource(const std::string& name) { return "source " + name; }

// Something that the server reads by itself. Every node has an object for each source. Its position
// moves in the transaction that accepts its rows, which fails once it is paused or removed.
class Source {
 public:
  virtual ~Source() = default;

  // In this order, from one thread at a time.
  virtual void Start() = 0;
  virtual void RequestStop() = 0;
  virtual void Join() = 0;

  // The rest may be called from any thread, and may ask the system that the source reads.
  virtual Result<Json> Describe() = 0;
  // Does what only sources of its type can, such as "seek", and gives the reply.
  virtual Result<Json> Act(std::string_view action, const StringMap& parameters) = 0;
  // Refuses a source that is about to be added and cannot work.
  virtual Status Check() { return {}; }
  // Gives back what the source holds elsewhere, since it is about to be removed. It may pause it.
  virtual Status Release() { return {}; }
};

}  // namespace lakegate::sources
