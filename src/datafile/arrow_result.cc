#include "datafile/arrow_result.h"

#include "base/text.h"

namespace lakegate::datafile {
namespace {

constexpr size_t kMaxMessageBytes = 500;

class CarriedError final : public arrow::StatusDetail {
 public:
  explicit CarriedError(Error error) : error_(std::move(error)) {}
  const char* type_id() const override { return "lakegate"; }
  std::string ToString() const override { return "lakegate"; }
  const Error& error() const { return error_; }

 private:
  Error error_;
};

}  // namespace

arrow::Status ToArrow(const Error& error) {
  return {arrow::StatusCode::IOError, error.message, std::make_shared<CarriedError>(error)};
}

Status FromArrow(const arrow::Status& status, ErrorKind kind) {
  if (status.ok()) return {};
  if (const auto* carried = dynamic_cast<const CarriedError*>(status.detail().get())) {
    return std::unexpected(carried->error());
  }
  return Fail(kind, "{}", Excerpt(Trim(status.message()), kMaxMessageBytes));
}

}  // namespace lakegate::datafile
