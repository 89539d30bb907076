#include "maintain/context.h"

namespace lakegate::maintain {
namespace {

constexpr int kWorkerTries = 2;
constexpr size_t kInstantDigits = 17;

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

}  // namespace

Status Context::Commit(int64_t table_id, bool dry_run,
                       const std::function<Status(commit::Draft&)>& apply) const {
  if (dry_run) return commit::Draft(env(), LG_TRY(committer.Head(table_id))).Apply(0, apply);
  int tries = 0;
  const auto limited = [&](commit::Draft& draft) -> Status {
    if (is_worker && ++tries > kWorkerTries)
      return Fail(ErrorKind::kOverloaded, "the table is busy");
    return apply(draft);
  };
  LG_TRY(committer.Commit(table_id, {limited}));
  return {};
}

std::string_view InstantOf(std::string_view uri) {
  const std::string_view stem = uri.substr(0, uri.rfind('.'));
  const std::string_view text = stem.substr(stem.rfind('_') + 1);
  return text.size() == kInstantDigits && std::ranges::all_of(text, IsDigit) ? text : "";
}

}  // namespace lakegate::maintain
