#include "model/cpu/attention.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <cmath>
#include <cstring>

#include "model/cpu/operand.h"
#include "model/cpu/rows.h"
#include "model/cpu/vectors.h"
#include "runtime/number.h"

namespace sluice::cpu {
namespace {

using Tile = Attention::Tile;
constexpr std::int64_t kTileTokens = 16;
constexpr std::int64_t kWorthThreads = 1 << 9;

// One thread's copies. They are kept from call to call, so nothing is allocated.
template <class Value>
struct Workspace {
  Operand<Value> keys, values;            // [places, width]
  Room key_sums, value_sums;              // Likewise: their gradients.
  Operand<Value> queries, slopes;         // [rows, width]
  Room result;                            // Likewise.
  Room scores, weight_slopes;             // [rows, stride]
  Operand<Value> weights, score_slopes;   // Likewise.
  Room totals;                            // [rows]
  std::vector<std::int64_t> done_places;  // Whose gradients are complete,
  std::vector<float> done_sums;           // each a key's and then a value's.
};

// A run of tiles, for one KV head and the query heads that share it. As in FlashAttention, the
// products' operands have the model's type, and all else is float32.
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
    const std::int64_t rows = kTileTokens * sharers_;
    for (auto* each : {&w_.keys, &w_.values}) each->fit(stride_, width_);
    for (auto* each : {&w_.key_sums, &w_.value_sums}) each->fit(stride_ * width_);
    for (auto* each : {&w_.queries, &w_.slopes}) each->fit(rows, width_);
    for (auto* each : {&w_.scores, &w_.weight_slopes}) each->fit(rows * stride_);
    for (auto* each : {&w_.weights, &w_.score_slopes}) each->fit(rows, stride_);
    w_.result.fit(rows * width_);
    w_.totals.fit(rows);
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
  static Workspace<Value>& workspace() {
    thread_local Workspace<Value> own;
    return own;
  }

  void attend(std::span<const Tile> tiles, const Rows<Value>& output) {
    for (const Tile& tile : tiles) {
      const std::int64_t shared = shared_with_last(tile);
      take_context(tile, shared);
      score(tile, queries_, w_.queries, w_.keys.across(places(), shared), w_.scores);
      for (std::int64_t row = 0; row < rows_of(tile); ++row) weigh(tile, row);
      mix(tile, w_.weights, w_.values.down(places(), width_, shared));
      for (std::int64_t row = 0; row < rows_of(tile); ++row) {
        convert(&w_.result[row * width_], size_, head_of(output, tile, row), 1 / w_.totals[row]);
      }
    }
  }

  void differentiate(std::span<const Tile> tiles, const Rows<Value>& gradient,
                     const Rows<Value>& query_gradient) {
    w_.done_places.clear();
    w_.done_sums.clear();
    for (const Tile& tile : tiles) {
      const std::int64_t shared = shared_with_last(tile);
      set_aside_sums_from(shared);
      take_context(tile, shared);
      for (const Room* sums : {&w_.key_sums, &w_.value_sums}) {
        std::fill(&(*sums)[shared * width_], &(*sums)[places() * width_], 0);
      }
      score(tile, queries_, w_.queries, w_.keys.across(places(), shared), w_.scores);
      score(tile, gradient, w_.slopes, w_.values.across(places(), shared), w_.weight_slopes);
      for (std::int64_t row = 0; row < rows_of(tile); ++row) weigh_and_go_back(tile, row);
      spread(tile, w_.weights, w_.slopes, w_.value_sums);
      spread(tile, w_.score_slopes, w_.queries, w_.key_sums);
      mix(tile, w_.score_slopes, w_.keys.down(places(), width_, shared));
      for (std::int64_t row = 0; row < rows_of(tile); ++row) {
        convert(&w_.result[row * width_], size_, head_of(query_gradient, tile, row));
      }
    }
    set_aside_sums_from(0);
  }

  [[nodiscard]] std::int64_t places() const { return std::ssize(last_); }
  [[nodiscard]] std::int64_t padded() const { return in_whole_vectors(places()); }
  [[nodiscard]] std::int64_t rows_of(const Tile& tile) const { return tile.count * sharers_; }
  [[nodiscard]] std::int64_t shared_with_last(const Tile& tile) const {
    return std::ranges::mismatch(last_, tile.context).in1 - last_.begin();
  }
  [[nodiscard]] Value* head_of(const Rows<Value>& tensor, const Tile& tile,
                               std::int64_t row) const {
    return tensor[tile.first + (row / sharers_)] +
           (((head_ * sharers_) + (row % sharers_)) * size_);
  }

