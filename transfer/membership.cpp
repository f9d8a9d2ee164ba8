// Keeps this process's membership of a process group, over NCCL on GPUs and ZeroMQ on CPUs. The
// group is joined on first use, and left after any failure.

#include "transfer/membership.h"

#include <spdlog/spdlog.h>

#include "gpu/exit_deadline.h"
#include "gpu/gpu.h"
#include "runtime/network/zmq_communicator.h"

namespace sluice {

Membership::Membership(bool on_gpu, Duration deadline, Access access)
    : on_gpu_(on_gpu), deadline_(deadline), access_(std::move(access)) {}

Membership::~Membership() = default;

std::string Membership::create_process_group() {
  if (on_gpu_) return gpu::backend().new_nccl_group();
  rendezvous_ = std::make_unique<Rendezvous>(access_);
  return rendezvous_->process_group();
}

void Membership::run_collective(const GroupRank& group_rank, const std::stop_token& stop,
                                const std::function<void(Communicator&)>& work) {
  // If an NCCL operation does not end soon after a stop request, this guard ends the process.
  const gpu::ExitDeadline last_resort(on_gpu_ ? stop : std::stop_token());
  try {
    if (!communicator_ || process_group_ != group_rank.process_group) {
      communicator_.reset();
      spdlog::info("joining a process group of {} as rank {}", group_rank.size, group_rank.rank);
      const CollectiveTimeout timeout{stop, deadline_, &waiting_};
      communicator_ = on_gpu_ ? gpu::backend().join_nccl_group(group_rank, timeout)
                              : join_zmq_group(group_rank, timeout, access_);
      process_group_ = group_rank.process_group;
    }
    work(*communicator_);
    communicator_->wait();
  } catch (...) {
    communicator_.reset();
    throw;
  }
}

}  // namespace sluice
