#pragma once

#include <compare>
#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace sluice {

// A strongly typed integer, which mixes only with integers of the same `Kind`. It is serialized as
// a bare integer.
template <class Kind>
struct Number {
  std::int64_t value = 0;

  auto operator<=>(const Number&) const = default;
  friend Number operator+(Number number, std::int64_t offset) { return {number.value + offset}; }
  friend std::int64_t operator-(Number left, Number right) { return left.value - right.value; }
};

// `names` has a name for each enumerator. A value received from a peer may be out of range.
template <class Enum>
std::string_view enum_name(Enum value, std::initializer_list<std::string_view> names) {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names.begin()[index] : "unknown";
}

template <class Integer>
constexpr Integer divide_rounding_up(Integer count, Integer divisor) {
  return (count + divisor - 1) / divisor;
}

template <class Integer>
constexpr Integer round_up(Integer count, Integer multiple) {
  return divide_rounding_up(count, multiple) * multiple;
}

}  // namespace sluice
