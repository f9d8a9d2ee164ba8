#include "model/ops/cpu/delta_rule.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <cmath>
#include <memory>
#include <ranges>

#include "kernels/delta_step.h"
#include "model/ops/cpu/delta_chunk.h"
#include "model/ops/cpu/rows.h"
#include "runtime/base/errors.h"

namespace sluice::cpu {
namespace {

using Link = SpanLinks::Link;
constexpr std::int64_t kChunk = DeltaChunk::kTokens;

// The addresses of a call's tensors, which are all contiguous.
template <class Value>
struct Arrays {
  const Value* rows;
  const float* conv_weight;
  const float* log_decay;
  const float* beta;
  const float* read;
  float* written;
  Value* output;  // In a backward pass, this is the output's gradient.
  // A backward pass adds to these gradients. `memory_grads` covers the read and written memories.
  float* rows_grad = nullptr;
  float* conv_weight_grad = nullptr;
  float* log_decay_grad = nullptr;
  float* beta_grad = nullptr;
  float* memory_grads = nullptr;
};

// One thread's matrices. They are kept from call to call, to avoid allocations.
struct HeadWorkspace {
  DeltaChunk chunk;
  // The convolution's results before SiLU, for the queries, keys and values.
  std::array<PaddedMatrix, 3> convolved{PaddedMatrix(kChunk, chunk.key_dim),
                                        PaddedMatrix(kChunk, chunk.key_dim),
                                        PaddedMatrix(kChunk, chunk.value_dim)};
  std::array<DeltaChunk::PerToken, 2> inverse_lengths{};  // Of the queries and keys after SiLU.
  PaddedMatrix memory_grad{chunk.key_dim, chunk.value_dim};
  std::vector<PaddedMatrix> memories{};  // The memory before each chunk of a span.

  static HeadWorkspace& for_heads_of(const DeltaNetSpec& spec) {
    thread_local std::unique_ptr<HeadWorkspace> own;
    if (!own || own->chunk.key_dim != spec.key_dim || own->chunk.value_dim != spec.value_dim)
      own = std::make_unique<HeadWorkspace>(DeltaChunk(spec.key_dim, spec.value_dim));
    return *own;
  }
};

float sigmoid(float x) { return 1 / (1 + exponential(-x)); }

// Runs spans through one value head.
template <class Value>
class DeltaHead {
 public:
  DeltaHead(const SpanLinks& links, const DeltaNetSpec& spec, const Arrays<Value>& arrays,
            std::int64_t head)
      : links_(links), spec_(spec), a_(arrays), head_(head) {}

  void forward(const Link& span) {
    const PaddedMatrix& memory = start(span, 1);
    for (std::int64_t done = 0; done < span.count; done += kChunk) {
      load(span, done);
      chunk_.solve(memory);
      chunk_.compute_output(memory);
      for (std::int64_t i = 0; i < chunk_.tokens; ++i)
        convert(chunk_.output[i], spec_.value_dim, output_of(span.first + done + i));
      if (span.to || done + kChunk < span.count) chunk_.advance(memory, memory);
    }
    if (!span.to) return;
    float* to = a_.written + offset_of(*span.to - std::ssize(links_.read));
    for (std::int64_t i = 0; i < spec_.key_dim; ++i)
      convert(memory[i], spec_.value_dim, to + (i * spec_.value_dim));
  }

