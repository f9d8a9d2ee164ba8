#pragma once

#include <ATen/core/Tensor.h>

#include <cmath>
#include <cstring>

#include "model/ops/cpu/lone_token.h"
#include "model/ops/cpu/operand.h"
#include "model/ops/cpu/tiles.h"
#include "model/ops/cpu/vectors.h"
#include "runtime/base/errors.h"

// One thread's share of cpu::Attention. A tile is a few consecutive tokens of one sequence, a place
// is a position in a tile's context, and a row is one query head of one token.
namespace sluice::cpu {

// A view of a tensor [tokens, heads, head_dim] in which each head is contiguous, with any other
// strides.
template <class Value>
class Heads {
 public:
  explicit Heads(const at::Tensor& tensor)
      : start_(static_cast<Value*>(tensor.data_ptr())),
        token_stride_(tensor.stride(0)),
        head_stride_(tensor.stride(1)) {
    INVARIANT(tensor.scalar_type() == c10::CppTypeToScalarType<Value>::value);
    INVARIANT(tensor.stride(2) == 1);
  }
  Value* operator()(std::int64_t token, std::int64_t head) const {
    return start_ + (token * token_stride_) + (head * head_stride_);
  }
  [[nodiscard]] CachedHead<Value> of(std::int64_t head, std::int64_t size,
                                     std::span<const std::int64_t> slots) const {
    return {(*this)(0, head), token_stride_, size, slots};
  }

 private:
  Value* start_;
  std::int64_t token_stride_;
  std::int64_t head_stride_;
};

// One thread's scratch buffers. They are kept from call to call, to avoid allocations.
template <class Value>
struct Workspace {
  Operand<Value> keys, values;            // [places, width]
  ScratchBuffer key_sums, value_sums;     // [places, width]: the gradients of the keys and values.
  Operand<Value> queries, grads;          // [rows, width]
  ScratchBuffer result;                   // [rows, width]
  ScratchBuffer scores, weight_grads;     // [rows, stride]
  Operand<Value> weights, score_grads;    // [rows, stride]
  ScratchBuffer totals;                   // [rows]
  std::vector<std::int64_t> done_places;  // The slots whose gradients are complete.
  std::vector<float> done_sums;  // For each such slot, the key's gradient and then the value's.
};

// Computes attention for a run of tiles, for one KV head and the query heads that share it. As in
// FlashAttention, the matmuls' operands have the model's dtype, and everything else is float32.
template <class Value>
class HeadRun {
 public:
  HeadRun(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
          std::int64_t head, std::int64_t longest_context)
      : queries_(queries),
        keys_(keys),
        values_(values),
        head_(head),
        size_(queries.size(2)),
        heads_per_kv_(queries.size(1) / keys.size(1)),
        // A power of 2 would thrash the cache.
        stride_(in_whole_vectors(longest_context) | kWidestVector),
        scale_(1 / std::sqrt(static_cast<float>(size_))) {
    const std::int64_t rows = kTileTokens * heads_per_kv_;
    for (auto* each : {&w_.keys, &w_.values}) each->fit(stride_, width_);
    for (auto* each : {&w_.key_sums, &w_.value_sums}) each->fit(stride_ * width_);
    for (auto* each : {&w_.queries, &w_.grads}) each->fit(rows, width_);
    for (auto* each : {&w_.scores, &w_.weight_grads}) each->fit(rows * stride_);
    for (auto* each : {&w_.weights, &w_.score_grads}) each->fit(rows, stride_);
    w_.result.fit(rows * width_);
    w_.totals.fit(rows);
  }

