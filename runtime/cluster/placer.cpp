// Assigns actors to hosts and GPUs. A host's tenants are the actors assigned to it, and the head is
// the launcher's host. An oversubscribed actor runs on the head without CPUs of its own.

#include "runtime/cluster/placer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <span>
#include <tuple>

namespace sluice {
namespace {

Demand without_cpus(Demand demand) {
  demand.amounts.set(kCpus, 0);
  return demand;
}

// Returns the largest fraction in use among the host's CPUs, GPUs and memory.
double load_of(const Placer::Host& host) {
  const Resources& total = host.capacity.amounts;
  const auto share = [&](const char* name, double more = 0) {
    return total[name] > 0 ? (host.used[name] + more) / total[name] : 0;
  };
  return std::max({share(kCpus, host.oversubscribed_cpus), share(kGpus), share(kMemory)});
}

}  // namespace

void Placer::add_host(const std::string& name, const Capacity& capacity, bool reached) {
  if (head_.empty()) head_ = name;
  hosts_[name] = {.capacity = capacity, .reached = reached};
}

void Placer::close_host(const std::string& name) {
  Host& host = hosts_.at(name);
  host.closed = true;
  while (!host.tenants.empty()) release(std::string(*host.tenants.begin()));
}

void Placer::remove_host(const std::string& name) {
  close_host(name);
  hosts_.erase(name);
}

void Placer::bar(const std::string& host, const std::string& kind, const std::string& why) {
  hosts_.at(host).barred[kind] = why;
}

bool Placer::place(const std::string& actor, const Demand& demand) {
  const std::optional<std::string> best = best_host(demand);
  const bool oversubscribed = !best && demand.may_oversubscribe && !head_.empty() &&
                              hosts_.at(head_).capacity.amounts[kCpus] >= demand.amounts[kCpus] &&
                              !why_unfit(head_, without_cpus(demand));
  if (!best && !oversubscribed) return false;
  const std::string host = best.value_or(head_);
  settle(actor, {demand, {host, best_gpu(hosts_.at(host), demand)}, oversubscribed});
  return true;
}

// For each host, moves cheap tenants off it until the actor fits. The work is done on a copy, which
// is kept only if the displaced tenants all find a place again.
bool Placer::place_by_displacing(const std::string& actor, const Demand& demand) {
  for (const auto& [name, host] : hosts_) {
    if (host.capacity.amounts.lacks(demand.amounts)) continue;
    Placer tentative = *this;
    std::vector<std::string> displaced;
    for (const std::string& other : host.tenants | std::views::reverse) {
      const Demand& theirs = tenants_.at(other).demand;
      if (theirs.stays || theirs.needs_gpu() || theirs.kind == demand.kind) continue;
      if (tentative.why_unfit(name, demand)) tentative.release(displaced.emplace_back(other));
    }
    const auto place_again = [&](const auto& other) {
      return tentative.place(other, tenants_.at(other).demand);
    };
    if (!tentative.place(actor, demand) || !std::ranges::all_of(displaced, place_again)) continue;
    *this = std::move(tentative);
    return true;
  }
  return false;
}

void Placer::release(const std::string& actor) {
  const auto tenant = tenants_.extract(actor);
  if (!tenant) return;
  reserve(tenant.mapped(), -1);
  hosts_.at(tenant.mapped().device.host).tenants.erase(actor);
}

std::optional<DeviceAssignment> Placer::device_of(const std::string& actor) const {
  const auto found = tenants_.find(actor);
  return found == tenants_.end() ? std::nullopt : std::optional(found->second.device);
}

bool Placer::is_oversubscribed(const std::string& actor) const {
  const auto found = tenants_.find(actor);
  return found != tenants_.end() && found->second.oversubscribed;
}

bool Placer::relocate(const std::string& actor) {
  Allocation tenant = tenants_.at(actor);
  release(actor);
  if (!why_unfit(head_, tenant.demand)) {
    tenant.oversubscribed = false;
  } else if (!tenant.demand.stays && best_host(tenant.demand)) {
    return place(actor, tenant.demand);
  }
  settle(actor, tenant);
  return !tenant.oversubscribed;
}

std::string Placer::why_not(const Demand& demand) const {
  constexpr std::size_t kHostsNamed = 4;
  std::vector<std::string> clauses;
  for (const auto& [name, host] : hosts_) {
    if (const auto cause = why_unfit(name, demand)) clauses.push_back(name + " " + *cause);
  }
  if (clauses.size() > kHostsNamed) {
    clauses[kHostsNamed] = fmt::format("and so on for {} more", clauses.size() - kHostsNamed);
    clauses.resize(kHostsNamed + 1);
  }
  return fmt::to_string(fmt::join(clauses, "; "));
}

std::optional<std::string> Placer::why_unfit(const std::string& name, const Demand& demand) const {
  const Host& host = hosts_.at(name);
  if (host.closed) return "is leaving";
  if (!host.reached) return "has had no message from the launcher";
  if (demand.head_only && name != head_) return "is not the launcher's machine";
  if (const auto bar = host.barred.find(demand.kind); bar != host.barred.end()) {
    return "could not run one: " + bar->second;
  }
  const Resources& total = host.capacity.amounts;
  Resources free = total;
  free -= host.used;
  if (const auto lacking = free.lacks(demand.amounts)) {
    if (total[*lacking] == 0) return "offers no " + *lacking;
    return fmt::format("has {} of {} {} free", amount_text(*lacking, free[*lacking]),
                       amount_text(*lacking, total[*lacking]), *lacking);
  }
  if (demand.needs_gpu() && !best_gpu(host, demand)) return "has no GPU with room";
  if (demand.needs_files && !host.capacity.unseen.empty()) {
    return "does not see " + host.capacity.unseen;
  }
  return std::nullopt;
}

// Prefers the least loaded host, then a host on which an actor holds the model, and then the head.
std::optional<std::string> Placer::best_host(const Demand& demand) const {
  const auto has_model = [&](const std::string& actor) {
    return tenants_.at(actor).demand.holds_model;
  };
  std::optional<std::tuple<double, bool, bool, std::string>> best;
  for (const auto& [name, host] : hosts_) {
    if (why_unfit(name, demand)) continue;
    const std::tuple sort_key(load_of(host), std::ranges::none_of(host.tenants, has_model),
                              name != head_, name);
    if (!best || sort_key < *best) best = sort_key;
  }
  return best ? std::optional(std::get<std::string>(*best)) : std::nullopt;
}

// Among the GPUs with room, prefers the fewest tenants, and then the most whole GiB of free memory.
std::optional<int> Placer::best_gpu(const Host& host, const Demand& demand) const {
  struct Use {
    int tenants = 0;
    double shares = 0;
    bool barred = false;
  };
  if (!demand.needs_gpu()) return std::nullopt;
  const double share = demand.amounts[kGpus];
  std::vector<Use> uses(static_cast<std::size_t>(host.capacity.amounts[kGpus]));
  for (const std::string& actor : host.tenants) {
    const auto& [theirs, device, oversubscribed] = tenants_.at(actor);
    if (!device.gpu) continue;
    for (Use& use : std::span(uses).subspan(*device.gpu, theirs.gpu_count())) {
      ++use.tenants;
      use.shares += theirs.amounts[kGpus];
      // An actor that takes a whole GPU shares it with no other, even one that reserves no share.
      use.barred |= share >= 1 || theirs.amounts[kGpus] >= 1 ||
                    (demand.gpu == Demand::Gpu::kApartFromItsKind && theirs.kind == demand.kind);
    }
  }
  constexpr double kRounding = 1e-6;
  const auto is_full = [&](const Use& use) {
    return use.barred || use.shares + std::min(share, 1.0) > 1 + kRounding;
  };
  const std::vector<std::int64_t>& bytes = host.capacity.gpu_bytes;
  const int count = demand.gpu_count();
  std::optional<std::tuple<int, std::int64_t, int>> best;
  for (int gpu = 0; gpu + count <= std::ssize(uses); gpu += count) {
    if (std::ranges::any_of(std::span(uses).subspan(gpu, count), is_full)) continue;
    const std::int64_t free = gpu + count <= std::ssize(bytes)
                                  ? std::ranges::min(std::span(bytes).subspan(gpu, count))
                                  : 0;
    const std::tuple sort_key(uses[gpu].tenants, -(free >> 30), gpu);
    if (!best || sort_key < *best) best = sort_key;
  }
  return best ? std::optional(std::get<2>(*best)) : std::nullopt;
}

void Placer::settle(const std::string& actor, const Allocation& tenant) {
  reserve(tenant, +1);
  hosts_.at(tenant.device.host).tenants.insert(actor);
  tenants_[actor] = tenant;
}

void Placer::reserve(const Allocation& tenant, int sign) {
  Host& host = hosts_.at(tenant.device.host);
  const Resources amounts =
      (tenant.oversubscribed ? without_cpus(tenant.demand) : tenant.demand).amounts;
  sign > 0 ? host.used += amounts : host.used -= amounts;
  if (tenant.oversubscribed) host.oversubscribed_cpus += sign * tenant.demand.amounts[kCpus];
}

}  // namespace sluice
