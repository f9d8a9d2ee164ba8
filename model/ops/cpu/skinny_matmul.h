#pragma once

#include <cstdint>

#include "model/ops/cpu/large_matmul.h"

namespace sluice::cpu {

inline constexpr std::int64_t kMostShortRows = 128;

// For a decode step: few tokens, times the transpose of a weight, with nothing added to. To copy
// the weight into panels would take about as long as the product. This transposes the tokens
// instead, and reads the weight once, where it lies.
template <class Value, class Result>
void multiply_short(const LargeMatmul<Value, Result>& matmul);

}  // namespace sluice::cpu
