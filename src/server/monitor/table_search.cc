#include "server/monitor/table_search.h"

#include "base/text.h"
#include "server/monitor/troubles.h"
#include "state/table_names.h"

namespace lakegate::server {
namespace {

constexpr int64_t kNamesAtOnce = 10'000;
constexpr int64_t kMaxTablePage = 1000;
constexpr size_t kMaxMatchBytes = 10'000;

// Lets the database drop most names. It passes every name that holds the text, and some others: a
// stored name lacks the dots and backticks, and the databases escape wildcards differently.
std::string LikePatternOf(std::string_view match) {
  std::string pattern = "%";
  for (const char c : match) {
    const bool is_syntax = c == '.' || c == '`';
    if (!is_syntax || pattern.back() != '%')
      pattern += is_syntax ? '%' : c == '%' || c == '\\' ? '_' : c;
  }
  return pattern + '%';
}

}  // namespace

Result<TablePage> SearchTables(state::Database& database, const TableSearch& search,
                               const Troubles& troubles, const MayRead& may_read) {
  if (search.limit < 1 || search.limit > kMaxTablePage)
    return Invalid("limit must be from 1 to {}", kMaxTablePage);
  if (search.match.size() > kMaxMatchBytes || Printable(search.match) != search.match)
    return Invalid("match must be printable text of up to {} bytes", kMaxMatchBytes);
  const std::string& after = search.after;
  if (!after.empty() && (after.size() < 2 || after[0] < '0' || after[0] > '9' || after[1] != ':'))
    return Invalid("after must be the 'next' of a page, not '{}'", Excerpt(after));

  const std::string part = AsciiLower(search.match);
  const std::string like = LikePatternOf(search.match);
  TablePage page;
  // A table's place is its rank as one digit, a colon and its name.
  std::map<std::string, int64_t> first;
  for (state::NamedTable last;;) {
    const auto batch = LG_TRY(database.Read(
        [&](state::Sql& sql) { return ListTableNames(sql, like, last, kNamesAtOnce); }));
    for (const state::NamedTable& table : batch) {
      const catalog::TableName name{catalog::FromStored(table.space), table.name};
      if (!may_read(name)) continue;
      const std::string text = ToString(name);
      const std::string lower = AsciiLower(text);
      if (!lower.contains(part)) continue;
      const int rank = text == search.match ? 0
                       : lower == part      ? 1
                       : AsciiLower(name.name) == part
                           ? 2
                           : 3 + std::to_underlying(troubles.Of(table.id, text).level());
      std::string place = std::string{static_cast<char>('0' + rank), ':'} + text;
      ++page.count;
      if (place <= after) {
        ++page.skipped;
      } else if (std::ssize(first) < search.limit || place < first.rbegin()->first) {
        first.emplace(std::move(place), table.id);
        if (std::ssize(first) > search.limit) first.erase(std::prev(first.end()));
      }
    }
    if (std::ssize(batch) < kNamesAtOnce) break;
    last = batch.back();
  }
  for (const auto& [place, id] : first) page.tables.emplace_back(id, place.substr(2));
  if (page.count > page.skipped + std::ssize(first)) page.next = first.rbegin()->first;
  return page;
}

}  // namespace lakegate::server