  // The spans that continue from this one must have gone backward already.
  void backward(const Link& span) {
    const std::int64_t chunks = divide_rounding_up(span.count, kChunk);
    start(span, chunks);
    for (std::int64_t index = 0; index + 1 < chunks; ++index) {
      load(span, index * kChunk);
      chunk_.solve(w_.memories[index]);
      chunk_.advance(w_.memories[index], w_.memories[index + 1]);
    }
    if (span.to) copy_in(a_.memory_grads + offset_of(*span.to), w_.memory_grad);
    for (std::int64_t index = chunks - 1; index >= 0; --index) {
      const std::int64_t first = span.first + (index * kChunk);
      load(span, index * kChunk);
      for (std::int64_t i = 0; i < chunk_.tokens; ++i)
        convert(output_of(first + i), spec_.value_dim, chunk_.output_grad[i]);
      chunk_.solve(w_.memories[index]);
      chunk_.backward(w_.memories[index], w_.memory_grad, index + 1 == chunks && !span.to);
      for (std::int64_t i = 0; i < chunk_.tokens; ++i) add_gradients(first + i, i);
    }
    if (!span.from) return;
    for (std::int64_t i = 0; i < spec_.key_dim; ++i) {
      float* sum = a_.memory_grads + offset_of(*span.from) + (i * spec_.value_dim);
      const float* part = w_.memory_grad[i];
#pragma omp simd
      for (std::int64_t j = 0; j < spec_.value_dim; ++j) sum[j] += part[j];
    }
  }

 private:
  // The channels of this head's query, key or value, and where the chunk has them.
  struct Channels {
    std::int64_t first;
    std::int64_t count;
    const PaddedMatrix& values;
    const PaddedMatrix& grad;
    float length;  // The length that they are normalized to. Values are not normalized.
  };
  static constexpr int kValues = 2;

  [[nodiscard]] std::array<Channels, 3> channels() const {
    const std::int64_t query = head_ / (spec_.value_heads / spec_.key_heads) * spec_.key_dim;
    const std::int64_t value = (2 * spec_.key_size()) + (head_ * spec_.value_dim);
    return {{{query, spec_.key_dim, chunk_.q, chunk_.q_grad,
              1 / std::sqrt(static_cast<float>(spec_.key_dim))},
             {spec_.key_size() + query, spec_.key_dim, chunk_.k, chunk_.k_grad, 1},
             {value, spec_.value_dim, chunk_.v, chunk_.v_grad, 1}}};
  }
  [[nodiscard]] std::int64_t offset_of(std::int64_t state) const {
    return ((state * spec_.value_heads) + head_) * spec_.key_dim * spec_.value_dim;
  }
  [[nodiscard]] Value* output_of(std::int64_t token) const {
    return a_.output + (token * spec_.value_size()) + (head_ * spec_.value_dim);
  }
  [[nodiscard]] std::int64_t tap_row(std::int64_t token, std::int64_t tap) const {
    return links_.tap_rows[(token * spec_.conv_taps) + tap];
  }

  void copy_in(const float* from, const PaddedMatrix& memory) const {
    for (std::int64_t i = 0; i < spec_.key_dim; ++i)
      convert(from + (i * spec_.value_dim), spec_.value_dim, memory[i]);
  }

  // Makes room for `count` memories, and returns the first, which is set to the span's start.
  const PaddedMatrix& start(const Link& span, std::int64_t count) {
    while (std::ssize(w_.memories) < count)
      w_.memories.emplace_back(spec_.key_dim, spec_.value_dim);
    const PaddedMatrix& memory = w_.memories.front();
    const std::int64_t read = std::ssize(links_.read);
    if (!span.from) {
      for (std::int64_t i = 0; i < spec_.key_dim; ++i) std::fill_n(memory[i], spec_.value_dim, 0);
    } else {
      copy_in(*span.from < read ? a_.read + offset_of(*span.from)
                                : a_.written + offset_of(*span.from - read),
              memory);
    }
    return memory;
  }

  // Fills in the chunk's inputs from the span's tokens after the first `done`.
  void load(const Link& span, std::int64_t done) {
    chunk_.tokens = std::min(kChunk, span.count - done);
    for (std::int64_t i = 0; i < chunk_.tokens; ++i) {
      const std::int64_t token = span.first + done + i;
      chunk_.log_decay[i] = a_.log_decay[(token * spec_.value_heads) + head_];
      chunk_.beta[i] = a_.beta[(token * spec_.value_heads) + head_];
      for (int part = 0; part < 3; ++part) {
        const Channels& own = parts_[part];
        const float* sums = convolve(token, own, w_.convolved[part], i);
        own.values.set_row(i, [sums](int j) { return sums[j] * sigmoid(sums[j]); });
        if (part == kValues) continue;
        const float inverse =
            1 / std::sqrt(own.values.dot(i, own.values) + kernels::kDeltaNormEpsilon);
        w_.inverse_lengths[part][i] = inverse;
        own.values.scale_row(i, own.values, inverse * own.length);
      }
    }
  }

