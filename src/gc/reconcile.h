#pragma once

#include <cstdint>
#include <string_view>

#include "base/json.h"
#include "gc/context.h"

// Compares a held table with storage, and ends its hold one way or the other.
namespace lakegate::gc {

enum class Settlement {
  kNone,
  // The table becomes the newest lost version.
  kAdopt,
  // The table stays as the state has it.
  kDiscard,
};

// Reports the table's losses, and settles them. Unless `force` is set, it refuses a settlement that
// may lose or double rows.
Result<Json> Reconcile(const Context& context, std::string_view warehouse, int64_t table_id,
                       Settlement settlement, bool force);

}  // namespace lakegate::gc
