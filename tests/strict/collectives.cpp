#include "tests/strict/collectives.h"

#include <algorithm>
#include <cstdlib>
#include <list>
#include <mutex>
#include <vector>

#include "runtime/network/zmq_communicator.h"
#include "tests/strict/card.h"

namespace sluice::strict {
namespace {

template <class T>
std::span<T> reach_all(std::span<T> values) {
  return {reach(values.data()), values.size()};
}

class StrictCommunicator final : public Communicator {
 public:
  StrictCommunicator(const Seat& seat, const Patience& patience)
      : cards_(seat.size), team_(join_zmq_team(seat, patience, {})) {
    const char* host = std::getenv("NCCL_HOSTID");
    const std::size_t host_hash = std::hash<std::string>()(host != nullptr ? host : "") >> 16U;
    cards_[seat.rank] = static_cast<double>(host_hash + current_card());
    team_->all_reduce(cards_);
    team_->wait();
    std::ranges::sort(cards_);
    if (std::ranges::adjacent_find(cards_) != cards_.end())
      throw TeamBroken("NCCL: invalid usage. Two ranks are on the same GPU");
  }

  void broadcast(std::span<char> bytes, int root) override {
    team_->broadcast(reach_all(bytes), root);
  }
  void reduce(std::span<float> values, int root) override {
    team_->reduce(reach_all(values), root);
  }
  void all_reduce(std::span<double> values) override { team_->all_reduce(reach_all(values)); }
  void wait() override {
    count(&Counts::waits);
    team_->wait();
  }

 private:
  std::vector<double> cards_;  // It must outlast an exchange that is called off.
  std::unique_ptr<Communicator> team_;
};

}  // namespace

// NCCL too keeps listening for each id that it has made.
std::string new_team() {
  static std::mutex mutex;
  static auto* const lobbies = new std::list<Lobby>;
  const std::scoped_lock lock(mutex);
  return lobbies->emplace_back(Access()).team();
}

std::unique_ptr<Communicator> join_team(const Seat& seat, const Patience& patience) {
  return std::make_unique<StrictCommunicator>(seat, patience);
}

}  // namespace sluice::strict
