#include "sources/sources.h"

#include <future>

#include "base/guarded.h"
#include "base/log.h"
#include "base/text.h"
#include "ingest/gateway.h"
#include "sources/definition.h"
#include "sources/kafka/api_settings.h"
#include "sources/kafka/running_source.h"
#include "sources/mysql/database.h"
#include "sources/postgres/database.h"
#include "sources/replica/database_source.h"
#include "sources/sleep.h"
#include "state/replicas.h"

namespace lakegate::sources {
namespace {

using kafka::RunningSource;
using kafka::SourceConfig;
using SourcePtr = std::shared_ptr<Source>;

constexpr size_t kMaxStoredSources = 100;
// How soon a node follows what was added or removed through another.
constexpr int64_t kFollowMs = kSecondMs;
constexpr int64_t kReopenMs = 2 * kSecondMs;

struct Entry {
  int64_t definition_id = 0;
  // An error if this server cannot run the stored settings.
  Result<SourcePtr> source;
  Deadline reopen_at;  // After an error.
};

Result<Json> DescribeEntry(const std::string& name, const Entry& entry) {
  if (entry.source) return (*entry.source)->Describe();
  return Json{{"name", name},
              {"type", nullptr},
              {"origin", "api"},
              {"state", "retrying"},
              {"error", entry.source.error().message},
              {"lag", nullptr},
              {"partitions", Json::array()}};
}

bool IsKafka(const Json& settings) {
  return GetOr<std::string>(settings, "type", "kafka") == "kafka";
}

Result<SourceConfig> KafkaConfigOf(Json settings) {
  settings.erase("type");
  return kafka::ParseSettings(settings);
}

std::unexpected<Error> NameIsTaken(std::string_view name) {
  return Fail(ErrorKind::kAlreadyExists, "there is a source '{}' already", name);
}

Status CheckApart(const Json& settings, const SourceConfig& other) {
  if (settings.at("name") == other.name) return NameIsTaken(other.name);
  if (!IsKafka(settings)) return {};
  const SourceConfig added = LG_TRY(KafkaConfigOf(settings));
  if (other.group == added.group && other.brokers == added.brokers)
    return Invalid("source '{}' has that group, so each would miss records", other.name);
  return {};
}

// True if an earlier source of that name has left its offsets.
Result<bool> Store(state::Sql& sql, const Json& settings, const state::StoredSource& stored,
                   const access::SecretKey& key) {
  const std::string added = settings.at("name");
  const auto others = LG_TRY(ListStoredSources(sql));
  if (others.contains(added)) return NameIsTaken(added);
  if (others.size() >= kMaxStoredSources)
    return Invalid("at most {} sources can be added through the API", kMaxStoredSources);
  for (const auto& [name, other] : others) {
    const Result<Json> parsed = SettingsIn(name, other.definition, key);
    if (const auto config = parsed.and_then(KafkaConfigOf)) LG_TRY(CheckApart(settings, *config));
    // With secrets under two keys, no node could run every source.
    if (!parsed && IsSealed(other.definition) && IsSealed(stored.definition))
      return Invalid("{}, or remove that source", parsed.error().message);
  }
  LG_TRY(OpenSource(sql, added, stored));
  LG_TRY(ResumeSource(sql, added));
  return IsKafka(settings) && LG_TRY(GetSourceControl(sql, added)).revision > 0;
}

}  // namespace

struct Sources::Parts {
  table::Environment& env() const { return services.gateway.committer().env(); }
  state::Database& database() const { return env().database; }

  Result<SourcePtr> Open(const Json& settings, int64_t definition_id) const {
    if (IsKafka(settings))
      return RunningSource::Open(LG_TRY(KafkaConfigOf(settings)), definition_id, services, memory);
    const std::string type = LG_TRY(Get<std::string>(settings, "type"));
    if (type != "postgres" && type != "mysql")
      return Invalid("unknown type '{}'; there are kafka, postgres and mysql", Excerpt(type));
    return OpenDatabaseSource(services, LG_TRY(replica::ParseSettings(settings)),
                              type == "mysql" ? mysql::OpenDatabase : postgres::OpenDatabase,
                              definition_id);
  }

  // Makes the entries match the state store.
  Status Follow() {
    const std::lock_guard lock(mutex);
    const auto stored = LG_TRY(database().Read(state::ListStoredSources));
    std::erase_if(entries, [&](const auto& item) {
      const auto& [name, entry] = item;
      const auto found = stored.find(name);
      if (entry.definition_id == (found == stored.end() ? 0 : found->second.id)) return false;
      if (entry.source) Retire(*entry.source);
      return true;
    });
    for (const auto& [name, definition] : stored) {
      const auto old = entries.find(name);
      const bool is_new = old == entries.end();
      if (!is_new && (old->second.source || !HasPassed(old->second.reopen_at))) continue;
      Result<SourcePtr> source =
          SettingsIn(name, definition.definition, key).and_then([&](const Json& settings) {
            return Open(settings, definition.id);
          });
      if (!source && (is_new || old->second.source.error().message != source.error().message))
        LogError("source {} cannot run on this node yet: {}", name, source.error().message);
      if (source && is_running) (*source)->Start();
      entries.insert_or_assign(name,
                               Entry{definition.id, std::move(source), DeadlineIn(kReopenMs)});
    }
    return {};
  }

