#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "state/database.h"

// The keys deleted from tables with a sequence field, so that a late row cannot bring one back.
namespace lakegate::state {

struct DeletedKey {
  int64_t hash = 0;
  std::string key;
  std::string sequence;
};

// `sequence_number` is that of the table's snapshot with the delete, or of its next one.
Status InsertDeletedKey(Sql& sql, int64_t table_id, const DeletedKey& key, int64_t sequence_number,
                        int64_t now_ms);

// Those with these hashes that were deleted after `since_ms`. A key may come more than once.
Result<std::vector<DeletedKey>> FindDeletedKeys(Sql& sql, int64_t table_id,
                                                std::span<const int64_t> hashes, int64_t since_ms);

Status ForgetKeysDeletedUntil(Sql& sql, int64_t table_id, int64_t time_ms);
Status ForgetKeysDeletedAfterSnapshot(Sql& sql, int64_t table_id, int64_t sequence_number);

}  // namespace lakegate::state
