#pragma once

#include <optional>
#include <string>
#include <utility>

#include "runtime/os/files.h"

namespace sluice {

// Maps the names of a trial's actors to the addresses at which this host reaches them. The
// directory is a folder with one small file for each name. Whoever starts an actor assigns its
// address first, so that a look-up never has to wait.
class Directory {
 public:
  struct Entry {
    std::string address;
    bool relayed = false;  // The actor is on another host, and the address is this host's relay.
  };

  explicit Directory(fs::path folder) : folder_(std::move(folder)) {}

  void assign(const std::string& name) const;  // Gives the actor a new address on this host.
  void forward(const std::string& name, const std::string& relay) const;
  void remove(const std::string& name) const;

  [[nodiscard]] std::optional<Entry> find(const std::string& name) const;
  // Throws if the name is unknown.
  [[nodiscard]] std::string address_of(const std::string& name) const;
  // Opens a file that grows with each change, so that its size tells a reader when to look again.
  [[nodiscard]] File changes() const;

 private:
  void write(const std::string& name, const std::string& text) const;

  fs::path folder_;
};

}  // namespace sluice
