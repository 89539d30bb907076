#pragma once

#include <string>
#include <string_view>

namespace lakegate::storage {

// One spelling for each object, for comparing and never for storing in a table: "/a//b/",
// "file:/a/b" and "file:///a/./b" all give "file:///a/b", and s3a and s3n give s3. Percent signs
// stay as they are, as in every Iceberg client.
std::string CanonicalUri(std::string_view uri);

// Whether `uri` is `folder` or lies beneath it. Both must be canonical.
bool IsWithin(std::string_view uri, std::string_view folder);

}  // namespace lakegate::storage
