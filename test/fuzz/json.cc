#include "fuzz/fuzz.h"
#include "fuzz/text_body.h"

namespace lakegate {

void Fuzz(std::string_view input) { FuzzTextBody(input, "application/json"); }

}  // namespace lakegate
