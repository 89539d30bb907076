#include "sources/kafka/config.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "base/text.h"
#include "base/units.h"
#include "decode/text_options.h"
#include "iceberg/value.h"
#include "ingest/dead_letters.h"
#include "sources/debezium/options.h"

namespace lakegate::sources::kafka {
namespace {

constexpr size_t kMaxSourceNameBytes = 100;
constexpr size_t kMaxTopicBytes = 249;
constexpr int kMaxConsumers = 64;
constexpr int64_t kMaxLingerMs = kMinuteMs;
constexpr size_t kMaxSecretBytes = 64 * kKiB;
constexpr std::string_view kFormats[] = {"json", "avro", "debezium", "protobuf"};

Status CheckAmong(const std::string& name, std::string_view noun,
                  const std::vector<std::string>& known) {
  if (std::ranges::contains(known, name)) return {};
  return Invalid("unknown {} '{}'; there are {}", noun, Excerpt(name), Join(known, ", "));
}

bool IsName(std::string_view text, size_t max_bytes, std::string_view punctuation) {
  return !text.empty() && text.size() <= max_bytes && std::ranges::all_of(text, [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || punctuation.contains(c);
  });
}

Result<std::string> ReadSecretFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxSecretBytes, '\0');
  file.read(text.data(), std::ssize(text));
  if (!file.eof() || file.bad())
    return Invalid("cannot read {}, or it has {} or more", path, FormatSize(kMaxSecretBytes));
  text.resize(file.gcount());
  while (text.ends_with('\n') || text.ends_with('\r')) text.pop_back();
  return text;
}

// TOML reads an unquoted `sasl.username` as tables within tables.
Status Flatten(const Json& value, const std::string& key, StringMap& out) {
  if (value.is_array()) return Invalid("'{}' must not be an array", key);
  if (!value.is_object()) {
    out[key] = value.is_string() ? value.get<std::string>() : ToText(value);
  } else if (!key.empty() && value.size() == 1 && value.contains("from-env")) {
    const auto name = LG_TRY(Get<std::string>(value, "from-env"));
    const char* text = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe): never set.
    if (text == nullptr) return Invalid("'{}' needs the variable {}, which is not set", key, name);
    out[key] = text;
  } else if (!key.empty() && value.size() == 1 && value.contains("from-file")) {
    out[key] = LG_TRY(ReadSecretFile(LG_TRY(Get<std::string>(value, "from-file"))));
  } else {
    for (const auto& [name, member] : value.items())
      LG_TRY(Flatten(member, key.empty() ? name : key + "." + name, out));
  }
  return {};
}

Result<StringMap> Settings(const Json& source, std::string_view key) {
  StringMap settings;
  if (Member(source, key) != nullptr)
    LG_TRY(Flatten(*LG_TRY(GetObject(source, key)), "", settings));
  return settings;
}

Result<RegistryConfig> ParseRegistry(StringMap settings) {
  for (const std::string& key : std::views::keys(settings)) {
    LG_TRY(CheckAmong(key, "setting",
                      {"url", "user", "password", "token", "ca-file", "certificate-file",
                       "key-file", "key-password"}));
  }
  RegistryConfig registry{settings["url"],      settings["user"],
                          settings["password"], settings["token"],
                          settings["ca-file"],  settings["certificate-file"],
                          settings["key-file"], settings["key-password"]};
  if (!registry.url.starts_with("http://") && !registry.url.starts_with("https://"))
    return Invalid("'url' must begin with http:// or https://");
  if (registry.url.find_first_of("@?#") != std::string::npos)
    return Invalid("'url' takes no credentials or query; use 'user' and 'password', or 'token'");
  if (!registry.token.empty() && !registry.user.empty())
    return Invalid("give 'user' or 'token', not both");
  if (Printable(registry.token) != registry.token)
    return Invalid("'token' has a control character");
  while (registry.url.ends_with('/')) registry.url.pop_back();
  return registry;
}

