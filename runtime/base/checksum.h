#pragma once

#include <memory>
#include <span>
#include <string>

struct XXH64_state_s;

namespace sluice {

// XXH64 of bytes that come piece by piece.
class Checksum {
 public:
  Checksum();
  explicit Checksum(const std::string& state);  // Goes on from where another process was.
  [[nodiscard]] std::string state() const;
  static bool is_state(const std::string& bytes);

  Checksum& add(std::span<const char> bytes);
  [[nodiscard]] std::string text() const;  // As xxhsum prints it.

 private:
  std::shared_ptr<XXH64_state_s> state_;
};

}  // namespace sluice
