#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "server/monitor/picture.h"

namespace lakegate::server {

// What is wrong with one table.
struct Trouble {
  enum class Level { kCritical, kWarning, kNone };

  Level level() const;
  // Null if nothing is wrong.
  const char* title() const;

  // Its own alerts and those of its sources, the worst first.
  std::vector<const Alert*> alerts;
  // A source of its rows that has an error, even if that has not lasted long enough for an alert.
  const SourceState* failing_source = nullptr;
};

// Finds any table's trouble in a picture, which must outlive it.
class Troubles {
 public:
  explicit Troubles(const Picture& picture);

  Trouble Of(int64_t table_id, std::string_view name) const;
  // The tables that are in trouble because of a source that names them.
  std::vector<std::string_view> NamedBySources() const;

 private:
  std::map<int64_t, Trouble> by_id_;
  std::map<std::string_view, Trouble> by_name_;
  std::map<std::string_view, Trouble> by_space_;
};

}  // namespace lakegate::server