Status ParseTopics(const Json& json, SourceConfig& source) {
  source.topics = LG_TRY(Get<std::vector<std::string>>(json, "topics"));
  if (source.topics.empty()) return Invalid("'topics' is empty");
  for (const std::string& topic : source.topics) {
    if (!topic.starts_with('^') && !IsName(topic, kMaxTopicBytes, "._-"))
      return Invalid("'{}' is not a topic's name; a pattern begins with ^", Excerpt(topic));
  }
  return {};
}

Status ParseTarget(const Json& json, SourceConfig& source) {
  source.routed = json.contains("namespace");
  if (!source.routed) {
    source.table = LG_TRY(catalog::ParseTableName(LG_TRY(Get<std::string>(json, "table"))));
  } else if (source.format != Format::kDebezium || json.contains("table")) {
    return Invalid("'namespace' takes the place of 'table', and needs format = \"debezium\"");
  } else {
    source.table = LG_TRY(
        catalog::ParseTableName(LG_TRY(Get<std::string>(json, "namespace")) + "." + source.name));
  }
  return catalog::Validate(source.table);
}

Status ParseFormat(const Json& json, SourceConfig& source) {
  const auto format = LG_TRY(GetOr<std::string>(json, "format", "json"));
  LG_TRY(CheckAmong(format, "format", {std::begin(kFormats), std::end(kFormats)}));
  source.format = static_cast<Format>(std::ranges::find(kFormats, format) - kFormats);
  const bool has_registry = json.contains("registry");
  if (source.format != Format::kDebezium && has_registry != (source.format != Format::kJson))
    return Invalid("format = \"avro\" or \"protobuf\" and [kafka.registry] go together");
  if (has_registry)
    source.registry =
        LG_TRY(WithContext(ParseRegistry(LG_TRY(Settings(json, "registry"))), "registry"));

  for (std::string& name : LG_TRY(GetOr<std::vector<std::string>>(json, "metadata", {}))) {
    LG_TRY(CheckAmong(name, "metadata", {"topic", "partition", "offset", "timestamp", "key"}));
    source.metadata.insert(std::move(name));
  }
  source.options = LG_TRY(Settings(json, "options"));
  if (source.format == Format::kDebezium) {
    if (!source.metadata.empty()) return Invalid("format = \"debezium\" takes no 'metadata'");
    if (LG_TRY(debezium::Options::Parse(source.options)).table_name && !json.contains("namespace"))
      return Invalid("the option table-name needs 'namespace' in place of 'table'");
    return {};
  }
  if (source.options.contains("encoding")) return Invalid("records are UTF-8; remove 'encoding'");
  // Avro's bytes and a record's key reach decoding as base64.
  if (LG_TRY(decode::TextOptions::Parse(source.options)).hex_binary &&
      (source.registry || source.metadata.contains("key"))) {
    return Invalid("binary = \"hex\" goes neither with a registry nor with the metadata 'key'");
  }
  return {};
}

// librdkafka reads as much of a port as it can, and would dial another one.
Status CheckBrokerPorts(std::string brokers) {
  std::ranges::replace(brokers, ' ', ',');
  for (const std::string& broker : Split(brokers, ',')) {
    std::string_view address = broker;
    if (const size_t scheme = address.find("://"); scheme != std::string_view::npos) {
      address.remove_prefix(scheme + 3);
      address = address.substr(0, address.find('/'));
    }
    // An IPv6 address has a port only after its bracket.
    const size_t colon = address.rfind(':');
    if (colon == std::string_view::npos ||
        (address.find(':') != colon && address[colon - 1] != ']'))
      continue;
    const int64_t port = ParseInteger(Trim(address.substr(colon + 1))).value_or(0);
    if (port < 1 || port > UINT16_MAX)
      return Invalid("the broker '{}' needs a port from 1 to {}", Excerpt(broker), UINT16_MAX);
  }
  return {};
}

