#pragma once

namespace lakegate::table {

// The property that lists the fields whose type has changed, each by its old and its new id. It
// holds "old::new,old::new", with one colon for a change that did not rewrite the history.
inline constexpr const char* kRetypedProperty = "lakegate.schema.retyped";

}  // namespace lakegate::table
