#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lakegate::datafile {

// How a column's values lie in a page, and so how they are ordered.
struct ValueForm {
  enum class Kind { kInt32, kInt64, kFloat, kDouble, kBoolean, kFixed, kBigEndian, kBytes };

  Kind kind = Kind::kBytes;
  size_t width = 0;  // In bytes; 0 for kBytes. A boolean takes a byte until its page ends.
};

// The least and greatest of some values, NaNs aside. -0 is below +0.
class ValueBounds {
 public:
  explicit ValueBounds(ValueForm form) : form_(form) {}

  // Takes plain-encoded values that lie in a ByteBuffer, for its padding.
  void AddPlain(std::string_view plain);
  void Add(const ValueBounds& other);

  bool empty() const { return empty_; }
  // False also if a bound is too long to be worth storing.
  bool known() const;
  // Plain-encoded, but with no length in front.
  const std::string& lower() const { return lower_; }
  const std::string& upper() const { return upper_; }
  int64_t nan_count() const { return nan_count_; }
  ValueForm form() const { return form_; }

 private:
  template <typename Integer>
  void AddIntegers(std::string_view plain);
  template <typename Real, typename Bits>
  void AddReals(std::string_view plain);
  void AddFixed(std::string_view plain);
  void AddStrings(std::string_view plain);
  void Widen(std::string_view lower, std::string_view upper);
  bool Less(std::string_view left, std::string_view right) const;

  ValueForm form_;
  bool empty_ = true;
  int64_t nan_count_ = 0;
  std::string lower_;
  std::string upper_;
};

}  // namespace lakegate::datafile
