#include "model/decode_attention.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "runtime/errors.h"

// The choice is made as the program loads, which is too early for code that TSan has instrumented.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define FOR_EACH_VECTOR_WIDTH [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#else
#define FOR_EACH_VECTOR_WIDTH
#endif

namespace sluice {
namespace {

// One KV head of one sequence, and the query heads that share it.
template <class Value>
struct Task {
  const Value* queries;  // [sharers, size]
  const Value* keys;     // Of place p: `size` values at p * stride.
  const Value* values;
  Value* output;  // [sharers, size]
  std::span<const std::int64_t> context;
  std::int64_t sharers;
  std::int64_t size;
  std::int64_t stride;

  // The row of `place` in keys or values. The cache is far larger than the CPU's, and a table of
  // places hides the next rows from its prefetcher, so this asks for one that is soon needed.
  [[gnu::always_inline]] const Value* row(const Value* table, std::int64_t place) const {
    constexpr std::int64_t kAhead = 8;
    constexpr std::int64_t kLineValues = 64 / sizeof(Value);
    const Value* soon =
        table + (context[std::min(place + kAhead, std::ssize(context) - 1)] * stride);
    for (std::int64_t i = 0; i < size; i += kLineValues) __builtin_prefetch(soon + i);
    return table + (context[place] * stride);
  }
};

// Turns scores into weights that sum to 1.
[[gnu::always_inline]] inline void softmax(std::span<float> scores) {
  const float largest = std::ranges::max(scores);
  float total = 0;
  for (float& score : scores) total += score = std::exp(score - largest);
  for (float& score : scores) score /= total;
}

template <class Value>
[[gnu::always_inline]] inline void attend(const Task<Value>& task, std::vector<float>& scratch) {
  const std::int64_t length = std::ssize(task.context);
  const std::int64_t size = task.size;
  scratch.assign(task.sharers * (length + size), 0);
  float* const scores = scratch.data();
  float* const sums = scores + (task.sharers * length);
  const float scale = 1 / std::sqrt(static_cast<float>(size));

  for (std::int64_t place = 0; place < length; ++place) {
    const Value* key = task.row(task.keys, place);
    for (std::int64_t head = 0; head < task.sharers; ++head) {
      const Value* query = task.queries + (head * size);
      float dot = 0;
#pragma omp simd reduction(+ : dot)
      for (std::int64_t i = 0; i < size; ++i) dot += float{query[i]} * float{key[i]};
      scores[(head * length) + place] = dot * scale;
    }
  }
  for (std::int64_t head = 0; head < task.sharers; ++head) {
    softmax({scores + (head * length), task.context.size()});
  }
  for (std::int64_t place = 0; place < length; ++place) {
    const Value* value = task.row(task.values, place);
    for (std::int64_t head = 0; head < task.sharers; ++head) {
      const float weight = scores[(head * length) + place];
      float* sum = sums + (head * size);
#pragma omp simd
      for (std::int64_t i = 0; i < size; ++i) sum[i] += weight * float{value[i]};
    }
  }
  std::copy_n(sums, task.sharers * size, task.output);
}

FOR_EACH_VECTOR_WIDTH void run(const Task<float>& task, std::vector<float>& scratch) {
  attend(task, scratch);
}
FOR_EACH_VECTOR_WIDTH void run(const Task<at::BFloat16>& task, std::vector<float>& scratch) {
  attend(task, scratch);
}

template <class Value>
void run_all(std::span<const Span> spans, const at::Tensor& queries, const at::Tensor& keys,
             const at::Tensor& values, const at::Tensor& output) {
  const std::int64_t kv_heads = keys.size(1);
  const std::int64_t sharers = queries.size(1) / kv_heads;
  const std::int64_t size = queries.size(2);
  const std::int64_t tasks = std::ssize(spans) * kv_heads;
#pragma omp parallel
  {
    std::vector<float> scratch;
#pragma omp for schedule(dynamic, kv_heads)
    for (std::int64_t task = 0; task < tasks; ++task) {
      const Span& span = spans[task / kv_heads];
      const std::int64_t head = task % kv_heads;
      const std::int64_t row = ((span.first * kv_heads) + head) * sharers * size;
      run(Task<Value>{queries.const_data_ptr<Value>() + row,
                      keys.const_data_ptr<Value>() + (head * size),
                      values.const_data_ptr<Value>() + (head * size),
                      output.mutable_data_ptr<Value>() + row, span.context, sharers, size,
                      kv_heads * size},
          scratch);
    }
  }
}

}  // namespace

void decode_attention(std::span<const Span> spans, const at::Tensor& queries,
                      const at::Tensor& keys, const at::Tensor& values, const at::Tensor& output) {
  INVARIANT(queries.is_contiguous() && keys.is_contiguous() && values.is_contiguous());
  if (queries.dtype() == at::kFloat) return run_all<float>(spans, queries, keys, values, output);
  run_all<at::BFloat16>(spans, queries, keys, values, output);
}

}  // namespace sluice
