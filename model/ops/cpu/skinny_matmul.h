#pragma once

#include <cstdint>

#include "model/ops/cpu/large_matmul.h"

namespace sluice::cpu {

inline constexpr std::int64_t kMaxSkinnyRows = 128;

// The CPU matmul of a decode step: at most kMaxSkinnyRows tokens times the transpose of a weight,
// overwriting the result. Packing the weight would take about as long as the matmul, so this
// transposes the tokens instead, and reads the weight once, in place.
template <class Value, class Result>
void skinny_matmul(const LargeMatmul<Value, Result>& matmul);

}  // namespace sluice::cpu
