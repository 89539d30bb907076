#pragma once

// libstdc++ 15 instantiates and compiles all of std::format in every source file, which is half of
// this project's build time. The overloads here win over its template, and format_once.cc compiles
// that once. They change no behaviour. The build includes this before any other header.

#include <string_view>

#if _GLIBCXX_RELEASE == 15
// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-std-namespace-modification)
namespace std {
class locale;
template <typename, typename>
class basic_format_context;
template <typename>
class basic_format_args;

namespace __format {
template <typename>
class _Sink_iter;
template <typename Char>
using _Sink_args = basic_format_args<basic_format_context<_Sink_iter<Char>, Char>>;

_Sink_iter<char> __do_vformat_to(_Sink_iter<char>, string_view, const _Sink_args<char>&,
                                 const locale* = nullptr);
// Never defined, since nothing formats wide text.
_Sink_iter<wchar_t> __do_vformat_to(_Sink_iter<wchar_t>, wstring_view, const _Sink_args<wchar_t>&,
                                    const locale* = nullptr);
}  // namespace __format
}  // namespace std
// NOLINTEND(bugprone-reserved-identifier,bugprone-std-namespace-modification)
#endif
