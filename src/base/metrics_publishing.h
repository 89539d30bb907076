#pragma once

#include <cstdint>
#include <string_view>

namespace lakegate::metrics {

// Keeps the outcome of a table's last publishing run for its alerts. `error` is empty after a
// success. Thread-safe.
void NotePublishing(int64_t table_id, std::string_view error);

}  // namespace lakegate::metrics
