#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "runtime/cluster/resources.h"

namespace sluice {

// What a host offers.
struct Capacity {
  Resources amounts;
  std::vector<std::int64_t> gpu_bytes{};  // Free on each real GPU. Any further ones are declared.
  std::string unseen{};                   // A path of the trial's that it cannot see, if any.
  WIRE_FIELDS(amounts, gpu_bytes, unseen);
};

// What an actor needs.
struct Demand {
  enum class Gpu : std::uint8_t {
    kByShare,  // That of `amounts`: 1 keeps all others off the GPU, and 0 is none.
    kAny,      // These two take no share.
    kApartFromItsKind,
  };
  std::string kind;
  Resources amounts;
  Gpu gpu = Gpu::kByShare;
  bool may_oversubscribe = false;  // If no host has the CPUs free, the head takes it all the same.
  bool stays = false;              // It is costly to move.
  bool head_only = false;
  bool needs_files = false;
  bool holds_model = false;

  [[nodiscard]] bool needs_gpu() const { return gpu != Gpu::kByShare || amounts[kGpus] > 0; }
};

struct DeviceAssignment {
  std::string host;
  std::optional<int> gpu{};
  auto operator<=>(const DeviceAssignment&) const = default;
};

// Which actor has which part of which host. The first host to be added is the head.
class Placer {
 public:
  struct Host {
    Capacity capacity;
    Resources used{};
    double oversubscribed_cpus = 0;  // Beyond `used`.
    std::set<std::string> tenants{};
    bool reached = true;                          // Until then it takes no actor.
    bool closed = false;                          // To further actors.
    std::map<std::string, std::string> barred{};  // Kinds that cannot run there, and why.
  };

  void add_host(const std::string& name, const Capacity& capacity, bool reached = true);
  void reach(const std::string& name) { hosts_.at(name).reached = true; }
  void close_host(const std::string& name);  // Its tenants lose their berths.
  void remove_host(const std::string& name);
  void bar(const std::string& host, const std::string& kind, const std::string& why);
  [[nodiscard]] const std::map<std::string, Host>& hosts() const { return hosts_; }
  [[nodiscard]] const std::string& head() const { return head_; }

  // Of the hosts that fit: the least loaded, then one that holds the model. There, of the GPUs with
  // room: the one with the fewest tenants, then the most free memory. Returns false if none fits.
  bool place(const std::string& actor, const Demand& demand);
  // The same, by moving others that fit elsewhere and have no GPU. It changes nothing if that
  // fails.
  bool place_by_displacing(const std::string& actor, const Demand& demand);
  void release(const std::string& actor);
  [[nodiscard]] std::optional<DeviceAssignment> device_of(const std::string& actor) const;

  [[nodiscard]] bool is_oversubscribed(const std::string& actor) const;
  // Gives a squeezed actor CPUs of its own: on the head, or unless it stays, anywhere.
  bool relieve(const std::string& actor);

  [[nodiscard]] std::string why_not(
      const Demand& demand) const;  // A clause for each of a few hosts.

 private:
  struct Tenant {
    Demand demand;
    DeviceAssignment device;
    bool oversubscribed = false;
  };

  [[nodiscard]] std::optional<std::string> obstacle(const std::string& name,
                                                    const Demand& demand) const;
  [[nodiscard]] std::optional<std::string> best_host(const Demand& demand) const;
  [[nodiscard]] std::optional<int> best_gpu(const Host& host, const Demand& demand) const;
  void settle(const std::string& actor, const Tenant& tenant);
  void book(const Tenant& tenant, int sign);

  std::string head_;
  std::map<std::string, Host> hosts_;
  std::map<std::string, Tenant> tenants_;
};

}  // namespace sluice
