#include "learner/parallel/gradient_sync.h"

#include <utility>

#include "model/tensors/tensors.h"

namespace sluice {

GradientSync::GradientSync(const Layout& layout, int ranks, Communicator* process_group,
                           at::Tensor gradient)
    : layout_(layout),
      ranks_(ranks),
      process_group_(process_group),
      gradient_(std::move(gradient)),
      buckets_(gradient_buckets(layout, ranks)) {}

void GradientSync::reduce_down_to(int unit) {
  if (process_group_ == nullptr) return;
  for (; reduced_ < buckets_.size() && buckets_[reduced_].unit >= unit; ++reduced_) {
    const Bucket& bucket = buckets_[reduced_];
    process_group_->reduce(memory_of<float>(part_of(gradient_, bucket.slice)), bucket.owner);
  }
}

void GradientSync::finish_reducing() {
  if (process_group_ == nullptr) return;
  reduce_down_to(0);
  reduced_ = 0;
  process_group_->wait();
}

void GradientSync::all_reduce_sum(std::vector<double>& values) {
  if (process_group_ == nullptr) return;
  totals_ = to_tensor(values, gradient_.device());
  process_group_->all_reduce(memory_of<double>(totals_));
  process_group_->wait();
  values = to_vector<double>(totals_);
}

void GradientSync::all_gather_weights(const at::Tensor& weights) {
  if (process_group_ == nullptr) return;
  for (int rank = 0; rank < ranks_; ++rank) {
    const Slice shard = shard_of(layout_, rank, ranks_);
    if (shard.size() > 0) process_group_->broadcast(memory_of<char>(part_of(weights, shard)), rank);
  }
  process_group_->wait();
}

}  // namespace sluice
