#include "runtime/base/checksum.h"

#include <fmt/format.h>
#define XXH_STATIC_LINKING_ONLY  // This macro exposes the size of the hash state.
#include <xxhash.h>

#include <cstring>

#include "runtime/base/errors.h"

namespace sluice {

Checksum::Checksum() : state_(XXH64_createState(), XXH64_freeState) {
  XXH64_reset(state_.get(), 0);
}

Checksum::Checksum(const std::string& state) : Checksum() {
  INVARIANT(is_state(state));
  std::memcpy(state_.get(), state.data(), state.size());
}

std::string Checksum::state() const {
  return {reinterpret_cast<const char*>(state_.get()), sizeof *state_};
}

bool Checksum::is_state(const std::string& bytes) { return bytes.size() == sizeof(XXH64_state_t); }

Checksum& Checksum::add(std::span<const char> bytes) {
  XXH64_update(state_.get(), bytes.data(), bytes.size());
  return *this;
}

std::string Checksum::text() const { return fmt::format("{:016x}", XXH64_digest(state_.get())); }

}  // namespace sluice
