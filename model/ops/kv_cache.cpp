#include "model/ops/kv_cache.h"

#include <ATen/ops/empty.h>

#include "model/ops/rows.h"
#include "model/tensors/tensors.h"

namespace sluice {

void KvCache::write(const at::Tensor& new_keys, const at::Tensor& new_values) const {
  keys.index_copy_(0, slots, new_keys);
  values.index_copy_(0, slots, new_values);
}

at::Tensor KvCache::write_fused(const at::Tensor& qkv, const QkvSteps& steps) const {
  const auto if_any = [](const at::Tensor& tensor) {
    return tensor.defined() ? matrix_of(tensor) : kernels::Matrix{};
  };
  const std::int64_t kv_heads = keys.size(1);
  const std::int64_t head_dim = keys.size(2);
  const std::int64_t heads = (qkv.size(1) / head_dim) - (2 * kv_heads);
  at::Tensor queries = at::empty({qkv.size(0), heads, head_dim}, qkv.options());
  run_rows(kernels::FusedQkv{.input = matrix_of(qkv),
                             .bias = if_any(steps.bias),
                             .query_norm = if_any(steps.query_norm),
                             .key_norm = if_any(steps.key_norm),
                             .cos = if_any(steps.cos),
                             .sin = if_any(steps.sin),
                             .slots = memory_of<std::int64_t>(slots).data(),
                             .queries = matrix_of(queries),
                             .keys = {keys.data_ptr(), keys.stride(0)},
                             .values = {values.data_ptr(), values.stride(0)},
                             .head_stride = keys.stride(1),
                             .heads = static_cast<int>(heads),
                             .kv_heads = static_cast<int>(kv_heads),
                             .head_dim = static_cast<int>(head_dim),
                             .half = steps.cos.defined() ? static_cast<int>(steps.cos.size(1)) : 0,
                             .epsilon = static_cast<float>(steps.norm.epsilon),
                             .norm_offset = steps.norm.zero_centered ? 1.0F : 0.0F,
                             .query_scale = static_cast<float>(steps.query_scale)},
           qkv.numel() / head_dim, head_dim, qkv);
  return queries;
}

}  // namespace sluice
