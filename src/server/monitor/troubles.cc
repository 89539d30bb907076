#include "server/monitor/troubles.h"

namespace lakegate::server {
namespace {

void AddTrouble(Trouble& trouble, const Trouble& more) {
  trouble.alerts.append_range(more.alerts);
  if (more.failing_source != nullptr) trouble.failing_source = more.failing_source;
}

}  // namespace

Trouble::Level Trouble::level() const {
  if (title() == nullptr) return Level::kNone;
  return !alerts.empty() && alerts[0]->rule->is_critical ? Level::kCritical : Level::kWarning;
}

const char* Trouble::title() const {
  if (!alerts.empty()) return alerts[0]->rule->title;
  return failing_source == nullptr ? nullptr : "It does not follow its source";
}

Troubles::Troubles(const Picture& picture) {
  for (const Alert& alert : picture.alerts) {
    if (alert.table_id != 0) by_id_[alert.table_id].alerts.push_back(&alert);
  }
  for (const SourceState& source : picture.sources) {
    Trouble trouble{.failing_source = source.error.empty() ? nullptr : &source};
    for (const Alert& alert : picture.alerts) {
      if (alert.source == source.name) trouble.alerts.push_back(&alert);
    }
    if (trouble.title() == nullptr) continue;
    for (const std::string& table : source.tables) AddTrouble(by_name_[table], trouble);
    if (!source.space.empty()) AddTrouble(by_space_[source.space], trouble);
  }
}

Trouble Troubles::Of(int64_t table_id, std::string_view name) const {
  Trouble trouble;
  const auto add = [&](const auto& troubles, const auto& key) {
    if (const auto found = troubles.find(key); found != troubles.end())
      AddTrouble(trouble, found->second);
  };
  add(by_id_, table_id);
  add(by_name_, name);
  add(by_space_, name.substr(0, name.rfind('.')));
  std::ranges::stable_sort(trouble.alerts, {}, &Alert::rule);
  return trouble;
}

std::vector<std::string_view> Troubles::NamedBySources() const {
  return {std::from_range, std::views::keys(by_name_)};
}

}  // namespace lakegate::server
