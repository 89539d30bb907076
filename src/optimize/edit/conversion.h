#pragma once

#include <map>
#include <memory>
#include <vector>

#include "iceberg/schema.h"

namespace arrow {
class RecordBatch;
}

namespace lakegate::optimize {

// Gives a file's rows new fields with the values of old ones, in other types. The old fields stay,
// under other names, so that every schema of the table can read the file.
class Conversion {
 public:
  // `new_ids` has the fields of `retyped` by their old ids. None may lie in a list or map. If one
  // of them is the column of rescued values, those values move to the other fields where they fit.
  Conversion(const iceberg::Schema& retyped, std::map<int, int> new_ids)
      : retyped_(retyped), new_ids_(std::move(new_ids)) {}

  std::vector<int> old_ids() const;

  // The schema must have the old fields.
  iceberg::Schema Apply(iceberg::Schema schema) const;
  // Takes rows of `schema`. Fails with kUnprocessable if a value would change.
  Result<std::shared_ptr<arrow::RecordBatch>> Apply(const arrow::RecordBatch& batch,
                                                    const iceberg::Schema& schema) const;

 private:
  void AddFields(std::vector<iceberg::Field>& fields) const;

  const iceberg::Schema retyped_;
  const std::map<int, int> new_ids_;
};

}  // namespace lakegate::optimize