Result<SourceConfig> ParseSource(const Json& json, const std::string& name) {
  for (const auto& member : json.items()) {
    LG_TRY(CheckAmong(
        member.key(), "setting",
        {"name", "brokers", "topics", "table", "namespace", "format", "group", "start", "on-error",
         "consumers", "linger", "metadata", "options", "properties", "registry"}));
  }
  SourceConfig source{.name = name};
  source.brokers = LG_TRY(Get<std::string>(json, "brokers"));
  source.group = LG_TRY(GetOr(json, "group", "lakegate-" + name));
  if (source.brokers.empty() || source.group.empty())
    return Invalid("'brokers' and 'group' must not be empty");
  LG_TRY(CheckBrokerPorts(source.brokers));
  LG_TRY(ParseTopics(json, source));
  LG_TRY(ParseFormat(json, source));
  LG_TRY(ParseTarget(json, source));
  source.start = LG_TRY(
      WithContext(Start::Parse(LG_TRY(GetOr<std::string>(json, "start", "earliest"))), "start"));
  // A table that goes on without one of its changes would differ from its source, and not say so.
  const std::string on_error = source.format == Format::kDebezium ? "fail" : "dead-letter";
  source.keeps_dead_letters =
      LG_TRY(ingest::ParseOnError(LG_TRY(GetOr(json, "on-error", on_error))));
  source.consumers = LG_TRY(GetOr(json, "consumers", 1));
  if (source.consumers < 1 || source.consumers > kMaxConsumers)
    return Invalid("'consumers' is from 1 to {}", kMaxConsumers);
  source.linger_ms = LG_TRY(
      WithContext(ParseDurationMs(LG_TRY(GetOr<std::string>(json, "linger", "200ms"))), "linger"));
  if (source.linger_ms > kMaxLingerMs)
    return Invalid("'linger' is at most {}", FormatDuration(kMaxLingerMs));
  source.properties = LG_TRY(Settings(json, "properties"));
  return source;
}

}  // namespace

Result<Start> Start::Parse(std::string_view text) {
  if (text == "earliest") return Start{Kind::kEarliest};
  if (text == "latest") return Start{Kind::kLatest};
  if (text == "group") return Start{Kind::kGroup};
  const auto time = iceberg::ParseValue(text, {iceberg::TypeId::kTimestampTz});
  if (!time || std::get<int64_t>(*time) < 0) {
    return Invalid("'{}' is not earliest, latest, group or a time such as 2026-01-31T12:00:00Z",
                   Excerpt(text));
  }
  return Start{Kind::kTime, std::get<int64_t>(*time) / 1000};
}

Result<std::vector<SourceConfig>> ParseSources(const Json& section) {
  std::vector<SourceConfig> sources;
  if (section.is_null()) return sources;
  if (!section.is_array()) return Invalid("each Kafka source begins with [[kafka]], not [kafka]");
  for (const Json& json : section) {
    const auto name = LG_TRY(WithContext(Get<std::string>(json, "name"), "[[kafka]]"));
    const std::string context = fmt::format("Kafka source '{}'", Excerpt(name));
    if (!IsName(name, kMaxSourceNameBytes, "_-"))
      return Invalid("{}: a name is up to {} letters, digits, _ and -", context,
                     kMaxSourceNameBytes);
    SourceConfig source = LG_TRY(WithContext(ParseSource(json, name), context));
    for (const SourceConfig& other : sources) {
      if (other.name == name) return Invalid("{} is declared twice", context);
      if (other.group == source.group && other.brokers == source.brokers)
        return Invalid("{} has the group of '{}', so each would miss records", context, other.name);
    }
    sources.push_back(std::move(source));
  }
  return sources;
}

std::string_view ToString(Format format) { return kFormats[std::to_underlying(format)]; }

}  // namespace lakegate::sources::kafka
