// Works out what this machine offers to a trial, and the address and key by which other hosts reach
// it.

#include "cli/launcher/host_facts.h"

#include "runtime/base/errors.h"
#include "runtime/network/discovery.h"
#include "runtime/network/interfaces.h"
#include "runtime/network/key.h"
#include "runtime/os/machine.h"

namespace sluice {
namespace {

void with_key_in_errors(const char* key, auto check) {
  try {
    check();
  } catch (const std::runtime_error& error) {
    throw UserError("{}: {}", key, error.what());
  }
}

}  // namespace

Capacity capacity_here(const ResourceOptions& declared, const gpu::Survey& gpus) {
  Capacity capacity{declared.amounts(), free_bytes_of(gpus)};
  if (!declared.cpus) capacity.amounts.set(kCpus, cpu_count());
  if (!declared.gpus) capacity.amounts.set(kGpus, static_cast<double>(gpus.cards.size()));
  if (!declared.memory) capacity.amounts.set(kMemory, static_cast<double>(memory_bytes()));
  return capacity;
}

HostFacts facts_of_head(const ClusterOptions& cluster, const gpu::Survey& gpus) {
  const bool has_scheduler = cluster.launcher != Launcher::kLocal;
  ResourceOptions declared = cluster.head;
  if (has_scheduler) {  // The head may be a login node, so by default it offers no CPUs or GPUs.
    declared.cpus = declared.cpus.value_or(0);
    declared.gpus = declared.gpus.value_or(0);
  }
  HostFacts head{host_name(), capacity_here(declared, gpus)};
  with_key_in_errors("cluster.discovery", [&] {
    if (!cluster.discovery.empty()) static_cast<void>(listing_in(cluster.discovery, "")->look_up());
  });
  if (cluster.listen.empty() && !has_scheduler) return head;
  with_key_in_errors("cluster.listen", [&] {
    head.access = {own_ip(cluster.listen.empty() ? "auto" : split_address(cluster.listen).host),
                   cluster.key_file};
    check_port_is_free(head.access.ip, listen_port(cluster));
  });
  with_key_in_errors("cluster.key_file", [&] {
    if (fs::exists(cluster.key_file)) read_key(cluster.key_file);
  });
  return head;
}

void bind_to_trial_folder(const TrialFolder& folder, HostFacts& head) {
  head.trial_folder = folder.root();
  if (head.access.ip.empty()) return;
  std::string& key_file = head.access.key_file;
  if (key_file.empty()) key_file = folder.key();
  with_key_in_errors("cluster.key_file", [&] {
    create_key_unless_there(key_file);
    read_key(key_file);
  });
  fs::create_symlink(key_file == folder.key() ? "../key" : key_file, folder.live_key());
}

int listen_port(const ClusterOptions& cluster) {
  return cluster.listen.empty() ? 0 : split_address(cluster.listen).port;
}

}  // namespace sluice
