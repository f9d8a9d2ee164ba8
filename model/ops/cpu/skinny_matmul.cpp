#include "model/ops/cpu/skinny_matmul.h"

#include <algorithm>
#include <array>

#include "model/ops/cpu/matmul_block.h"
#include "model/ops/cpu/panels.h"

namespace sluice::cpu {
namespace {

constexpr std::int64_t kOutputsAtOnce = 8L * kBlockRows;

// A few rows of the weight at a time are multiplied by every panel of tokens, while those rows are
// in the L1 cache.
template <class Arithmetic, int kWidth, class Value, class Result>
void multiply_outputs(const LargeMatmul<Value, Result>& p, const float* tokens,
                      std::int64_t first) {
  alignas(64) std::array<float, kOutputsAtOnce * kMaxSkinnyRows> sums;
  alignas(64) std::array<float, kOutputsAtOnce * kMaxSkinnyRows> by_token;
  const std::int64_t words = words_in<Value>(p.depth);
  // Summing in the large matmul's parts gives its bits, but reads the weight less smoothly.
  const std::int64_t at_once = is_batch_invariant() ? words_in<Value>(p.depth_at_once()) : words;
  const std::int64_t stride = divide_rounding_up<std::int64_t>(p.rows, kWidth) * kWidth;
  const std::int64_t outputs = std::min(kOutputsAtOnce, p.columns - first);
  for (std::int64_t output = 0; output < outputs; output += kBlockRows) {
    for (std::int64_t token = 0; token < p.rows; token += kWidth) {
      for (std::int64_t word = 0; word < words; word += at_once) {
        multiply_columns<Arithmetic, kWidth / Arithmetic::kLanes>(
            {std::min<std::int64_t>(kBlockRows, outputs - output), std::min(at_once, words - word),
             kWidth, as_words(p.right.from(0, first + output).transposed()).from(0, word),
             tokens + (token * words) + (word * kWidth), kWidth, &sums[(output * stride) + token],
             stride, /*adds=*/word > 0},
            0);
      }
    }
  }
  transpose(sums.data(), stride, outputs, p.rows, by_token.data(), kOutputsAtOnce);
  for (std::int64_t token = 0; token < p.rows; ++token) {
    convert(&by_token[token * kOutputsAtOnce], outputs,
            p.result + (token * p.result_stride) + first);
  }
}

// Calls `work(arithmetic, width)` with the panel width that suits this number of rows.
template <class Value>
void with_panels_for(std::int64_t rows, const auto& work) {
  with_arithmetic_for<Value>([&]<class Arithmetic>(Arithmetic arithmetic) {
    constexpr int kLanes = Arithmetic::kLanes;
    if (rows <= kLanes) return work(arithmetic, Lanes<kLanes>());
    if constexpr (kLanes == 16) {
      if (divide_rounding_up(rows, 32L) % 2 == 0) return work(arithmetic, Lanes<64>());
    }
    work(arithmetic, Lanes<2 * kLanes>());
  });
}

template <class Value, class Result>
const float* transposed_tokens(const LargeMatmul<Value, Result>& p) {
  thread_local ScratchBuffer scratch;
  float* tokens = scratch.fit(words_in<Value>(p.depth) * kMaxSkinnyRows);
  with_panels_for<Value>(p.rows, [&]<int kWidth>(auto /*arithmetic*/, Lanes<kWidth>) {
    copy_to_panels<kWidth>(p.left.transposed(), p.depth, p.rows, tokens);
  });
  return tokens;
}

template <class Value, class Result>
void multiply_from(std::int64_t first, const LargeMatmul<Value, Result>& p, const float* tokens) {
  with_panels_for<Value>(p.rows, [&]<class Arithmetic, int kWidth>(Arithmetic, Lanes<kWidth>) {
    multiply_outputs<Arithmetic, kWidth>(p, tokens, first);
  });
}

}  // namespace

template <class Value, class Result>
void skinny_matmul(const LargeMatmul<Value, Result>& matmul) {
  constexpr std::int64_t kWorthThreads = 1 << 16;
#pragma omp parallel num_threads(thread_count()) if (matmul.depth * matmul.columns >= kWorthThreads)
  {
    // Each core packs its own copy, so that no core waits.
    const float* tokens = transposed_tokens(matmul);
#pragma omp for schedule(guided) nowait
    for (std::int64_t first = 0; first < matmul.columns; first += kOutputsAtOnce) {
      multiply_from(first, matmul, tokens);
    }
  }
}

template void skinny_matmul(const LargeMatmul<float, float>&);
template void skinny_matmul(const LargeMatmul<c10::BFloat16, float>&);
template void skinny_matmul(const LargeMatmul<c10::BFloat16, c10::BFloat16>&);

}  // namespace sluice::cpu
