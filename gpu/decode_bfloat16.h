#pragma once

#include <cstring>

#include "gpu/decode_task.h"
#include "gpu/tensor_cores.h"

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array's members are not device functions.
namespace sluice::gpu {

// One warp's computation of a decode task in bfloat16, on the tensor cores, for heads of up to
// kWidth values. It takes 16 places at a time, with an online softmax.
//
// Keys and values go from the cache straight into the tiles' fragments, in loads of 16 bytes that
// the threads make side by side. That permutes the columns: a dot product does not care, as long as
// the queries are permuted alike, and `store` puts the result's columns back in order.
template <int kWidth>
class Bfloat16Decode {
 public:
  __device__ Bfloat16Decode(const TaskView& view, int lane)
      : view_(view), g_(lane / 4), t_(lane % 4) {}

  __device__ void run() {
    UNROLL
    for (int half = 0; half < 2; ++half) {
      // A row of the tile that the task does not fill repeats its first query.
      const int index = g_ + (8 * half) < view_.task.queries ? g_ + (8 * half) : 0;
      queries_[half] = view_.query(index).offset;
    }
    const int places = view_.places();
    for (int first = 0; first < places; first += 16) attend(first);
    UNROLL
    for (int half = 0; half < 2; ++half) store(half);
  }

 private:
  using Eight = Packet<Pair>;
  static constexpr int kKeyParts = kWidth / 32;          // Four threads load 32 columns of a key,
  static constexpr int kValueParts = kWarpColumns / 64;  // and eight load 64 of a value.

  [[nodiscard]] __device__ Eight load(const void* all, std::int64_t offset, int column) const {
    if (column >= view_.problem.head_dim) return {};
    return Eight::load(static_cast<const std::uint16_t*>(all) + offset + column);
  }

  // A thread has the scores and the values of four places: 2 * t, 2 * t + 1, and those plus 8.
  __device__ void attend(int first) {
    Eight keys[2][kKeyParts];
    Eight values[kValueParts][4];
    bool is_empty[4];
    UNROLL
    for (int half = 0; half < 2; ++half) {
      const std::int64_t offset = view_.place(first + g_ + (8 * half)).offset;
      UNROLL
      for (int part = 0; part < kKeyParts; ++part)
        keys[half][part] = load(view_.problem.keys, offset, (32 * part) + (8 * t_));
    }
    UNROLL
    for (int i = 0; i < 4; ++i) {
      const TaskView::Place place = view_.place(first + (2 * t_) + (i % 2) + (8 * (i / 2)));
      is_empty[i] = place.is_empty;
      UNROLL
      for (int part = 0; part < kValueParts; ++part)
        values[part][i] = load(view_.problem.values, place.offset, first_of(part) + (8 * g_));
    }
    SumTile scores[2] = {};
    score(keys, scores);
    LeftTile weights;
    UNROLL
    for (int half = 0; half < 2; ++half) weigh(half, scores, is_empty, weights);
    UNROLL
    for (int part = 0; part < kValueParts; ++part) {
      if (first_of(part) < view_.problem.head_dim) add_values(weights, values[part], sums_[part]);
    }
  }

  [[nodiscard]] __device__ int first_of(int part) const { return view_.first_column + (64 * part); }

  __device__ void score(const Eight (&keys)[2][kKeyParts], SumTile (&scores)[2]) const {
    UNROLL
    for (int part = 0; part < kKeyParts; ++part) {
      if (32 * part >= view_.problem.head_dim) continue;
      const Eight upper = load(view_.problem.queries, queries_[0], (32 * part) + (8 * t_));
      const Eight lower = load(view_.problem.queries, queries_[1], (32 * part) + (8 * t_));
      UNROLL
      for (int i = 0; i < 4; i += 2) {
        const RightTile right[2] = {{{keys[0][part].at[i], keys[0][part].at[i + 1]}},
                                    {{keys[1][part].at[i], keys[1][part].at[i + 1]}}};
        add_products(scores, {{upper.at[i], lower.at[i], upper.at[i + 1], lower.at[i + 1]}}, right);
      }
    }
  }

