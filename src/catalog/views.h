#pragma once

#include <string>

#include "catalog/directory.h"
#include "iceberg/view_metadata.h"
#include "table/environment.h"

namespace lakegate::catalog {

struct View {
  std::string metadata_location;
  iceberg::ViewMetadata metadata;
};

// Each `also` runs in the change's transaction, and may be null.
class Views {
 public:
  Views(table::Environment& env, std::string warehouse)
      : env_(env), warehouse_(std::move(warehouse)) {}

  Result<View> Load(const TableName& name);

  // `updates` and `requirements` are arrays, as in the REST specification. A caller who is no
  // server admin is `confined`, and may not point the view at others' folders.
  Result<View> Create(const TableName& name, const Json& updates, const state::Step& also,
                      bool confined = false);
  Result<View> Update(const TableName& name, const Json& requirements, const Json& updates,
                      const state::Step& also, bool confined = false);

  Result<View> Register(const TableName& name, const std::string& metadata_location,
                        const state::Step& also);
  Status Drop(const TableName& name, const state::Step& also);

 private:
  Result<View> Read(const std::string& metadata_location);
  // Writes the next metadata file, and keeps it if `point` commits.
  Result<View> Store(const TableName& name, const View& previous, const Json& updates,
                     bool confined, const std::function<Status(state::Sql&, state::Entry)>& point,
                     const state::Step& also);

  table::Environment& env_;
  const std::string warehouse_;
};

}  // namespace lakegate::catalog
