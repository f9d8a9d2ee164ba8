#pragma once

#include "gpu/decode_task.h"

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array's members are not device functions.
namespace sluice::gpu {

// One warp's computation of a decode task in float32, which tensor cores would round. Two threads
// take each query through the chunk, with an online softmax, and each sums half of the columns.
class Float32Decode {
 public:
  __device__ Float32Decode(const TaskView& view, int lane)
      : view_(view), index_(lane / 2), first_column_(view.first_column + (lane % 2 * kColumns)) {}

  __device__ void run() {
    const DecodeProblem& problem = view_.problem;
    if (index_ >= view_.task.queries || first_column_ >= problem.head_dim) return;
    const TaskView::Query query = view_.query(index_);
    const int places = view_.places();
    for (int index = 0; index < places; ++index) {
      const TaskView::Place place = view_.place(index);
      if (!place.is_empty) add(score(query.offset, place.offset), place.offset);
    }
    if (first_column_ == 0) problem.logsumexps[query.partial] = largest_ + logf(total_);
    float* result = problem.partials + (query.partial * problem.head_dim) + first_column_;
    UNROLL
    for (int i = 0; i < kColumns; ++i) {
      if (first_column_ + i < problem.head_dim) result[i] = sums_[i] / total_;
    }
  }

 private:
  static constexpr int kColumns = kWarpColumns / 2;

  __device__ static Packet<float> load(const void* all, std::int64_t offset) {
    return Packet<float>::load(static_cast<const float*>(all) + offset);
  }

  [[nodiscard]] __device__ float score(std::int64_t query, std::int64_t key) const {
    float sum = 0;
    for (int column = 0; column < view_.problem.head_dim; column += 4) {
      const Packet<float> q = load(view_.problem.queries, query + column);
      const Packet<float> k = load(view_.problem.keys, key + column);
      sum +=
          ((q.at[0] * k.at[0]) + (q.at[1] * k.at[1])) + ((q.at[2] * k.at[2]) + (q.at[3] * k.at[3]));
    }
    return sum * scale_;
  }

  __device__ void add(float score, std::int64_t value) {
    const float largest = fmaxf(largest_, score);
    const float rescale = expf(largest_ - largest);
    const float weight = expf(score - largest);
    largest_ = largest;
    total_ = (total_ * rescale) + weight;
    UNROLL
    for (int first = 0; first < kColumns; first += 4) {
      if (first_column_ + first >= view_.problem.head_dim) continue;
      const Packet<float> v = load(view_.problem.values, value + first_column_ + first);
      UNROLL
      for (int i = 0; i < 4; ++i)
        sums_[first + i] = (sums_[first + i] * rescale) + (weight * v.at[i]);
    }
  }

  const TaskView& view_;
  int index_;  // The thread's query.
  int first_column_;
  float scale_ = view_.scale();
  float largest_ = kLeastScore;
  float total_ = 0;
  float sums_[kColumns] = {};
};

}  // namespace sluice::gpu
// NOLINTEND(modernize-avoid-c-arrays)
