#pragma once

#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "runtime/base/clock.h"
#include "runtime/os/files.h"

namespace sluice {

// The service discovery entry by which a running trial is found from its name. The entry holds the
// launcher's address and no secret, and expires unless it is renewed. Each call throws
// std::runtime_error if the store fails.
class DiscoveryStore {
 public:
  static constexpr Duration kLifetime = std::chrono::seconds(10);

  virtual ~DiscoveryStore() = default;
  virtual void renew(const std::string& address) = 0;
  virtual void withdraw() = 0;
  [[nodiscard]] virtual std::optional<std::string> look_up() = 0;
};

std::unique_ptr<DiscoveryStore> listing_in_file(fs::path file);  // The file's folder must exist.

// `store` is a folder or redis://HOST[:PORT][/DB], and `trial` is EXPERIMENT/TRIAL. Throws
// UserError.
std::unique_ptr<DiscoveryStore> listing_in(const std::string& store, const std::string& trial);

// Renews a listing for as long as this object lives. Only the first renewal throws on failure: a
// store that restarts later simply gets the entry again.
class Registration {
 public:
  Registration(std::unique_ptr<DiscoveryStore> listing, const std::string& address);

 private:
  std::jthread thread_;
};

}  // namespace sluice
