#include "ingest/decode/text_options.h"

#include "base/text.h"

namespace lakegate::ingest {
namespace {

template <typename T>
using Choices = std::initializer_list<std::pair<std::string_view, T>>;

template <typename T>
Result<T> Choose(std::string_view option, std::string_view value, Choices<T> choices) {
  std::vector<std::string> names;
  for (const auto& [name, choice] : choices) {
    if (name == value) return choice;
    names.push_back(std::format("\"{}\"", Printable(name)));
  }
  return Invalid("option {} is \"{}\", but must be one of {}", option, Excerpt(value),
                 Join(names, ", "));
}

Status Set(const std::string& key, const std::string& value, TextOptions& options) {
  if (key == "encoding") {
    options.encoding = FindEncoding(value);
    if (options.encoding) return {};
    return Invalid(
        "option encoding is \"{}\", but must be utf-8, utf-16le, utf-16be or "
        "windows-1252",
        Excerpt(value));
  }
  if (key == "delimiter") {
    options.delimiter = LG_TRY(Choose<char>(key, value,
                                            {{"comma", ','},
                                             {"semicolon", ';'},
                                             {"tab", '\t'},
                                             {"pipe", '|'},
                                             {",", ','},
                                             {";", ';'},
                                             {"\t", '\t'},
                                             {"|", '|'}}));
  } else if (key == "decimal") {
    options.decimal_mark =
        LG_TRY(Choose<char>(key, value, {{"point", '.'}, {"comma", ','}, {".", '.'}, {",", ','}}));
  } else if (key == "skip-lines") {
    options.skip_lines = ParseInteger(value).value_or(-1);
    if (options.skip_lines < 0) return Invalid("option skip-lines must be a number from 0");
  } else if (key == "null") {
    options.null_text = value;
  } else if (key == "binary") {
    options.hex_binary = LG_TRY(Choose<bool>(key, value, {{"base64", false}, {"hex", true}}));
  } else if (key == "epoch-unit") {
    options.epoch_unit_ns = LG_TRY(Choose<int64_t>(
        key, value, {{"s", 1'000'000'000}, {"ms", 1'000'000}, {"us", 1000}, {"ns", 1}}));
  } else {
    return Invalid(
        "unknown option \"{}\"; the options for reading a body are binary, decimal, "
        "delimiter, encoding, epoch-unit, null and skip-lines",
        Excerpt(key));
  }
  return {};
}

}  // namespace

std::optional<Encoding> FindEncoding(std::string_view name) {
  std::string key = AsciiLower(name);
  std::erase_if(key, [](char c) { return c == '-' || c == '_' || c == '"'; });
  if (key == "utf8" || key == "usascii" || key == "ascii") return Encoding::kUtf8;
  if (key == "utf16le" || key == "utf16") return Encoding::kUtf16Le;
  if (key == "utf16be") return Encoding::kUtf16Be;
  if (key == "windows1252" || key == "cp1252" || key == "iso88591" || key == "latin1") {
    return Encoding::kWindows1252;
  }
  return std::nullopt;
}

Result<TextOptions> TextOptions::Parse(const StringMap& options) {
  TextOptions parsed;
  for (const auto& [key, value] : options) LG_TRY(Set(key, value, parsed));
  return parsed;
}

}  // namespace lakegate::ingest
