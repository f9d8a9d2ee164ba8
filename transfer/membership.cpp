#include "transfer/membership.h"

#include <spdlog/spdlog.h>

#include "gpu/gpu.h"
#include "gpu/last_resort.h"
#include "runtime/network/zmq_communicator.h"

namespace sluice {

Membership::Membership(bool on_gpu, Duration deadline, Access access)
    : on_gpu_(on_gpu), deadline_(deadline), access_(std::move(access)) {}

Membership::~Membership() = default;

std::string Membership::found_team() {
  if (on_gpu_) return gpu::backend().new_nccl_team();
  lobby_ = std::make_unique<Lobby>(access_);
  return lobby_->team();
}

void Membership::take_part(const Seat& seat, const std::stop_token& stop,
                           const std::function<void(Communicator&)>& work) {
  const gpu::LastResort last_resort(on_gpu_ ? stop : std::stop_token());
  try {
    if (!communicator_ || team_ != seat.team) {
      communicator_.reset();
      spdlog::info("joining a team of {} as rank {}", seat.size, seat.rank);
      const Patience patience{stop, deadline_, &waiting_};
      communicator_ = on_gpu_ ? gpu::backend().join_nccl_team(seat, patience)
                              : join_zmq_team(seat, patience, access_);
      team_ = seat.team;
    }
    work(*communicator_);
    communicator_->wait();
  } catch (...) {
    communicator_.reset();
    throw;
  }
}

}  // namespace sluice