  void forward(std::span<const Tile> tiles, const Heads<Value>& output) {
    vectorized([&]<int kLanes>(Lanes<kLanes>) {
      while (!tiles.empty()) {
        const TileGroup tile_group = first_group(tiles);
        const std::int64_t first = tile_group.tiles.front().first;
        const Part common{0, tile_group.tokens * heads_per_kv_, 0, tile_group.common};
        take_heads(queries_, first, common.rows, w_.queries);
        if (tile_group.tokens == std::ssize(tile_group.tiles) && size_ == width_ &&
            !is_batch_invariant()) {
          decode<kLanes>(tile_group.tiles, common);
        } else {
          attend(tile_group.tiles, common);
        }
        for (std::int64_t row = 0; row < common.rows; ++row)
          convert(&w_.result[row * width_], size_, head_of(output, first, row), 1 / w_.totals[row]);
        tiles = tiles.subspan(tile_group.tiles.size());
      }
    });
  }
  // Keeps the gradients of keys and values in the workspace, for `add_sums_to` to collect.
  void backward(std::span<const Tile> tiles, const Heads<Value>& gradient,
                const Heads<Value>& query_gradient) {
    vectorized([&](auto /*lanes*/) { differentiate(tiles, gradient, query_gradient); });
  }

  void add_sums_to(const Heads<float>& key_gradient, const Heads<float>& value_gradient) const {
    const float* sums = w_.done_sums.data();
    for (const std::int64_t place : w_.done_places) {
      for (float* to : {key_gradient(place, head_), value_gradient(place, head_)}) {
#pragma omp simd
        for (std::int64_t i = 0; i < size_; ++i) to[i] += sums[i];
        sums += size_;
      }
    }
  }

 private:
  static Workspace<Value>& workspace() {
    thread_local Workspace<Value> own;
    return own;
  }

  // A rectangular part of the score matrix.
  struct Part {
    std::int64_t first_row;
    std::int64_t rows;
    std::int64_t first_place;
    std::int64_t places;
  };

  // The places that one row attends to, of the `padded` ones that it has scores for.
  struct Seen {
    std::int64_t begin;
    std::int64_t end;
    std::int64_t padded;
  };

  // These two leave the unnormalized results of a TileGroup in the workspace. The second is for
  // tiles of one token, and copies only the places that they have in common.
  void attend(std::span<const Tile> tiles, Part common) {
    const std::int64_t first = tiles.front().first;
    Strided<float> values{};
    for (const Tile& tile : tiles) {
      const std::int64_t shared = shared_with_last(tile);
      take_context(tile.context, shared);
      const Strided<float> keys = w_.keys.across(places(), shared);
      values = w_.values.down(places(), width_, shared);
      if (tile.first == first) score(common, w_.queries, keys, w_.scores);
      const Part own{(tile.first - first) * heads_per_kv_, tile.count * heads_per_kv_,
                     common.places, places() - common.places};
      score(own, w_.queries, keys, w_.scores);
      for (std::int64_t row = 0; row < own.rows; ++row)
        weigh(own.first_row + row, seen_by(tile, row));
      mix(own, w_.weights, values, /*adds=*/false);
    }
    if (common.places > 0) mix(common, w_.weights, values, /*adds=*/true);
  }

  template <int kLanes>
  void decode(std::span<const Tile> tiles, Part common) {
    const std::int64_t shared = std::min(shared_with_last(tiles.front()), common.places);
    take_context(tiles.front().context.first(common.places), shared);
    if (common.places > 0) score(common, w_.queries, w_.keys.across(places(), shared), w_.scores);
    for (std::int64_t first_row = 0; const Tile& tile : tiles) {
      const std::span own = tile.context.subspan(common.places);
      score_in_place<kLanes, Value>(heads_per_kv_, {w_.queries[first_row], width_},
                                    keys_.of(head_, size_, own),
                                    &w_.scores[(first_row * stride_) + common.places], stride_);
      for (std::int64_t row = 0; row < heads_per_kv_; ++row)
        weigh(first_row + row, seen_by(tile, row));
      mix_in_place<kLanes, Value>(heads_per_kv_, {w_.weights[first_row] + common.places, stride_},
                                  values_.of(head_, size_, own), &w_.result[first_row * width_]);
      first_row += heads_per_kv_;
    }
    if (common.places > 0)
      mix(common, w_.weights, w_.values.down(places(), width_, shared), /*adds=*/true);
  }

