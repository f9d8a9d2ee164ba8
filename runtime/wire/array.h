#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace sluice {

// An immutable array whose copies share one buffer. In a message, an array travels as a raw frame:
// the socket borrows the sender's buffer, and the receiver's array borrows the socket's buffer.
template <class T>
class Array {
 public:
  using value_type = T;

  Array() = default;
  explicit Array(std::vector<T> values) {
    auto owned = std::make_shared<const std::vector<T>>(std::move(values));
    values_ = *owned;
    owner_ = std::move(owned);
  }
  Array(std::span<const T> values, std::shared_ptr<const void> owner)
      : values_(values), owner_(std::move(owner)) {}

  [[nodiscard]] std::span<const T> span() const { return values_; }
  [[nodiscard]] const std::shared_ptr<const void>& owner() const { return owner_; }
  [[nodiscard]] std::int64_t size() const { return std::ssize(values_); }
  [[nodiscard]] auto begin() const { return values_.begin(); }
  [[nodiscard]] auto end() const { return values_.end(); }
  const T& operator[](std::size_t index) const { return values_[index]; }

 private:
  std::span<const T> values_;
  std::shared_ptr<const void> owner_;
};

using Frame = Array<char>;

}  // namespace sluice
