#include "learner/parallel/gradient_sync.h"

#include <algorithm>

#include "model/tensors/tensors.h"

namespace sluice {

GradientSync::GradientSync(const Shard& shard, Communicator* process_group, at::Tensor gradient)
    : shard_(shard),
      process_group_(process_group),
      gradient_(std::move(gradient)),
      unreduced_units_(std::ssize(shard.parts())) {}

void GradientSync::reduce_down_to(int unit) {
  while (is_replicated() && unreduced_units_ > unit) {
    const Shard::Part& part = shard_.parts()[--unreduced_units_];
    if (part.unit.size() == 0) continue;
    process_group_->reduce_scatter(memory_of<float>(part_of(gradient_, part.unit)), part.stride);
  }
}

void GradientSync::finish_reducing() {
  if (!is_replicated()) return;
  reduce_down_to(0);
  unreduced_units_ = std::ssize(shard_.parts());
  process_group_->wait();
}

void GradientSync::all_gather_weights(const at::Tensor& weights) {
  if (!is_replicated()) return;
  for (const Shard::Part& part : shard_.parts()) {
    if (part.unit.size() == 0) continue;
    process_group_->all_gather(memory_of<char>(part_of(weights, part.own)),
                               memory_of<char>(part_of(weights, part.unit)),
                               part.stride * weights.itemsize());
  }
  process_group_->wait();
}

void GradientSync::all_reduce_sum(std::vector<double>& values) {
  if (process_group_ == nullptr || values.empty()) return;
  totals_ = to_tensor(values, gradient_.device());
  process_group_->all_reduce(memory_of<double>(totals_));
  process_group_->wait();
  values = to_vector<double>(totals_);
}

// Each rank fills a row of its own in a table of zeros, so the sum has the values of all ranks.
void GradientSync::all_reduce_max(std::vector<double>& values) {
  std::vector<double> table(shard_.sharding().ranks * values.size());
  std::ranges::copy(values, table.begin() + (shard_.sharding().rank * std::ssize(values)));
  all_reduce_sum(table);
  for (std::size_t i = 0; i < table.size(); ++i)
    values[i % values.size()] = std::max(values[i % values.size()], table[i]);
}

}  // namespace sluice