  [[nodiscard]] const float* convolve(std::int64_t token, const Channels& own,
                                      const PaddedMatrix& sums, std::int64_t i) const {
    constexpr std::int64_t kRowsAhead = 4;  // Rows are too far apart for the hardware to prefetch.
    sums.set_row(i, [](int /*j*/) { return 0.0F; });
    const Value* x = nullptr;
    for (std::int64_t tap = 0; tap < spec_.conv_taps; ++tap) {
      x = a_.rows + (tap_row(token, tap) * spec_.channels()) + own.first;
      const float* w = a_.conv_weight + (tap * spec_.channels()) + own.first;
      sums.set_row(i, [x, w, sum = sums[i]](int j) { return sum[j] + (w[j] * float{x[j]}); });
    }
    for (std::int64_t j = 0; j < own.count; j += 64 / sizeof(Value))
      __builtin_prefetch(x + (kRowsAhead * spec_.channels()) + j);
    return sums[i];
  }

  // Takes the chunk's gradients for its row `i` back through the norms, SiLU and convolution.
  void add_gradients(std::int64_t token, std::int64_t i) const {
    a_.log_decay_grad[(token * spec_.value_heads) + head_] = chunk_.log_decay_grad[i];
    a_.beta_grad[(token * spec_.value_heads) + head_] = chunk_.beta_grad[i];
    for (int part = 0; part < 3; ++part) {
      const Channels& own = parts_[part];
      const bool is_normed = part != kValues;
      const float scale = is_normed ? own.length * w_.inverse_lengths[part][i] : 1;
      const float along = is_normed ? own.grad.dot(i, own.values) / (own.length * own.length) : 0;
      const float* grad = own.grad[i];
      own.grad.set_row(i, [=, y = own.values[i], sums = w_.convolved[part][i]](int j) {
        const float gate = sigmoid(sums[j]);
        return scale * (grad[j] - (along * y[j])) * gate * (1 + (sums[j] * (1 - gate)));
      });
      for (std::int64_t tap = 0; tap < spec_.conv_taps; ++tap) {
        if (tap_row(token, tap) == 0) continue;  // Every tree shares the row of zeros.
        const std::int64_t of_row = (tap_row(token, tap) * spec_.channels()) + own.first;
        const std::int64_t of_tap = (tap * spec_.channels()) + own.first;
        const Value* x = a_.rows + of_row;
        const float* w = a_.conv_weight + of_tap;
        float* x_grad = a_.rows_grad + of_row;
        float* w_grad = a_.conv_weight_grad + of_tap;
        const std::int64_t count = own.count;
#pragma omp simd
        for (std::int64_t j = 0; j < count; ++j) {
          x_grad[j] += w[j] * grad[j];
          w_grad[j] += float{x[j]} * grad[j];
        }
      }
    }
  }

