#pragma once

#include <c10/util/BFloat16.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <type_traits>

#include "model/ops/cpu/lanes.h"
#include "model/ops/cpu/threads.h"

// The SIMD helpers of the CPU kernels. Each kernel is written once, as plain loops, and compiled
// for every vector width.
namespace sluice::cpu {

template <int kCount>
using Lanes = std::integral_constant<int, kCount>;

#ifdef __x86_64__
[[gnu::flatten, gnu::target("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma")]] void with_avx512(
    const auto& work) {
  work(Lanes<16>());
}
[[gnu::flatten, gnu::target("avx2,fma")]] void with_avx2(const auto& work) { work(Lanes<8>()); }
#endif

// Calls `work(Lanes<n>())`, with everything that `work` calls compiled for vectors of n floats.
void vectorized(const auto& work) {
#ifdef __x86_64__
  if (lanes_in_use() == 16) return with_avx512(work);
  if (lanes_in_use() == 8) return with_avx2(work);
#endif
  work(Lanes<4>());
}

// Computes std::exp in a form that vectorizes. Results under 1e-37 are 0, and NaN stays NaN.
inline float exponential(float x) {
  constexpr float kRound = 0x1.8p23F;  // Adding this constant leaves an integer in the low bits.
  const float bounded = x > 88 ? 88 : x;
  const float shifted = (bounded * 1.44269504F) + kRound;  // NOLINT(modernize-use-std-numbers)
  const float twos = shifted - kRound;
  // The two constants add up to ln 2, which is subtracted in two parts for precision.
  const float r = (bounded - (twos * (355.0F / 512))) + (twos * 2.12194440e-4F);
  float series = 1.0F / 5040;
  series = (series * r) + (1.0F / 720);
  series = (series * r) + (1.0F / 120);
  series = (series * r) + (1.0F / 24);
  series = (series * r) + (1.0F / 6);
  series = (series * r) + 0.5F;
  series = (series * r * r) + r + 1;
  const auto power = std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127) << 23U);
  return x < -85 ? 0 : series * power;
}

float largest_of(std::int64_t count, auto term) {
  float largest = term(0);
#pragma omp simd reduction(max : largest)
  for (int i = 0; i < count; ++i) largest = largest > term(i) ? largest : term(i);
  return largest;
}

// Assigns in a form that vectorizes. It rounds to nearest, with ties to even.
inline void assign(float& to, float value) { to = value; }
inline void assign(c10::BFloat16& to, float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t rounded = bits + 0x7FFFU + ((bits >> 16U) & 1U);
  to.x = (value == value ? rounded : ~0U) >> 16U;  // NOLINT(misc-redundant-expression): NaN.
}

template <class From, class To>
void convert(const From* from, std::int64_t count, To* to, float scale = 1) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) assign(to[i], float{from[i]} * scale);
}

}  // namespace sluice::cpu
