#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

namespace sluice {

// An attention function. It takes queries [tokens, heads, head_dim], and keys and values [tokens,
// kv_heads, head_dim], and returns a tensor shaped like the queries.
using Attend = std::function<at::Tensor(const at::Tensor&, const at::Tensor&, const at::Tensor&)>;

}  // namespace sluice