  const SpanLinks& links_;
  const DeltaNetSpec& spec_;
  Arrays<Value> a_;
  std::int64_t head_;
  HeadWorkspace& w_ = HeadWorkspace::for_heads_of(spec_);
  DeltaChunk& chunk_ = w_.chunk;
  std::array<Channels, 3> parts_ = channels();
};

// Calls `work(tree, value_head)` for every pair. The value heads of one key head run on one thread,
// since they add to the same gradients.
void for_each_head(std::int64_t trees, const DeltaNetSpec& spec, const auto& work) {
  const std::int64_t sharers = spec.value_heads / spec.key_heads;
#pragma omp parallel for num_threads(thread_count()) schedule(dynamic)
  for (std::int64_t task = 0; task < trees * spec.key_heads; ++task) {
    vectorized([&](auto /*lanes*/) {
      for (std::int64_t i = 0; i < sharers; ++i)
        work(task / spec.key_heads, (task % spec.key_heads * sharers) + i);
    });
  }
}

template <class Value>
Arrays<Value> arrays_of(const std::vector<at::Tensor>& inputs, const at::Tensor& written,
                        const at::Tensor& output) {
  INVARIANT(std::ranges::all_of(inputs, [](const at::Tensor& x) { return x.is_contiguous(); }));
  return {inputs[0].const_data_ptr<Value>(), inputs[1].const_data_ptr<float>(),
          inputs[2].const_data_ptr<float>(), inputs[3].const_data_ptr<float>(),
          inputs[4].const_data_ptr<float>(), written.mutable_data_ptr<float>(),
          output.mutable_data_ptr<Value>()};
}

}  // namespace

DeltaRule::DeltaRule(const SpanLinks& links, const DeltaNetSpec& spec)
    : links_(links), spec_(spec) {
  std::vector<std::optional<std::size_t>> tree_of_state(links.read.size() + links.written.size());
  for (const Link& link : links.links) {
    const std::size_t tree =
        link.from ? tree_of_state[*link.from].value_or(trees_.size()) : trees_.size();
    if (tree == trees_.size()) trees_.emplace_back();
    trees_[tree].push_back(link);
    if (link.from) tree_of_state[*link.from] = tree;
    if (link.to) tree_of_state[*link.to] = tree;
  }
}

std::vector<at::Tensor> DeltaRule::forward(const std::vector<at::Tensor>& inputs) const {
  const at::Tensor output = at::empty({inputs[2].size(0), spec_.value_size()}, inputs[0].options());
  const at::Tensor written = at::empty(
      {std::ssize(links_.written), spec_.value_heads, spec_.key_dim, spec_.value_dim}, at::kFloat);
  with_value_type(output, [&]<class Value>(Value) {
    const Arrays<Value> arrays = arrays_of<Value>(inputs, written, output);
    for_each_head(std::ssize(trees_), spec_, [&](std::int64_t tree, std::int64_t index) {
      DeltaHead<Value> head(links_, spec_, arrays, index);
      for (const Link& span : trees_[tree]) head.forward(span);
    });
  });
  return {output, written};
}

std::vector<at::Tensor> DeltaRule::backward(const std::vector<at::Tensor>& inputs,
                                            const at::Tensor& written,
                                            const std::vector<at::Tensor>& gradients) const {
  const auto zeros_like = [](const at::Tensor& x) { return at::zeros(x.sizes(), at::kFloat); };
  const at::Tensor of_rows = zeros_like(inputs[0]);
  // Each tree has its own sum, so that the order of the additions is fixed.
  const at::Tensor of_weight =
      at::zeros({std::ssize(trees_), spec_.conv_taps, spec_.channels()}, at::kFloat);
  const at::Tensor of_log_decay = zeros_like(inputs[2]);
  const at::Tensor of_beta = zeros_like(inputs[3]);
  const at::Tensor of_memories = at::cat({zeros_like(inputs[4]), gradients[1]});
  with_value_type(inputs[0], [&]<class Value>(Value) {
    Arrays<Value> shared = arrays_of<Value>(inputs, written, gradients[0]);
    shared.rows_grad = of_rows.mutable_data_ptr<float>();
    shared.conv_weight_grad = of_weight.mutable_data_ptr<float>();
    shared.log_decay_grad = of_log_decay.mutable_data_ptr<float>();
    shared.beta_grad = of_beta.mutable_data_ptr<float>();
    shared.memory_grads = of_memories.mutable_data_ptr<float>();
    for_each_head(std::ssize(trees_), spec_, [&](std::int64_t tree, std::int64_t index) {
      Arrays<Value> arrays = shared;
      arrays.conv_weight_grad += tree * spec_.conv_taps * spec_.channels();
      DeltaHead<Value> head(links_, spec_, arrays, index);
      for (const Link& span : std::views::reverse(trees_[tree])) head.backward(span);
    });
  });
  return {of_rows.to(inputs[0].dtype()), of_weight.sum(0), of_log_decay, of_beta,
          of_memories.narrow(0, 0, inputs[4].size(0))};
}

}  // namespace sluice::cpu
