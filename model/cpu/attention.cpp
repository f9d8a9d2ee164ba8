#include "model/cpu/attention.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <cmath>

#include "model/cpu/panels.h"
#include "model/cpu/rows.h"
#include "model/cpu/vectors.h"
#include "runtime/number.h"

namespace sluice::cpu {
namespace {

using Tile = Attention::Tile;
constexpr std::int64_t kTileTokens = 16;
constexpr std::int64_t kWorthThreads = 1 << 9;

// One thread's float32 copies. They are kept from call to call, so nothing is allocated.
struct Workspace {
  Room keys_across, values_across;        // [width, stride]
  Room keys, values;                      // [places, width]
  Room key_sums, value_sums;              // Likewise: their gradients.
  Room queries, slopes, result;           // [rows, width]
  Room weights, weight_slopes;            // [rows, stride]
  std::vector<std::int64_t> done_places;  // Whose gradients are complete,
  std::vector<float> done_sums;           // each a key's and then a value's.
};

// A run of tiles, for one KV head and the query heads that share it.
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
        sharers_(queries.size(1) / keys.size(1)),
        stride_(in_whole_vectors(longest_context) | kWidestVector),  // A power of 2 would thrash.
        scale_(1 / std::sqrt(static_cast<float>(size_))) {
    for (auto* each : {&w_.keys_across, &w_.keys, &w_.values}) each->fit(width_ * stride_);
    for (auto* each : {&w_.queries, &w_.result}) each->fit(kTileTokens * sharers_ * width_);
    w_.weights.fit(kTileTokens * sharers_ * stride_);
  }

  void forward(std::span<const Tile> tiles, const Rows<Value>& output) {
    vectorized([&](auto /*lanes*/) { attend(tiles, output); });
  }
  // Leaves the gradients of keys and values for add_sums_to.
  void backward(std::span<const Tile> tiles, const Rows<Value>& gradient,
                const Rows<Value>& query_gradient) {
    vectorized([&](auto /*lanes*/) { differentiate(tiles, gradient, query_gradient); });
  }

  void add_sums_to(const Rows<float>& key_gradient, const Rows<float>& value_gradient) const {
    const float* sums = w_.done_sums.data();
    for (const std::int64_t place : w_.done_places) {
      for (float* to :
           {key_gradient[place] + (head_ * size_), value_gradient[place] + (head_ * size_)}) {
#pragma omp simd
        for (std::int64_t i = 0; i < size_; ++i) to[i] += sums[i];
        sums += size_;
      }
    }
  }

 private:
  static Workspace& workspace() {
    thread_local Workspace own;
    return own;
  }

  void attend(std::span<const Tile> tiles, const Rows<Value>& output) {
    for (const Tile& tile : tiles) {
      const std::int64_t shared = shared_with_last(tile);
      take_context(tile, shared);
      turn_across(w_.keys, shared, w_.keys_across);
      weigh(tile);
      multiply({rows_of(tile),
                std::ssize(last_),
                width_,
                {w_.weights.data(), stride_},
                w_.values.data(),
                width_,
                w_.result.data(),
                width_});
      store_result(tile, output, 1);
    }
  }

  void differentiate(std::span<const Tile> tiles, const Rows<Value>& gradient,
                     const Rows<Value>& query_gradient) {
    for (auto* each : {&w_.values_across, &w_.key_sums, &w_.value_sums})
      each->fit(width_ * stride_);
    w_.slopes.fit(kTileTokens * sharers_ * width_);
    w_.weight_slopes.fit(kTileTokens * sharers_ * stride_);
    w_.done_places.clear();
    w_.done_sums.clear();
    for (const Tile& tile : tiles) {
      const std::int64_t shared = shared_with_last(tile);
      set_aside_sums_from(shared);
      take_context(tile, shared);
      turn_across(w_.keys, shared, w_.keys_across);
      turn_across(w_.values, shared, w_.values_across);
      for (const Room* sums : {&w_.key_sums, &w_.value_sums}) {
        std::fill(&(*sums)[shared * width_], &(*sums)[std::ssize(last_) * width_], 0);
      }
      weigh(tile);
      go_back_through(tile, gradient);
      store_result(tile, query_gradient, scale_);
    }
    set_aside_sums_from(0);
  }

  [[nodiscard]] std::int64_t rows_of(const Tile& tile) const { return tile.count * sharers_; }
  [[nodiscard]] std::int64_t shared_with_last(const Tile& tile) const {
    return std::ranges::mismatch(last_, tile.context).in1 - last_.begin();
  }
  [[nodiscard]] Value* head_of(const Rows<Value>& tensor, const Tile& tile,
                               std::int64_t row) const {
    return tensor[tile.first + (row / sharers_)] +
           (((head_ * sharers_) + (row % sharers_)) * size_);
  }