  // Requires the mutex. Leaving a group can take seconds, so no request waits for it.
  void Retire(const SourcePtr& source) {
    source->RequestStop();
    retired.push_back(source);
  }

  void JoinRetired() {
    std::unique_lock lock(mutex);
    const std::vector<SourcePtr> sources = std::exchange(retired, {});
    lock.unlock();
    for (const SourcePtr& source : sources) source->Join();
  }

  void Watch(const std::stop_token& stop) {
    for (bool was_well = true; !stop.stop_requested();) {
      const Status status = Guarded([&] { return Follow(); });
      if (std::exchange(was_well, status.has_value()) && !status)
        LogWarning("cannot look for new sources: {}", status.error().message);
      JoinRetired();
      Sleep(kFollowMs, stop);
    }
  }

  Result<std::map<std::string, Entry, std::less<>>> Current() {
    LG_TRY(Follow());
    const std::lock_guard lock(mutex);
    return entries;
  }

  Result<Entry> FindEntry(std::string_view name) {
    const auto current = LG_TRY(Current());
    if (const auto found = current.find(name); found != current.end()) return found->second;
    return Fail(ErrorKind::kNotFound, "there is no source '{}'", Excerpt(name));
  }

  Result<SourcePtr> Find(std::string_view name) { return LG_TRY(FindEntry(name)).source; }

  const Services services;
  const access::SecretKey key;
  mutable kafka::ConsumerMemory memory;
  std::vector<SourceConfig> from_file;