  void gather(const Value* from, Value* to) const {
    constexpr std::int64_t kRun = kWidestVector;  // A copy of fixed size takes no call.
    const std::int64_t whole = size_ / kRun * kRun;
    for (std::int64_t i = 0; i < whole; i += kRun)
      std::memcpy(to + i, from + i, kRun * sizeof(Value));
    if (whole < size_)
      std::fill(std::copy(from + whole, from + size_, to + whole), to + width_, Value(0));
  }
  // The workspace has the first `shared` places already.
  void take_context(const Tile& tile, std::int64_t shared) {
    constexpr std::int64_t kAhead = 8;
    last_ = tile.context;
    for (std::int64_t i = shared; i < places(); ++i) {
      const std::int64_t soon = last_[std::min(i + kAhead, places() - 1)];
      for (std::int64_t column = 0; column < size_; column += 64 / sizeof(Value)) {
        __builtin_prefetch(keys_[soon] + (head_ * size_) + column);
        __builtin_prefetch(values_[soon] + (head_ * size_) + column);
      }
      gather(keys_[last_[i]] + (head_ * size_), w_.keys[i]);
      gather(values_[last_[i]] + (head_ * size_), w_.values[i]);
    }
  }

  // `scores` [rows, places] = the tile's heads of `tensor`, which `copy` gets, times `context`.
  void score(const Tile& tile, const Rows<Value>& tensor, const Operand<Value>& copy,
             Strided<float> context, const Room& scores) const {
    for (std::int64_t row = 0; row < rows_of(tile); ++row)
      gather(head_of(tensor, tile, row), copy[row]);
    multiply<Value>({rows_of(tile), words_in<Value>(size_), padded(), copy.along(), context.values,
                     context.row_stride, scores.data(), stride_});
  }
  // result [rows, width] = weights times `context`.
  void mix(const Tile& tile, const Operand<Value>& weights, Strided<float> context) const {
    multiply<Value>({rows_of(tile), words_in<Value>(places()), width_, weights.along(),
                     context.values, width_, w_.result.data(), width_});
  }
  // sums [places, width] += the transpose of `weights`, times `heads`.
  void spread(const Tile& tile, Operand<Value>& weights, Operand<Value>& heads,
              const Room& sums) const {
    const std::int64_t rows = rows_of(tile);
    multiply<Value>({places(), words_in<Value>(rows), width_,
                     weights.down(rows, padded()).transposed(), heads.down(rows, width_).values,
                     width_, sums.data(), width_, /*adds=*/true});
  }

  // Hides the places that a row may not look at. Returns its softmax's term for a place.
  [[nodiscard]] auto terms_of(const Tile& tile, std::int64_t row) const {
    float* scores = &w_.scores[row * stride_];
    const std::int64_t seen = places() - tile.count + (row / sharers_) + 1;
    std::fill(scores + seen, scores + padded(), -INFINITY);
    const float largest = largest_of(padded(), [=](int i) { return scores[i]; });
    return [=, scale = scale_](int i) { return exponential((scores[i] - largest) * scale); };
  }

  // Leaves the row's weights undivided by their total.
  void weigh(const Tile& tile, std::int64_t row) const {
    const auto term = terms_of(tile, row);
    Value* weights = w_.weights[row];
    const std::int64_t count = padded();
    float total = 0;
#pragma omp simd reduction(+ : total)
    for (int i = 0; i < count; ++i) {
      const float weight = term(i);
      assign(weights[i], weight);
      total += weight;
    }
    w_.totals[row] = total;
  }

  void weigh_and_go_back(const Tile& tile, std::int64_t row) const {
    const auto term = terms_of(tile, row);
    float* terms = &w_.scores[row * stride_];
    const float* slopes = &w_.weight_slopes[row * stride_];
    const std::int64_t count = padded();
    float total = 0;
    float mean = 0;
#pragma omp simd reduction(+ : total, mean)
    for (int i = 0; i < count; ++i) {
      total += terms[i] = term(i);
      mean += terms[i] * slopes[i];
    }
    convert(terms, count, w_.weights[row], 1 / total);
    Value* score_slopes = w_.score_slopes[row];
    const float factor = scale_ / total;
    mean /= total;
#pragma omp simd
    for (int i = 0; i < count; ++i) assign(score_slopes[i], terms[i] * (slopes[i] - mean) * factor);
  }

  void set_aside_sums_from(std::int64_t start) {
    for (std::int64_t i = start; i < places(); ++i) {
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
  Workspace<Value>& w_ = workspace();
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
  const std::int64_t wanted =
      work_ < kWorthThreads ? 1 : threads * divide_rounding_up(4L, kv_heads);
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
