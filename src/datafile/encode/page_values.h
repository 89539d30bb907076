#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "datafile/byte_buffer.h"
#include "datafile/encode/value_bounds.h"
#include "datafile/value_table.h"

namespace lakegate::datafile {

// Encodes the values of one column, page by page: as indexes into a dictionary for as long as they
// repeat, and else plain. Parquet's delta encodings are left out, since Iceberg's vectorized reader
// for Spark refuses them in the versions that most users run.
class PageValues {
 public:
  // A page starts with this many unused bytes, which usually have room for its levels.
  static constexpr size_t kHeadBytes = 16;

  struct Page {
    ByteBuffer bytes;
    bool indexes = false;
    ValueBounds bounds;
  };

  PageValues(ValueForm form, bool keep_hashes, int64_t max_dictionary_bytes);

  // Adds the values in `slots` of an array, none of them null. Keep to a thousand or so at once.
  void Add(const arrow::ArrayData& array, std::span<const uint32_t> slots);
  Page EndPage();

  // Null unless a page of this chunk holds indexes.
  const ValueTable* dictionary() const { return has_index_pages_ ? &dictionary_ : nullptr; }
  // For a bloom filter, with repeats.
  std::vector<uint64_t>& hashes() { return hashes_; }
  // Forgets the dictionary and the hashes. Requires that no page is open.
  void EndChunk();

  // Whether the dictionary has no room for more, so that the open page must end.
  bool is_full() const;
  // Estimates, before compression.
  int64_t page_bytes() const;
  int64_t dictionary_bytes() const { return std::ssize(dictionary_.plain()); }
  // The memory that EndPage() frees, and all of it.
  int64_t open_bytes() const;
  int64_t memory_bytes() const;

 private:
  char* PlainRoom(size_t bytes);
  std::string_view Gather(const arrow::ArrayData& array, std::span<const uint32_t> slots);
  std::string_view GatherStrings(const arrow::ArrayData& array, std::span<const uint32_t> slots);
  template <typename Integer>
  void IndexIntegers(std::string_view plain);
  void IndexStrings(const arrow::ArrayData& array, std::span<const uint32_t> slots);
  void Observe(std::string_view plain);
  void DropDictionaryAbove(double distinct_share);
  void PackBooleans();

  const ValueForm form_;
  const bool keep_hashes_;
  const int64_t max_dictionary_bytes_;
  bool values_repeat_;  // Once false, later chunks do not try a dictionary.

  bool indexing_;
  bool has_index_pages_ = false;
  ValueTable dictionary_;
  int64_t indexed_values_ = 0;
  int64_t indexed_bytes_ = 0;  // What they would take plain.
  std::vector<uint64_t> hashes_;

  ByteBuffer plain_;
  size_t last_plain_bytes_ = 0;
  std::vector<uint32_t> indexes_;
  std::vector<uint8_t> in_page_;  // For each string of the dictionary.
  ValueBounds bounds_;
};

}  // namespace lakegate::datafile
