#include "base/text.h"
#include "fuzz/fuzz.h"
#include "iceberg/expression.h"

namespace lakegate {
namespace {

// Each primitive column is named after its type, and the struct "s" holds them all again.
iceberg::Schema EveryType() {
  iceberg::Schema schema;
  for (const std::string& type :
       Split("boolean;int;long;float;double;decimal(38, "
             "9);date;time;timestamp;timestamptz;timestamp_ns;string;uuid;fixed[2];binary",
             ';')) {
    schema.fields.push_back({.name = type.substr(0, type.find_first_of("([")),
                             .type = *iceberg::ParsePrimitiveType(type)});
  }
  schema.fields.push_back({.name = "s", .type = {.fields = schema.fields}});
  int last_id = 0;
  iceberg::AssignFreshIds(schema.fields, last_id);
  return schema;
}

}  // namespace

void Fuzz(std::string_view input) {
  static const iceberg::Schema kSchema = EveryType();
  const auto columns = iceberg::ParseColumns(input, kSchema);
  LG_CHECK(columns || columns.error().kind == ErrorKind::kInvalid);
  const Result<iceberg::Expression> filter = iceberg::ParseFilter(input, kSchema);
  if (!filter) {
    LG_CHECK(filter.error().kind == ErrorKind::kInvalid);
    return;
  }
  for (const int id : iceberg::FieldIds(*filter)) LG_CHECK(kSchema.FindField(id) != nullptr);
}

}  // namespace lakegate