  void gather(const Value* from, float* to, float scale = 1) const {
    convert(from, size_, to, scale);
    std::fill(to + size_, to + width_, 0);
  }
  // The workspace has the first `shared` places already.
  void take_context(const Tile& tile, std::int64_t shared) {
    constexpr std::int64_t kAhead = 8;
    last_ = tile.context;
    for (std::int64_t i = shared; i < std::ssize(last_); ++i) {
      const std::int64_t soon = last_[std::min(i + kAhead, std::ssize(last_) - 1)];
      for (std::int64_t column = 0; column < size_; column += 64 / sizeof(Value)) {
        __builtin_prefetch(keys_[soon] + (head_ * size_) + column);
        __builtin_prefetch(values_[soon] + (head_ * size_) + column);
      }
      gather(keys_[last_[i]] + (head_ * size_), &w_.keys[i * width_]);
      gather(values_[last_[i]] + (head_ * size_), &w_.values[i * width_]);
    }
  }
  // The padding's products are not used, but what was left there may be denormal, and so slow.
  void turn_across(const Room& rows, std::int64_t shared, const Room& across) const {
    const std::int64_t start = shared / 4 * 4;
    const std::int64_t end = in_whole_vectors(std::ssize(last_));
    std::fill(&rows[std::ssize(last_) * width_], &rows[end * width_], 0);
    transpose(&rows[start * width_], width_, end - start, size_, &across[start], stride_);
  }
  void store_result(const Tile& tile, const Rows<Value>& to, float scale) const {
    for (std::int64_t row = 0; row < rows_of(tile); ++row) {
      convert(&w_.result[row * width_], size_, head_of(to, tile, row), scale);
    }
  }

  // weights = softmax(queries keys'), and 0 where a token may not look.
  void weigh(const Tile& tile) {
    const std::int64_t places = std::ssize(tile.context);
    for (std::int64_t row = 0; row < rows_of(tile); ++row) {
      gather(head_of(queries_, tile, row), &w_.queries[row * width_], scale_);
    }
    multiply({rows_of(tile),
              size_,
              in_whole_vectors(places),
              {w_.queries.data(), width_},
              w_.keys_across.data(),
              stride_,
              w_.weights.data(),
              stride_});
    for (std::int64_t row = 0; row < rows_of(tile); ++row) {
      float* weights = &w_.weights[row * stride_];
      const std::int64_t seen = places - tile.count + (row / sharers_) + 1;
      const std::int64_t padded = in_whole_vectors(places);
      std::fill(weights + seen, weights + padded, -INFINITY);
      const float largest = largest_of(padded, [=](int i) { return weights[i]; });
      float total = 0;
#pragma omp simd reduction(+ : total)
      for (std::int64_t i = 0; i < padded; ++i)
        total += weights[i] = exponential(weights[i] - largest);
      convert(weights, padded, weights, 1 / total);
    }
  }

  // Adds to the sums of keys and values, and leaves the queries' gradient in `result`.
  void go_back_through(const Tile& tile, const Rows<Value>& gradient) {
    const std::int64_t rows = rows_of(tile);
    const std::int64_t places = std::ssize(tile.context);
    for (std::int64_t row = 0; row < rows; ++row)
      gather(head_of(gradient, tile, row), &w_.slopes[row * width_]);
    const Strided<float> weights{w_.weights.data(), stride_};
    const Strided<float> score_slopes{w_.weight_slopes.data(), stride_};
    multiply({places, rows, width_, weights.transposed(), w_.slopes.data(), width_,
              w_.value_sums.data(), width_, true});
    multiply({rows,
              size_,
              in_whole_vectors(places),
              {w_.slopes.data(), width_},
              w_.values_across.data(),
              stride_,
              w_.weight_slopes.data(),
              stride_});
    for (std::int64_t row = 0; row < rows; ++row) {
      const float* weight = &w_.weights[row * stride_];
      float* slope = &w_.weight_slopes[row * stride_];
      float mean = 0;
#pragma omp simd reduction(+ : mean)
      for (std::int64_t i = 0; i < places; ++i) mean += weight[i] * slope[i];
#pragma omp simd
      for (std::int64_t i = 0; i < places; ++i) slope[i] = weight[i] * (slope[i] - mean);
    }
    multiply({places, rows, width_, score_slopes.transposed(), w_.queries.data(), width_,
              w_.key_sums.data(), width_, true});
    multiply(
        {rows, places, width_, score_slopes, w_.keys.data(), width_, w_.result.data(), width_});
  }