  void differentiate(std::span<const Tile> tiles, const Heads<Value>& gradient,
                     const Heads<Value>& query_gradient) {
    w_.done_places.clear();
    w_.done_sums.clear();
    for (const Tile& tile : tiles) {
      const std::int64_t shared = shared_with_last(tile);
      set_aside_sums_from(shared);
      take_context(tile.context, shared);
      for (const ScratchBuffer* sums : {&w_.key_sums, &w_.value_sums}) {
        std::fill(&(*sums)[shared * width_], &(*sums)[places() * width_], 0);
      }
      const Part all{0, tile.count * heads_per_kv_, 0, places()};
      take_heads(queries_, tile.first, all.rows, w_.queries);
      take_heads(gradient, tile.first, all.rows, w_.grads);
      score(all, w_.queries, w_.keys.across(places(), shared), w_.scores);
      score(all, w_.grads, w_.values.across(places(), shared), w_.weight_grads);
      for (std::int64_t row = 0; row < all.rows; ++row)
        softmax_backward_row(row, seen_by(tile, row));
      spread(all.rows, w_.weights, w_.grads, w_.value_sums);
      spread(all.rows, w_.score_grads, w_.queries, w_.key_sums);
      mix(all, w_.score_grads, w_.keys.down(places(), width_, shared), /*adds=*/false);
      for (std::int64_t row = 0; row < all.rows; ++row) {
        convert(&w_.result[row * width_], size_, head_of(query_gradient, tile.first, row));
      }
    }
    set_aside_sums_from(0);
  }

  [[nodiscard]] std::int64_t places() const { return std::ssize(last_); }
  [[nodiscard]] std::int64_t padded() const { return in_whole_vectors(places()); }
  [[nodiscard]] std::int64_t shared_with_last(const Tile& tile) const {
    return std::min(places(), tile.shared);
  }
  [[nodiscard]] Seen seen_by(const Tile& tile, std::int64_t row) const {
    const std::int64_t all = std::ssize(tile.context);
    const std::int64_t end = all - tile.count + (row / heads_per_kv_) + 1;
    return {std::max<std::int64_t>(0, end - tile.window), end, in_whole_vectors(all)};
  }
  // Rows are counted from token `first`.
  [[nodiscard]] Value* head_of(const Heads<Value>& tensor, std::int64_t first,
                               std::int64_t row) const {
    return tensor(first + (row / heads_per_kv_), (head_ * heads_per_kv_) + (row % heads_per_kv_));
  }

  void gather(const Value* from, Value* to) const {
    constexpr std::int64_t kRun = kWidestVector;  // A copy of fixed size is inlined.
    const std::int64_t whole = size_ / kRun * kRun;
    for (std::int64_t i = 0; i < whole; i += kRun)
      std::memcpy(to + i, from + i, kRun * sizeof(Value));
    if (whole < size_)
      std::fill(std::copy(from + whole, from + size_, to + whole), to + width_, Value(0));
  }
  // Copies the context's keys and values into the workspace, which already has the first `shared`
  // places.
  void take_context(std::span<const std::int64_t> context, std::int64_t shared) {
    constexpr std::int64_t kAhead = 8;
    last_ = context;
    for (std::int64_t i = shared; i < places(); ++i) {
      const std::int64_t soon = last_[std::min(i + kAhead, places() - 1)];
      for (std::int64_t column = 0; column < size_; column += 64 / sizeof(Value)) {
        __builtin_prefetch(keys_(soon, head_) + column);
        __builtin_prefetch(values_(soon, head_) + column);
      }
      gather(keys_(last_[i], head_), w_.keys[i]);
      gather(values_(last_[i], head_), w_.values[i]);
    }
  }
  void take_heads(const Heads<Value>& tensor, std::int64_t first, std::int64_t rows,
                  const Operand<Value>& copy) const {
    for (std::int64_t row = 0; row < rows; ++row) gather(head_of(tensor, first, row), copy[row]);
  }

