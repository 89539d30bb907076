#include "fuzz/fuzz.h"
#include "ingest/decode/arrow_metadata.h"
#include "ingest/decode/parquet_footer.h"

namespace lakegate {

// The checks that run before Arrow's library sees a client's metadata.
void Fuzz(std::string_view input) {
  std::ignore = ingest::CheckParquetFooter(input);
  std::ignore = ingest::CheckArrowMessage(input);
  if (const auto blocks = ingest::CheckArrowFooter(input)) LG_CHECK(blocks->size() <= input.size());
}

}  // namespace lakegate
