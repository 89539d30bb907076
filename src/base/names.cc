#include "base/names.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.h"

namespace lakegate {

std::string_view TrimName(std::string_view name) {
  for (size_t before = 0; before != name.size();) {
    before = name.size();
    name = Trim(name);
    for (const std::string_view space : {"\u00A0", "\uFEFF"}) {
      if (name.starts_with(space)) name.remove_prefix(space.size());
      if (name.ends_with(space)) name.remove_suffix(space.size());
    }
  }
  return name;
}

std::string FoldName(std::string_view name) {
  name = TrimName(name);
  if (std::ranges::all_of(name, [](uint8_t c) { return c < 0x80; })) return AsciiLower(name);
  // Not Unicode's case folding, which would make "Maße" and "Masse" one name.
  const auto lower = [](utf8proc_int32_t code, void*) { return utf8proc_tolower(code); };
  utf8proc_uint8_t* bytes = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map_custom(reinterpret_cast<const utf8proc_uint8_t*>(name.data()), std::ssize(name),
                          &bytes, UTF8PROC_COMPOSE, lower, nullptr);
  if (size < 0) return AsciiLower(name);
  std::string folded(reinterpret_cast<const char*>(bytes), size);
  std::free(bytes);
  return folded;
}

}  // namespace lakegate