  std::mutex mutex;
  bool is_running = false;
  std::map<std::string, Entry, std::less<>> entries;
  std::vector<SourcePtr> retired;
  std::jthread watcher;
};

Sources::Sources(const Services& services, access::SecretKey key)
    : parts_(new Parts{services, std::move(key), kafka::ConsumerMemory(services.memory_bytes)}) {}
Sources::~Sources() { Stop(); }

Result<std::unique_ptr<Sources>> Sources::Open(const Json& section, const Services& services,
                                               access::SecretKey key) {
  auto sources = std::make_unique<Sources>(services, std::move(key));
  Parts& parts = *sources->parts_;
  parts.from_file = LG_TRY(kafka::ParseSources(section));
  for (const SourceConfig& config : parts.from_file)
    parts.entries.emplace(config.name,
                          Entry{0, LG_TRY(RunningSource::Open(config, 0, services, parts.memory))});
  LG_TRY(parts.database().Write([&](state::Sql& sql) -> Status {
    for (const SourceConfig& config : parts.from_file) LG_TRY(OpenSource(sql, config.name));
    // A restart makes every stopped source try again.
    for (const auto& [name, stored] : LG_TRY(ListStoredSources(sql)))
      LG_TRY(OpenSource(sql, name, stored));
    return {};
  }));
  return sources;
}

void Sources::Start() {
  const std::lock_guard lock(parts_->mutex);
  parts_->is_running = true;
  for (const Entry& entry : std::views::values(parts_->entries)) {
    if (entry.source) (*entry.source)->Start();
  }
  parts_->watcher = std::jthread([this](const std::stop_token& stop) { parts_->Watch(stop); });
}

void Sources::Stop() {
  parts_->watcher = {};
  // Held throughout, since a request could retire one of them again meanwhile.
  const std::lock_guard lock(parts_->mutex);
  parts_->is_running = false;
  for (const Entry& entry : std::views::values(parts_->entries)) {
    if (entry.source) parts_->Retire(*entry.source);
  }
  for (const SourcePtr& source : parts_->retired) source->Join();
}

Result<Json> Sources::List() {
  const auto entries = LG_TRY(parts_->Current());
  // Side by side, since each may wait for brokers that are down.
  std::vector<std::future<Result<Json>>> answers;
  answers.reserve(entries.size());
  // The file's come first, in its order.
  const auto ask = [&](const auto& item) {
    answers.push_back(std::async(std::launch::async, DescribeEntry, item.first, item.second));
  };
  for (const SourceConfig& config : parts_->from_file) {
    const auto found = entries.find(config.name);
    if (found != entries.end() && found->second.definition_id == 0) ask(*found);
  }
  for (const auto& item : entries) {
    if (item.second.definition_id != 0) ask(item);
  }
  Json sources = Json::array();
  for (auto& answer : answers) {
    Result<Json> source = answer.get();
    // It was removed meanwhile.
    if (FailedWith(source, ErrorKind::kNotFound)) continue;
    sources.push_back(LG_TRY(std::move(source)));
  }
  return Json{{"sources", std::move(sources)}};
}

Result<Json> Sources::Describe(std::string_view name) {
  return DescribeEntry(std::string(name), LG_TRY(parts_->FindEntry(name)));
}

Result<Json> Sources::Pause(std::string_view name) {
  LG_TRY(parts_->FindEntry(name));
  LG_TRY(parts_->database().Write([&](state::Sql& sql) { return PauseSource(sql, name); }));
  LogInfo("source {} is paused", name);
  return Describe(name);
}

Result<Json> Sources::Resume(std::string_view name) {
  LG_TRY(parts_->FindEntry(name));
  LG_TRY(parts_->database().Write([&](state::Sql& sql) { return ResumeSource(sql, name); }));
  LogInfo("source {} is resumed", name);
  return Describe(name);
}

Result<Json> Sources::Act(std::string_view name, std::string_view action,
                          const StringMap& parameters) {
  return LG_TRY(parts_->Find(name))->Act(action, parameters);
}

Result<Json> Sources::Add(Json settings) {
  const std::string name = LG_TRY(Get<std::string>(settings, "name"));
  const int64_t id = parts_->env().random.PositiveId();
  if (!IsKafka(settings)) settings["identity"] = id;
  // So that settings which cannot work are not stored.
  LG_TRY(LG_TRY(parts_->Open(settings, id))->Check());
  for (const SourceConfig& other : parts_->from_file) LG_TRY(CheckApart(settings, other));

  const state::StoredSource stored{id, LG_TRY(ToDefinition(name, settings, parts_->key))};
  const bool goes_on = LG_TRY(parts_->database().Write(
      [&](state::Sql& sql) { return Store(sql, settings, stored, parts_->key); }));
  LogInfo("source {} is added", name);
  Json json = LG_TRY(Describe(name));
  if (goes_on) {
    json["message"] = fmt::format(
        "It goes on from the offsets of an earlier source '{0}', and ignores 'start'. To read "
        "again what that one read, run `lakegate sources seek {0} --to earliest`.",
        name);
  }
  return json;
}

Result<Json> Sources::Change(std::string_view name, const Json& changes) {
  LG_TRY(parts_->FindEntry(name));
  const state::StoredSource old =
      LG_TRY(parts_->database().Read(state::ListStoredSources))[std::string(name)];
  Json settings =
      old.id == 0 ? Json::object() : LG_TRY(SettingsIn(name, old.definition, parts_->key));
  if (IsKafka(settings))
    return Invalid("to change a Kafka source, remove it and add it again; its offsets stay");
  for (const auto& [setting, value] : changes.items()) {
    if (setting != "url" && setting != "tables")
      return Invalid("only url and tables can be changed, not '{}'", Excerpt(setting));
    settings[setting] = value;
  }
  const state::StoredSource stored{parts_->env().random.PositiveId(),
                                   LG_TRY(ToDefinition(name, settings, parts_->key))};
  LG_TRY(LG_TRY(parts_->Open(settings, stored.id))->Check());
  LG_TRY(parts_->database().Write([&](state::Sql& sql) -> Status {
    if (LG_TRY(GetSourceControl(sql, name)).definition_id != old.id)
      return Fail(ErrorKind::kConflict, "the source was changed or removed meanwhile");
    return OpenSource(sql, name, stored);
  }));
  LogInfo("source {} is changed", name);
  return Describe(name);
}

Status Sources::Remove(std::string_view name, bool forces) {
  const Entry entry = LG_TRY(parts_->FindEntry(name));
  if (entry.definition_id == 0)
    return Invalid("source '{}' is in the configuration file; remove it there, or pause it", name);
  // Settings that this node cannot read may be those of a database.
  const auto has_replicated = [&](state::Sql& sql) -> Result<bool> {
    return !LG_TRY(GetReplication(sql, name)).position.empty();
  };
  const Status released = entry.source || LG_TRY(parts_->database().Read(has_replicated))
                              ? entry.source.and_then(&Source::Release)
                              : Status();
  if (!released && !forces)
    return Fail(ErrorKind::kConflict,
                "only --force removes it, since what it holds elsewhere cannot be given back: {}",
                released.error().message);
  if (!released) LogWarning("source {}: {}", name, released.error().message);

  const bool is_removed = LG_TRY(parts_->database().Write([&](state::Sql& sql) -> Result<bool> {
    LG_TRY(DeleteReplication(sql, name));
    return RemoveStoredSource(sql, name);
  }));
  if (is_removed) LogInfo("source {} is removed", name);
  return parts_->Follow();
}

}  // namespace lakegate::sources
