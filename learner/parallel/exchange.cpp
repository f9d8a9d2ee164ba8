#include "learner/parallel/exchange.h"

#include <utility>

#include "model/tensors/tensors.h"

namespace sluice {

Exchange::Exchange(const Layout& layout, int ranks, Communicator* team, at::Tensor gradient)
    : layout_(layout),
      ranks_(ranks),
      team_(team),
      gradient_(std::move(gradient)),
      buckets_(gradient_buckets(layout, ranks)) {}

void Exchange::reduce_down_to(int stage) {
  if (team_ == nullptr) return;
  for (; reduced_ < buckets_.size() && buckets_[reduced_].stage >= stage; ++reduced_) {
    const Bucket& bucket = buckets_[reduced_];
    team_->reduce(memory_of<float>(part_of(gradient_, bucket.slice)), bucket.owner);
  }
}

void Exchange::finish_reducing() {
  if (team_ == nullptr) return;
  reduce_down_to(0);
  reduced_ = 0;
  team_->wait();
}

void Exchange::add_up(std::vector<double>& values) {
  if (team_ == nullptr) return;
  totals_ = to_tensor(values, gradient_.device());
  team_->all_reduce(memory_of<double>(totals_));
  team_->wait();
  values = to_vector<double>(totals_);
}

void Exchange::share_weights(const at::Tensor& weights) {
  if (team_ == nullptr) return;
  for (int rank = 0; rank < ranks_; ++rank) {
    const Slice shard = shard_of(layout_, rank, ranks_);
    if (shard.size() > 0) team_->broadcast(memory_of<char>(part_of(weights, shard)), rank);
  }
  team_->wait();
}

}  // namespace sluice
