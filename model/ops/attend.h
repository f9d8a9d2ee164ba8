#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

namespace sluice {

// From queries [tokens, heads, head_dim], and keys and values [tokens, kv_heads, head_dim], to a
// tensor like the queries.
using Attend = std::function<at::Tensor(const at::Tensor&, const at::Tensor&, const at::Tensor&)>;

}  // namespace sluice
