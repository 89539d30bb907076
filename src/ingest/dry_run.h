#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>
#include "base/json.h"
#include "decode/body_reader.h"
#include "iceberg/schema.h"

namespace lakegate::ingest {

// Gathers what a body's rows would do to a table. docs/openapi.yaml describes the report.
class DryRun {
 public:
  // Decodes the whole body with the schema, into the sink.
  using Reader = std::function<Status(const iceberg::Schema&, const decode::RowSink&)>;

  // `known` has the table's present columns, and `wanted` those that it would have afterwards. The
  // last call of `read` is the one with `wanted`. It replaces what an earlier Examine found.
  Status Examine(const iceberg::Schema& known, const iceberg::Schema& wanted, const Reader& read);

  Json Report() const;

 private:
  struct Column {
    iceberg::Field field;
    std::optional<iceberg::Type> known_type;
    int64_t values = 0;
    Json samples = Json::array();
    // A number with more digits than the column keeps.
    std::string rounded;
    // Of a new string column: its few words, and how many values are numbers or dates instead.
    std::vector<std::string> words;
    int64_t typed = 0;
  };

  Status FindRounded(const iceberg::Schema& wanted, const Reader& read);
  Status Take(const arrow::RecordBatch& batch);
  static void FindWords(const arrow::Array& texts, Column& column);

  std::vector<Column> columns_;
  int64_t rows_ = 0;
};

}  // namespace lakegate::ingest
