#include "sources/replica/settings.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace lakegate::sources::replica {
namespace {

constexpr size_t kMaxNameBytes = 100;

}  // namespace

Result<Settings> ParseSettings(const Json& json) {
  for (const auto& member : json.items()) {
    constexpr std::string_view kKnown[] = {"name",      "type",   "url",
                                           "namespace", "tables", "identity"};
    if (!std::ranges::contains(kKnown, std::string_view(member.key())))
      return Invalid("unknown setting '{}'; a database has name, type, url, namespace and tables",
                     Excerpt(member.key()));
  }
  Settings settings{LG_TRY(Get<std::string>(json, "name")), LG_TRY(Get<std::string>(json, "type")),
                    LG_TRY(Get<std::string>(json, "url"))};
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-';
  };
  if (settings.name.empty() || settings.name.size() > kMaxNameBytes ||
      !std::ranges::all_of(settings.name, is_allowed))
    return Invalid("a source's name is up to {} letters, digits, _ and -", kMaxNameBytes);
  const catalog::TableName sample = LG_TRY(WithContext(
      catalog::ParseTableName(LG_TRY(Get<std::string>(json, "namespace")) + ".t"), "namespace"));
  LG_TRY(Validate(sample));
  settings.space = sample.space;
  settings.tables = LG_TRY(GetOr<std::vector<std::string>>(json, "tables", {}));
  settings.identity = LG_TRY(Get<int64_t>(json, "identity"));
  return settings;
}

}  // namespace lakegate::sources::replica
