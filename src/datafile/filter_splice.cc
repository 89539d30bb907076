#include "datafile/filter_splice.h"

#include <bit>

#include <arrow/api.h>
#include <arrow/io/memory.h>
#include <parquet/bloom_filter.h>

#include "datafile/arrow_result.h"

namespace lakegate::datafile {
namespace {

// Copies a footer in Thrift's compact protocol, adding two fields to each ColumnMetaData. The
// input is our own, so a malformed one is a bug.
class FooterEditor {
 public:
  FooterEditor(std::string_view footer, const std::vector<std::optional<FilterLocation>>& filters)
      : rest_(footer), filters_(filters) {}

  std::string Run() {
    CopyStruct(0);
    LG_CHECK(rest_.empty() && next_filter_ == filters_.size());
    return std::move(out_);
  }

 private:
  enum Wire {
    kStop,
    kTrue,
    kFalse,
    kByte,
    kI16,
    kI32,
    kI64,
    kDouble,
    kBinary,
    kList,
    kStruct = 12
  };
  // FileMetaData.row_groups, RowGroup.columns, ColumnChunk.meta_data.
  static constexpr std::array<int, 3> kPath = {4, 1, 3};
  static constexpr size_t kOffPath = kPath.size() + 1;
  static constexpr int kFilterOffsetField = 14;
  static constexpr int kFilterLengthField = 15;

  std::string_view Take(size_t bytes) {
    LG_CHECK(bytes <= rest_.size());
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  uint64_t ReadVarint() {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      const uint8_t byte = Take(1)[0];
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
  }

  uint64_t WriteVarint(uint64_t value) {
    uint64_t rest = value;
    for (; rest >= 0x80; rest >>= 7) out_ += static_cast<char>(rest | 0x80);
    out_ += static_cast<char>(rest);
    return value;
  }

  void WriteHeader(int id, int wire, int& last_id) {
    const int delta = id - std::exchange(last_id, id);
    const bool is_short = delta > 0 && delta <= 15;
    out_ += static_cast<char>(is_short ? delta << 4 | wire : wire);
    if (!is_short) WriteVarint(2 * id);
  }

  void WriteFilter(int& last_id) {
    const std::optional<FilterLocation>& filter = filters_.at(next_filter_++);
    if (!filter) return;
    WriteHeader(kFilterOffsetField, kI64, last_id);
    WriteVarint(2 * filter->offset);
    WriteHeader(kFilterLengthField, kI32, last_id);
    WriteVarint(2 * filter->length);
  }

  // `step` says how much of kPath leads here.
  void CopyStruct(size_t step) {
    bool filter_due = step == kPath.size();
    int id = 0;
    int written_id = 0;
    while (true) {
      const uint8_t header = Take(1)[0];
      const int wire = header & 0xF;
      if (wire != kStop) id = header >> 4 ? id + (header >> 4) : int(ReadVarint() / 2);
      if (filter_due && (wire == kStop || id > kFilterLengthField)) {
        WriteFilter(written_id);
        filter_due = false;
      }
      if (wire == kStop) break;
      WriteHeader(id, wire, written_id);
      const bool on_path = step < kPath.size() && id == kPath[step];
      if (wire != kTrue && wire != kFalse) CopyValue(wire, on_path ? step + 1 : kOffPath);
    }
    out_ += char{kStop};
  }

  void CopyValue(int wire, size_t step) {
    if (wire <= kByte || wire == kDouble) {
      out_ += Take(wire == kDouble ? 8 : 1);
    } else if (wire <= kI64) {
      WriteVarint(ReadVarint());
    } else if (wire == kBinary) {
      out_ += Take(WriteVarint(ReadVarint()));
    } else if (wire == kList) {
      const uint8_t header = Take(1)[0];
      out_ += static_cast<char>(header);
      uint64_t count = header >> 4 == 15 ? WriteVarint(ReadVarint()) : header >> 4;
      while (count-- > 0) CopyValue(header & 0xF, step);
    } else {
      LG_CHECK(wire == kStruct);
      CopyStruct(step);
    }
  }

  std::string_view rest_;
  const std::vector<std::optional<FilterLocation>>& filters_;
  size_t next_filter_ = 0;
  std::string out_;
};

}  // namespace

Result<std::string> BuildFilter(std::vector<uint64_t> hashes, const BloomSettings& settings) {
  std::ranges::sort(hashes);
  hashes.erase(std::ranges::unique(hashes).begin(), hashes.end());
  const auto count = static_cast<uint32_t>(hashes.size());
  parquet::BlockSplitBloomFilter filter;
  filter.Init(std::min<uint64_t>(
      parquet::BlockSplitBloomFilter::OptimalNumOfBytes(count, settings.false_positive_rate),
      std::bit_floor<uint64_t>(settings.max_bytes)));
  filter.InsertHashes(hashes.data(), static_cast<int>(count));
  const auto stream = LG_TRY(FromArrow(arrow::io::BufferOutputStream::Create()));
  filter.WriteTo(stream.get());
  return LG_TRY(FromArrow(stream->Finish()))->ToString();
}

std::string AddFiltersToFooter(std::string_view footer,
                               const std::vector<std::optional<FilterLocation>>& filters) {
  return FooterEditor(footer, filters).Run();
}

}  // namespace lakegate::datafile
