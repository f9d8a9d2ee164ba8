#pragma once

#include <optional>
#include <string>
#include <utility>

#include "runtime/os/files.h"

namespace sluice {

// How this host reaches each of a trial's actors: a folder with one small file for each name.
// Whoever starts an actor assigns its address first, so that a look-up never has to wait.
class Directory {
 public:
  struct Entry {
    std::string address;
    bool relayed = false;  // The actor is on another host, and the address is this host's relay.
  };

  explicit Directory(fs::path folder) : folder_(std::move(folder)) {}

  void assign(const std::string& name) const;  // A new address on this host.
  void forward(const std::string& name, const std::string& relay) const;
  void remove(const std::string& name) const;

  [[nodiscard]] std::optional<Entry> find(const std::string& name) const;
  [[nodiscard]] std::string address_of(const std::string& name) const;  // Throws if unknown.
  [[nodiscard]] File changes() const;  // It grows with each, so its size tells when to look again.

 private:
  void write(const std::string& name, const std::string& text) const;

  fs::path folder_;
};

}  // namespace sluice
