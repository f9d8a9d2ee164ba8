#include "cli/engine/nccl_settings.h"

#include <spdlog/spdlog.h>

#include <cstdlib>

#include "runtime/network/interfaces.h"

namespace sluice {

void configure_nccl(const ActorHost& host) {
  const auto unless_set = [](const char* name, const char* value) { ::setenv(name, value, 0); };
  const std::string& ip = host.inputs.host.access.ip;
  // NCCL's sockets are not authenticated, so they are confined to the interface that the trial
  // uses.
  unless_set("NCCL_SOCKET_IFNAME", ("=" + interface_of(ip)).c_str());
  spdlog::info("NCCL_SOCKET_IFNAME is {}", std::getenv("NCCL_SOCKET_IFNAME"));
  if (ip.empty()) unless_set("NCCL_IB_DISABLE", "1");
  unless_set("NCCL_RAS_ENABLE", "0");
  if (!host.inputs.placement.nccl_shares_a_gpu) return;
  unless_set("NCCL_HOSTID", host.name.c_str());
  unless_set("NCCL_NET", "Socket");
  unless_set("NCCL_P2P_DISABLE", "1");
  unless_set("NCCL_SHM_DISABLE", "1");
}

}  // namespace sluice