  // `scores` [rows, places] = `heads` times `context`.
  void score(Part part, const Operand<Value>& heads, Strided<float> context,
             const ScratchBuffer& scores) const {
    multiply<Value>({part.rows, words_in<Value>(size_), in_whole_vectors(part.places),
                     heads.along().from(part.first_row, 0), context.values + part.first_place,
                     context.row_stride, &scores[(part.first_row * stride_) + part.first_place],
                     stride_});
  }
  // result [rows, width] = `weights` times `context`.
  void mix(Part part, const Operand<Value>& weights, Strided<float> context, bool adds) const {
    const std::int64_t first_word = words_in<Value>(part.first_place);
    multiply<Value>({part.rows, words_in<Value>(part.places), width_,
                     weights.along().from(part.first_row, first_word),
                     context.from(first_word, 0).values, width_,
                     &w_.result[part.first_row * width_], width_, adds});
  }
  // sums [places, width] += the transpose of `weights`, times `heads`.
  void spread(std::int64_t rows, Operand<Value>& weights, Operand<Value>& heads,
              const ScratchBuffer& sums) const {
    multiply<Value>({places(), words_in<Value>(rows), width_,
                     weights.down(rows, padded()).transposed(), heads.down(rows, width_).values,
                     width_, sums.data(), width_, /*adds=*/true});
  }

  // Masks the places that are not `seen`. Returns a function that gives a place's unnormalized
  // softmax weight.
  [[nodiscard]] auto terms_of(std::int64_t row, Seen seen) const {
    float* scores = &w_.scores[row * stride_];
    std::fill(scores, scores + seen.begin, -INFINITY);
    std::fill(scores + seen.end, scores + seen.padded, -INFINITY);
    const float largest = largest_of(seen.padded, [=](int i) { return scores[i]; });
    return [=, scale = scale_](int i) { return exponential((scores[i] - largest) * scale); };
  }

  // Computes the row's softmax weights and their total, but leaves the division to the caller.
  void weigh(std::int64_t row, Seen seen) const {
    const auto term = terms_of(row, seen);
    Value* weights = w_.weights[row];
    // Each place has its lane, so the total does not depend on how much padding follows.
    std::array<float, kWidestVector> totals{};
    for (int first = 0; first < seen.padded; first += kWidestVector) {
#pragma omp simd
      for (int lane = 0; lane < kWidestVector; ++lane) {
        const float weight = term(first + lane);
        assign(weights[first + lane], weight);
        totals[lane] += weight;
      }
    }
    Register<kWidestVector> lanes;
    std::memcpy(&lanes.values, totals.data(), sizeof totals);
    w_.totals[row] = sum_of_lanes(lanes);
  }

  void softmax_backward_row(std::int64_t row, Seen seen) const {
    const auto term = terms_of(row, seen);
    float* terms = &w_.scores[row * stride_];
    const float* grads = &w_.weight_grads[row * stride_];
    const std::int64_t count = seen.padded;
    float total = 0;
    float mean = 0;
#pragma omp simd reduction(+ : total, mean)
    for (int i = 0; i < count; ++i) {
      total += terms[i] = term(i);
      mean += terms[i] * grads[i];
    }
    convert(terms, count, w_.weights[row], 1 / total);
    Value* score_grads = w_.score_grads[row];
    const float factor = scale_ / total;
    mean /= total;
#pragma omp simd
    for (int i = 0; i < count; ++i) assign(score_grads[i], terms[i] * (grads[i] - mean) * factor);
  }

  void set_aside_sums_from(std::int64_t start) {
    for (std::int64_t i = start; i < places(); ++i) {
      w_.done_places.push_back(last_[i]);
      for (const float* sums : {&w_.key_sums[i * width_], &w_.value_sums[i * width_]}) {
        w_.done_sums.insert(w_.done_sums.end(), sums, sums + size_);
      }
    }
  }

  Heads<Value> queries_;
  Heads<Value> keys_;
  Heads<Value> values_;
  std::int64_t head_;
  std::int64_t size_;
  std::int64_t width_ = in_whole_vectors(size_);
  std::int64_t heads_per_kv_;
  std::int64_t stride_;
  float scale_;
  Workspace<Value>& w_ = workspace();
  std::span<const std::int64_t> last_;  // What the workspace holds of the last context.
};

}  // namespace sluice::cpu
