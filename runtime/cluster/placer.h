#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "runtime/cluster/resources.h"

namespace sluice {

// The resources that a host offers.
struct Capacity {
  Resources amounts;
  // The free memory of each real GPU. Any further GPUs in `amounts` are only declared.
  std::vector<std::int64_t> gpu_bytes{};
  std::string unseen{};  // A path that the trial needs and the host cannot see, if any.
  WIRE_FIELDS(amounts, gpu_bytes, unseen);
};

// The resources and placement constraints of one actor.
struct Demand {
  enum class Gpu : std::uint8_t {
    kByShare,  // The actor takes the share in `amounts`: 1 is a whole GPU, and 0 is no GPU.
    kAny,      // With this value or the next, the actor needs a GPU but reserves no share.
    kApartFromItsKind,
  };
  std::string kind;
  Resources amounts;
  Gpu gpu = Gpu::kByShare;
  // Whether the head takes the actor anyway when no host has enough free CPUs.
  bool may_oversubscribe = false;
  bool stays = false;  // Whether the actor is too costly to move.
  bool head_only = false;
  bool needs_files = false;
  bool holds_model = false;

  [[nodiscard]] bool needs_gpu() const { return gpu != Gpu::kByShare || amounts[kGpus] > 0; }
  // An actor with several GPUs gets neighbours, which start at a multiple of their count.
  [[nodiscard]] int gpu_count() const { return std::max(1, static_cast<int>(amounts[kGpus])); }
};

// The host that an actor runs on, and the index of its GPU there, or of its first GPU.
struct DeviceAssignment {
  std::string host;
  std::optional<int> gpu{};
  auto operator<=>(const DeviceAssignment&) const = default;
};

// Assigns actors to hosts and GPUs, and tracks the resources in use. A host's tenants are the
// actors assigned to it. The first host to be added is the head, which is the launcher's machine.
class Placer {
 public:
  struct Host {
    Capacity capacity;
    Resources used{};
    double oversubscribed_cpus = 0;  // The CPUs of oversubscribed actors, which `used` omits.
    std::set<std::string> tenants{};
    // Whether the launcher has reached the host. Until then the host takes no actor.
    bool reached = true;
    bool closed = false;  // Whether the host refuses further actors.
    // The kinds of actor that cannot run on the host, each with the reason.
    std::map<std::string, std::string> barred{};
  };

  void add_host(const std::string& name, const Capacity& capacity, bool reached = true);
  void reach(const std::string& name) { hosts_.at(name).reached = true; }
  void close_host(const std::string& name);  // The host's actors lose their device assignments.
  void remove_host(const std::string& name);
  void bar(const std::string& host, const std::string& kind, const std::string& why);
  [[nodiscard]] const std::map<std::string, Host>& hosts() const { return hosts_; }
  [[nodiscard]] const std::string& head() const { return head_; }

  // Among the hosts that fit, prefers the least loaded, and then a host that already holds the
  // model. Among that host's GPUs with room, prefers the fewest tenants, and then the most free
  // memory. Returns false if no host fits.
  bool place(const std::string& actor, const Demand& demand);
  // Places an actor by moving other actors that need no GPU and fit elsewhere. A failure changes
  // nothing.
  bool place_by_displacing(const std::string& actor, const Demand& demand);
  void release(const std::string& actor);
  [[nodiscard]] std::optional<DeviceAssignment> device_of(const std::string& actor) const;

  [[nodiscard]] bool is_oversubscribed(const std::string& actor) const;
  // Tries to give an oversubscribed actor CPUs of its own: on the head, or on any host if the actor
  // may move. Returns whether that succeeded.
  bool relocate(const std::string& actor);

  // Explains why the demand does not fit, with a clause for each of the first few hosts.
  [[nodiscard]] std::string why_not(const Demand& demand) const;

 private:
  struct Allocation {
    Demand demand;
    DeviceAssignment device;
    bool oversubscribed = false;
  };

  [[nodiscard]] std::optional<std::string> why_unfit(const std::string& name,
                                                     const Demand& demand) const;
  [[nodiscard]] std::optional<std::string> best_host(const Demand& demand) const;
  [[nodiscard]] std::optional<int> best_gpu(const Host& host, const Demand& demand) const;
  void settle(const std::string& actor, const Allocation& tenant);
  void reserve(const Allocation& tenant, int sign);

  std::string head_;
  std::map<std::string, Host> hosts_;
  std::map<std::string, Allocation> tenants_;
};

}  // namespace sluice
