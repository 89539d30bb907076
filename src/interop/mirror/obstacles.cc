#include "interop/mirror/obstacles.h"

#include "base/text.h"
#include "base/units.h"
#include "datafile/stored_schema.h"
#include "iceberg/manifest_reader.h"
#include "iceberg/name_mapping.h"
#include "table/schemas.h"

namespace lakegate::interop {
namespace {

using iceberg::Field;
using iceberg::TableMetadata;

constexpr size_t kMaxFilesToRewrite = 8192;
// Half of what one commit of a rewrite takes.
constexpr int64_t kMaxJoiningBytes = kGiB;
constexpr size_t kMaxJoiningFiles = 4096;
// Raising it makes every mirror look at all its files again.
constexpr int kRulesVersion = 2;

bool HasDefault(const Field& field) {
  return !field.initial_default.empty() && field.initial_default != "null";
}

// Iceberg fills in some columns that a file lacks from its metadata.
std::optional<std::string> WhyIncomplete(const TableMetadata& table,
                                         const std::vector<int>& defaulted_ids,
                                         const MirroredFile& file) {
  std::vector<int> needed = defaulted_ids;
  if (const iceberg::PartitionSpec* spec = table.FindSpec(file.data.spec_id)) {
    for (const auto& [field, value] : std::views::zip(spec->fields, file.data.partition)) {
      if (field.transform.kind == iceberg::Transform::Kind::kIdentity && !iceberg::IsNull(value)) {
        needed.push_back(field.source_id);
      }
    }
  }
  for (const int id : needed) {
    if (file.stored->FindField(id) == nullptr && table.schema().FindField(id) != nullptr) {
      return fmt::format("it lacks column \"{}\", whose value only Iceberg's metadata has",
                         Excerpt(table.schema().PathOf(id)));
    }
  }
  return std::nullopt;
}

}  // namespace

bool KnowsEveryColumn(const TableMetadata& table) {
  std::set<int> ids;
  for (const iceberg::Schema& schema : table.schemas) {
    iceberg::VisitFields(schema.fields, [&](const Field& field) { ids.insert(field.id); });
  }
  ids.erase(0);
  return std::ssize(ids) >= table.last_column_id;
}

bool HasOnlyGrown(const TableMetadata& table, int earlier_id) {
  if (earlier_id == table.current_schema_id) return true;
  const iceberg::Schema* earlier = table.FindSchema(earlier_id);
  // A schema that has retired only added columns to the one before it.
  if (earlier == nullptr && table::FindSchemaOrSuccessor(table, earlier_id) != nullptr) {
    for (const iceberg::Schema& schema : table.schemas) {
      if (schema.schema_id < earlier_id) earlier = &schema;
    }
  }
  if (earlier == nullptr || !KnowsEveryColumn(table)) return false;
  bool fits = true;
  iceberg::VisitFields(earlier->fields, [&](const Field& field) {
    fits = fits && table.schema().FindField(field.id) != nullptr;
  });
  iceberg::VisitFields(table.schema().fields, [&](const Field& field) {
    if (const Field* old = earlier->FindField(field.id)) {
      fits = fits && old->name == field.name && (field.type.is_nested() || old->type == field.type);
      return;
    }
    fits = fits && !HasDefault(field);
    const std::string name = AsciiLower(field.name);
    for (const iceberg::Schema& schema : table.schemas) {
      iceberg::VisitFields(schema.fields, [&](const Field& other) {
        const bool is_same = other.id == field.id;
        fits = fits && (is_same ? other.name == field.name && other.type == field.type
                                : AsciiLower(other.name) != name);
      });
    }
  });
  // Files without field ids may hold columns that the table never had.
  return fits && !table.Property(iceberg::kNameMappingProperty);
}

std::string NamingOf(const TableMetadata& table) {
  // Stored names can change without a new schema, since they depend on the old schemas and on the
  // table's other mirrors.
  std::unordered_map<int, std::string_view> current;
  iceberg::VisitFields(table.schema().fields,
                       [&](const Field& field) { current[field.id] = field.name; });
  const iceberg::Schema stored = datafile::StoredSchema(table, table.schema());
  std::string names;
  iceberg::VisitFields(stored.fields, [&](const Field& field) {
    if (field.name == current[field.id]) return;
    names += fmt::format("{} {} {}", field.id, field.name.size(), field.name);
  });
  return fmt::format("{} {} {}", kRulesVersion, DigestOf(names),
                     DigestOf(table.Property(iceberg::kNameMappingProperty).value_or("")));
}

Result<Obstacles> FindObstacles(Mirror& mirror, const Shown& shown, const MirrorStep& step) {
  const TableMetadata& table = step.table;
  Obstacles obstacles;
  std::vector<int> defaulted_ids;
  iceberg::VisitFields(table.schema().fields, [&](const Field& field) {
    if (HasDefault(field)) defaulted_ids.push_back(field.id);
  });
  const auto look = [&](const MirroredFile& file) {
    std::optional<std::string> reason = WhyIncomplete(table, defaulted_ids, file);
    if (!reason) reason = mirror.WhyNotFile(shown.state, table, file);
    if (!reason) return Status();
    if (obstacles.files++ == 0) {
      obstacles.reason = fmt::format("{} must be rewritten: {}", file.data.path, *reason);
    }
    if (obstacles.to_rewrite.size() < kMaxFilesToRewrite) {
      obstacles.to_rewrite.insert(iceberg::PathHash(file.data.path));
    }
    return Status();
  };
  if (step.replaces_all ||
      (shown.naming == NamingOf(table) && HasOnlyGrown(table, shown.schema_id))) {
    for (const MirroredFile& file : step.added) LG_TRY(look(file));
    for (const MirroredFile& file : step.changed) LG_TRY(look(file));
  } else {
    LG_TRY(step.visit_live(look));
  }
  return obstacles;
}

void RewriteTogether(Mirror& mirror, const Shown& shown, const MirrorStep& step,
                     Obstacles& obstacles) {
  // No reader can open a mirror before its first version is whole.
  if (shown.state.is_null()) return;
  std::set<uint64_t> joining;
  int64_t bytes = 0;
  for (const MirroredFile& file : step.added) {
    const uint64_t hash = iceberg::PathHash(file.data.path);
    if (obstacles.to_rewrite.contains(hash)) continue;
    joining.insert(hash);
    bytes += file.data.size_bytes;
  }
  if (bytes > kMaxJoiningBytes || joining.size() + obstacles.to_rewrite.size() > kMaxJoiningFiles) {
    return;
  }
  if (obstacles.files == 0) {
    const std::optional<std::string> reason = mirror.WhyNotAtOnce(shown.state, step);
    if (!reason) return;
    obstacles.files = std::ssize(joining);
    obstacles.reason = "the new files must be rewritten together: " + *reason;
  }
  obstacles.to_rewrite.merge(joining);
}

}  // namespace lakegate::interop