  // The four threads with the same `g` share a query.
  template <class Combine>
  __device__ static float across_query(float value, Combine combine) {
    value = combine(value, __shfl_xor_sync(~0U, value, 1));
    return combine(value, __shfl_xor_sync(~0U, value, 2));
  }

  // Rounds a softmax weight to the nearest bfloat16. A NaN still shows in the total.
  __device__ static Pair rounded(float weight) {
    std::uint32_t bits = 0;
    memcpy(&bits, &weight, sizeof bits);
    return (bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U;
  }

  // Advances the softmax of the query g + 8 * half, and fills in that query's `weights`.
  __device__ void weigh(int half, const SumTile (&scores)[2], const bool (&is_empty)[4],
                        LeftTile& weights) {
    float own[4];
    float largest = largest_[half];
    UNROLL
    for (int i = 0; i < 4; ++i) {
      own[i] = is_empty[i] ? -INFINITY : scores[i / 2].at[half][i % 2] * scale_;
      largest = fmaxf(largest, own[i]);
    }
    largest = across_query(largest, Larger());
    const float rescale = expf(largest_[half] - largest);
    largest_[half] = largest;
    UNROLL
    for (float& weight : own) weight = expf(weight - largest);
    totals_[half] = (totals_[half] * rescale) + (own[0] + own[1]) + (own[2] + own[3]);
    weights.at[half] = rounded(own[0]) | (rounded(own[1]) << 16U);
    weights.at[2 + half] = rounded(own[2]) | (rounded(own[3]) << 16U);
    UNROLL
    for (int tile = 0; tile < 8 * kValueParts; ++tile) {
      UNROLL
      for (float& sum : sums_[tile / 8][tile % 8].at[half]) sum *= rescale;
    }
  }

  // Tile n takes the n-th of the eight columns that each thread has loaded.
  __device__ static void add_values(const LeftTile& weights, const Eight (&values)[4],
                                    SumTile (&sums)[8]) {
    RightTile right[8];
    UNROLL
    for (int i = 0; i < 8; ++i) {
      const int word = i / 2;
      const int place = 2 * (i % 2);
      const Pair first = values[place].at[word];
      const Pair second = values[place + 1].at[word];
      const int tile = 2 * word;
      right[tile].at[i % 2] = (first & 0xFFFFU) | (second << 16U);
      right[tile + 1].at[i % 2] = (first >> 16U) | (second & 0xFFFF0000U);
    }
    add_products(sums, weights, right);
  }

  __device__ void store(int half) const {
    const float total = across_query(totals_[half], Add());
    if (g_ + (8 * half) >= view_.task.queries) return;
    const DecodeProblem& problem = view_.problem;
    const std::int64_t partial = view_.query(g_ + (8 * half)).partial;
    if (t_ == 0 && view_.first_column == 0)
      problem.logsumexps[partial] = largest_[half] + logf(total);
    const float share = 1 / total;
    UNROLL
    for (int packet = 0; packet < 4 * kValueParts; ++packet) {
      const int first = 4 * (packet % 4);  // Of the 16 consecutive columns that the thread has.
      const int column = first_of(packet / 4) + (16 * t_) + first;
      Packet<float> result;
      UNROLL
      for (int i = 0; i < 4; ++i)
        result.at[i] = sums_[packet / 4][(first + i) % 8].at[half][first / 8] * share;
      if (column < problem.head_dim)
        result.store(problem.partials + (partial * problem.head_dim) + column);
    }
  }

  const TaskView& view_;
  int g_;  // These two are the thread's coordinates in a tile (see tensor_cores.h).
  int t_;
  float scale_ = view_.scale();
  // The remaining members are for the queries g and g + 8.
  std::int64_t queries_[2] = {};  // Offsets, since the values would take too many registers.
  float largest_[2] = {kLeastScore, kLeastScore};
  float totals_[2] = {};  // The sum of this thread's softmax weights alone.
  SumTile sums_[kValueParts][8] = {};
};

}  // namespace sluice::gpu
// NOLINTEND(modernize-avoid-c-arrays)
