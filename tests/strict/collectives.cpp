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

Work counted(Work work) {
  return [work = std::move(work)] {
    count(&Counts::waits);
    work();
  };
}

class StrictCommunicator final : public Communicator {
 public:
  StrictCommunicator(const GroupRank& group_rank, const CollectiveTimeout& timeout)
      : cards_(group_rank.size), process_group_(join_zmq_group(group_rank, timeout, {})) {
    const char* host = std::getenv("NCCL_HOSTID");
    const std::size_t host_hash = std::hash<std::string>()(host != nullptr ? host : "") >> 16U;
    cards_[group_rank.rank] = static_cast<double>(host_hash + current_card());
    process_group_->all_reduce(cards_);
    process_group_->wait();
    std::ranges::sort(cards_);
    if (std::ranges::adjacent_find(cards_) != cards_.end())
      throw CollectiveFailed("NCCL: invalid usage. Two ranks are on the same GPU");
  }

  void broadcast(std::span<char> bytes, int root) override {
    process_group_->broadcast(reach_all(bytes), root);
  }
  Work all_gather(std::span<const char> own, std::span<char> whole,
                  std::size_t part_size) override {
    return counted(process_group_->all_gather(reach_all(own), reach_all(whole), part_size));
  }
  Work reduce_scatter(std::span<float> whole, std::size_t part_size) override {
    return counted(process_group_->reduce_scatter(reach_all(whole), part_size));
  }
  void all_reduce_in_order(std::span<float> values) override {
    process_group_->all_reduce_in_order(reach_all(values));
  }
  void all_reduce(std::span<double> values) override {
    process_group_->all_reduce(reach_all(values));
  }
  void wait() override {
    count(&Counts::waits);
    process_group_->wait();
  }

 private:
  std::vector<double> cards_;  // It must outlast an exchange that is called off.
  std::unique_ptr<Communicator> process_group_;
};

}  // namespace

// NCCL too keeps listening for each id that it has made.
std::string new_process_group() {
  static std::mutex mutex;
  static auto* const lobbies = new std::list<Rendezvous>;
  const std::scoped_lock lock(mutex);
  return lobbies->emplace_back(Access()).process_group();
}

std::unique_ptr<Communicator> join_process_group(const GroupRank& group_rank,
                                                 const CollectiveTimeout& timeout) {
  return std::make_unique<StrictCommunicator>(group_rank, timeout);
}

}  // namespace sluice::strict
