#include "model/spec/precision.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>

#include "runtime/base/clock.h"

namespace sluice {

#ifdef __x86_64__
namespace {

// Times a fixed number of independent multiply-adds, on floats or on pairs of bfloat16.
template <bool kPairs>
[[gnu::target("avx512f,avx512bf16")]] Duration time_for_matmuls() {
  constexpr int kSums = 16;
  __m512 sums[kSums] = {};  // NOLINT(modernize-avoid-c-arrays): std::array would lose the type.
  // NOLINTNEXTLINE(misc-const-correctness): the asm writes it.
  __m512 term = _mm512_setzero_ps();
  const Instant start = std::chrono::steady_clock::now();
  for (int round = 0; round < 10'000; ++round) {
#pragma GCC unroll 16
    for (__m512& sum : sums) {
      const auto pairs = reinterpret_cast<__m512bh>(term);
      sum = kPairs ? _mm512_dpbf16_ps(sum, pairs, pairs) : _mm512_fmadd_ps(term, term, sum);
      asm volatile("" : "+v"(sum), "+v"(term));  // This keeps the compiler from removing the work.
    }
  }
  return std::chrono::steady_clock::now() - start;
}

}  // namespace

// Depending on the CPU, AVX512-BF16 does half as many multiplications as float32, as many, or twice
// as many. At a tie bfloat16 wins, because it moves half the bytes.
Precision fastest_precision_on_cpu() {
  if (__builtin_cpu_supports("amx-bf16")) return Precision::kBfloat16;
  if (!__builtin_cpu_supports("avx512bf16")) return Precision::kFloat32;
  Duration floats = Duration::max();
  Duration pairs = Duration::max();
  for (int attempt = 0; attempt < 20; ++attempt) {
    floats = std::min(floats, time_for_matmuls<false>());
    pairs = std::min(pairs, time_for_matmuls<true>());
  }
  return pairs < 2.7 * floats ? Precision::kBfloat16 : Precision::kFloat32;
}
#else
Precision fastest_precision_on_cpu() { return Precision::kFloat32; }
#endif

}  // namespace sluice
