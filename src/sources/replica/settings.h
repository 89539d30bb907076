#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/result.h"
#include "catalog/names.h"

namespace lakegate::sources::replica {

struct Settings {
  std::string name;
  std::string type;
  std::string url;  // Has the password, so no message quotes it.
  catalog::Namespace space;
  std::vector<std::string> tables;  // Empty for all.
  // Tells this source's slot, publications or connection from those of any other server.
  int64_t identity = 0;
};

// Takes the settings of docs/reference/databases.md, and `identity`. No error quotes the URL.
Result<Settings> ParseSettings(const Json& json);

}  // namespace lakegate::sources::replica
