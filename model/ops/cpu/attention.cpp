#include "model/ops/cpu/attention.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include "model/ops/cpu/head_run.h"
#include "model/ops/cpu/rows.h"

namespace sluice::cpu {
namespace {

// Divides a batch into parallel tasks, each of which is one run of tiles for one KV head.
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
void go_forward(const Batch& b, const Heads<Value>& output) {
#pragma omp parallel for num_threads(thread_count()) schedule(dynamic) if (b.runs.size() > 1)
  for (std::int64_t task = 0; task < b.tasks; ++task) {
    HeadRun<Value> run(b.queries, b.keys, b.values, task % b.heads, b.longest_context);
    run.forward(b.runs[task / b.heads], output);
  }
}

template <class Value>
void go_backward(const Batch& b, const Heads<Value>& gradient, const Heads<Value>& of_queries,
                 const Heads<float>& of_keys, const Heads<float>& of_values) {
#pragma omp parallel for num_threads(thread_count()) schedule(dynamic) \
    ordered if (b.runs.size() > 1)
  for (std::int64_t task = 0; task < b.tasks; ++task) {
    HeadRun<Value> run(b.queries, b.keys, b.values, task % b.heads, b.longest_context);
    run.backward(b.runs[task / b.heads], gradient, of_queries);
#pragma omp ordered  // A fixed order of summation makes the rounding reproducible.
    run.add_sums_to(of_keys, of_values);
  }
}

}  // namespace

at::Tensor Attention::forward(const at::Tensor& queries, const at::Tensor& keys,
                              const at::Tensor& values) const {
  at::Tensor output = at::empty(queries.sizes(), queries.options());
  const Batch batch{queries, keys, values, tiles_.runs(keys.size(1)), tiles_.longest_context()};
  with_value_type(queries, [&]<class Value>(Value) { go_forward(batch, Heads<Value>(output)); });
  return output;
}

std::array<at::Tensor, 3> Attention::backward(const at::Tensor& queries, const at::Tensor& keys,
                                              const at::Tensor& values,
                                              const at::Tensor& gradient) const {
  const at::Tensor query_gradient = at::empty(queries.sizes(), queries.options());
  const at::Tensor key_gradient = at::zeros(keys.sizes(), at::kFloat);
  const at::Tensor value_gradient = at::zeros(keys.sizes(), at::kFloat);
  const Batch batch{queries, keys, values, tiles_.runs(keys.size(1)), tiles_.longest_context()};
  with_value_type(queries, [&]<class Value>(Value) {
    go_backward(batch, Heads<Value>(gradient), Heads<Value>(query_gradient),
                Heads<float>(key_gradient), Heads<float>(value_gradient));
  });
  return {query_gradient, key_gradient.to(keys.dtype()), value_gradient.to(keys.dtype())};
}

}  // namespace sluice::cpu