  void set_aside_sums_from(std::int64_t start) {
    for (std::int64_t i = start; i < std::ssize(last_); ++i) {
      w_.done_places.push_back(last_[i]);
      for (const float* sums : {&w_.key_sums[i * width_], &w_.value_sums[i * width_]}) {
        w_.done_sums.insert(w_.done_sums.end(), sums, sums + size_);
      }
    }
  }

  Rows<Value> queries_;
  Rows<Value> keys_;
  Rows<Value> values_;
  std::int64_t head_;
  std::int64_t size_;
  std::int64_t width_ = in_whole_vectors(size_);
  std::int64_t sharers_;
  std::int64_t stride_;
  float scale_;
  Workspace& w_ = workspace();
  std::span<const std::int64_t> last_;  // The context that the workspace holds.
};

// Each of its tasks is one run of tiles for one KV head.
struct Batch {
  const at::Tensor& queries;
  const at::Tensor& keys;
  const at::Tensor& values;
  std::vector<std::span<const Tile>> runs;
  std::int64_t longest_context;
  std::int64_t heads = keys.size(1);
  std::int64_t tasks = std::ssize(runs) * heads;
};

template <class Value>
void go_forward(const Batch& b, const Rows<Value>& output) {
#pragma omp parallel for schedule(dynamic) if (b.runs.size() > 1)
  for (std::int64_t task = 0; task < b.tasks; ++task) {
    HeadRun<Value> run(b.queries, b.keys, b.values, task % b.heads, b.longest_context);
    run.forward(b.runs[task / b.heads], output);
  }
}

template <class Value>
void go_backward(const Batch& b, const Rows<Value>& gradient, const Rows<Value>& of_queries,
                 const Rows<float>& of_keys, const Rows<float>& of_values) {
#pragma omp parallel for schedule(dynamic) ordered if (b.runs.size() > 1)
  for (std::int64_t task = 0; task < b.tasks; ++task) {
    HeadRun<Value> run(b.queries, b.keys, b.values, task % b.heads, b.longest_context);
    run.backward(b.runs[task / b.heads], gradient, of_queries);
#pragma omp ordered  // So that every run of a trial rounds alike.
    run.add_sums_to(of_keys, of_values);
  }
}

}  // namespace

Attention::Attention(std::span<const Span> spans) : spans_(spans.begin(), spans.end()) {
  for (const Span& span : spans_) {
    longest_context_ = std::max(longest_context_, std::ssize(span.context));
    for (std::int64_t done = 0; done < span.count; done += kTileTokens) {
      const std::int64_t count = std::min(kTileTokens, span.count - done);
      const std::int64_t places = std::ssize(span.context) - span.count + done + count;
      tiles_.push_back({span.first + done, count, std::span(span.context).first(places)});
      work_ += count * places;
    }
  }
}

std::vector<std::span<const Tile>> Attention::runs(std::int64_t kv_heads) const {
  const std::int64_t threads = thread_count();
  const std::int64_t wanted = work_ < kWorthThreads ? 1 : divide_rounding_up(4 * threads, kv_heads);
  std::vector<std::span<const Tile>> runs;
  std::int64_t work = 0;
  for (auto start = tiles_.begin(), next = start; next != tiles_.end();) {
    work += next->count * std::ssize(next->context);
    ++next;
    if (work * wanted >= work_ * (std::ssize(runs) + 1))
      runs.emplace_back(std::exchange(start, next), next);
  }
  return runs;
}

at::Tensor Attention::forward(const at::Tensor& queries, const at::Tensor& keys,
                              const at::Tensor& values) const {
  at::Tensor output = at::empty(queries.sizes(), queries.options());
  const Batch batch{queries, keys, values, runs(keys.size(1)), longest_context_};
  with_value_type(queries, [&]<class Value>(Value) { go_forward(batch, Rows<Value>(output)); });
  return output;
}

std::array<at::Tensor, 3> Attention::backward(const at::Tensor& queries, const at::Tensor& keys,
                                              const at::Tensor& values,
                                              const at::Tensor& gradient) const {
  const at::Tensor query_gradient = at::empty(queries.sizes(), queries.options());
  const at::Tensor key_gradient = at::zeros(keys.sizes(), at::kFloat);
  const at::Tensor value_gradient = at::zeros(keys.sizes(), at::kFloat);
  const Batch batch{queries, keys, values, runs(keys.size(1)), longest_context_};
  with_value_type(queries, [&]<class Value>(Value) {
    go_backward(batch, Rows<Value>(gradient), Rows<Value>(query_gradient),
                Rows<float>(key_gradient), Rows<float>(value_gradient));
  });
  return {query_gradient, key_gradient.to(keys.dtype()), value_gradient.to(keys.dtype())};
}

}  // namespace sluice::cpu
