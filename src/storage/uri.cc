#include "storage/uri.h"

#include <ranges>

#include "base/text.h"

namespace lakegate::storage {
namespace {

constexpr std::string_view kFileScheme = "file://";

std::string CanonicalPath(std::string_view root, std::string_view path) {
  std::string uri(root);
  uri.reserve(uri.size() + path.size());
  for (const auto range : std::views::split(path, '/')) {
    const std::string_view part(range);
    if (part == "..") {
      uri.resize(std::max(uri.rfind('/'), root.size()));
    } else if (!part.empty() && part != ".") {
      uri.append(1, '/').append(part);
    }
  }
  return uri;
}

}  // namespace

std::string CanonicalUri(std::string_view uri) {
  if (uri.starts_with('/')) return CanonicalPath(kFileScheme, uri);
  const size_t colon = uri.find(':');
  if (colon == std::string_view::npos) return std::string(uri);
  std::string scheme = AsciiLower(uri.substr(0, colon));
  std::string_view rest = uri.substr(colon + 1);
  if (scheme == "file") {
    if (rest.starts_with("//localhost/")) rest.remove_prefix(sizeof("//localhost") - 1);
    const bool has_host = rest.starts_with("//") && !rest.starts_with("///");
    if (rest.starts_with('/') && !has_host) return CanonicalPath(kFileScheme, rest);
  }
  if (scheme == "hdfs" && rest.starts_with("//")) {
    const size_t slash = std::min(rest.find('/', 2), rest.size());
    return CanonicalPath(scheme.append(1, ':').append(rest.substr(0, slash)), rest.substr(slash));
  }
  if (scheme == "s3a" || scheme == "s3n") scheme = "s3";
  while (rest.ends_with('/')) rest.remove_suffix(1);
  return scheme.append(1, ':').append(rest);
}

bool IsWithin(std::string_view uri, std::string_view folder) {
  return uri.starts_with(folder) && (uri.size() == folder.size() || uri[folder.size()] == '/');
}

}  // namespace lakegate::storage
