#include "base/format_once.h"

#include <format>

#if _GLIBCXX_RELEASE == 15
// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-std-namespace-modification)
namespace std::__format {

_Sink_iter<char> __do_vformat_to(_Sink_iter<char> out, string_view format,
                                 const _Sink_args<char>& arguments, const locale* place) {
  return __do_vformat_to<_Sink_iter<char>, char, format_context>(out, format, arguments, place);
}

}  // namespace std::__format
// NOLINTEND(bugprone-reserved-identifier,bugprone-std-namespace-modification)
#endif
