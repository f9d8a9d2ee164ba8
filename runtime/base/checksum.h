#pragma once

#include <memory>
#include <span>
#include <string>

struct XXH64_state_s;

namespace sluice {

// Computes the XXH64 hash of bytes that arrive piece by piece.
class Checksum {
 public:
  Checksum();
  // Continues from a `state()`, which may come from another process.
  explicit Checksum(const std::string& state);
  [[nodiscard]] std::string state() const;
  static bool is_state(const std::string& bytes);

  Checksum& add(std::span<const char> bytes);
  [[nodiscard]] std::string text() const;  // Returns the hash as xxhsum prints it.

 private:
  std::shared_ptr<XXH64_state_s> state_;
};

}  // namespace sluice
