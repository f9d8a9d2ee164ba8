#pragma once

#include <c10/util/BFloat16.h>

#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "model/ops/cpu/vectors.h"

// The multiply-add of the CPU matmuls. Its operands are words of 32 bits, each a float or a pair of
// bfloat16 that are consecutive terms of one dot product. Both kinds of word are moved about as
// floats.
namespace sluice::cpu {

template <class Value>
inline constexpr std::int64_t kPerWord = std::is_same_v<Value, float> ? 1 : 2;

template <int kLanes>
struct Register {
  // NOLINTBEGIN(modernize-use-using): it would lose the attribute.
  typedef float Type __attribute__((vector_size(4 * kLanes)));
  typedef std::uint32_t Bits __attribute__((vector_size(4 * kLanes)));
  // NOLINTEND(modernize-use-using)
  Type values;

  static Register at(const float* from) {
    Register loaded;
    std::memcpy(&loaded.values, from, sizeof(Type));
    return loaded;
  }
  void store(float* to) const { std::memcpy(to, &values, sizeof(Type)); }
};

template <int kCount>
struct Floats {
  static constexpr int kLanes = kCount;
  static void add(Register<kLanes>& sum, float left, const Register<kLanes>& right) {
    sum.values += left * right.values;
  }
};

template <int kCount>
struct Pairs {
  static constexpr int kLanes = kCount;
  static void add(Register<kLanes>& sum, float left, const Register<kLanes>& right) {
    using Type = typename Register<kLanes>::Type;
    const auto one = std::bit_cast<std::uint32_t>(left);
    const auto many = reinterpret_cast<typename Register<kLanes>::Bits>(right.values);
    sum.values += std::bit_cast<float>(one << 16U) * reinterpret_cast<Type>(many << 16U);
    sum.values += std::bit_cast<float>(one & ~0xFFFFU) * reinterpret_cast<Type>(many & ~0xFFFFU);
  }
};

#ifdef __x86_64__
struct NativePairs {
  static constexpr int kLanes = 16;
  [[gnu::target("avx512f,avx512bf16")]] static void add(Register<kLanes>& sum, float left,
                                                        const Register<kLanes>& right) {
    sum.values = _mm512_dpbf16_ps(sum.values, reinterpret_cast<__m512bh>(_mm512_set1_ps(left)),
                                  reinterpret_cast<__m512bh>(right.values));
  }
};

[[gnu::flatten, gnu::target("avx512bf16,avx512f,avx512bw,avx512dq,avx512vl,avx2,fma")]] void
with_native_pairs(const auto& work) {
  work(NativePairs());
}
#endif

// Calls `work` with the fastest of the arithmetic types above for Value. Everything that `work`
// calls is compiled for the widest vectors that this CPU has, which hold `lanes_in_use()` floats.
template <class Value>
void with_arithmetic_for(const auto& work) {
  constexpr bool kPairs = kPerWord<Value> == 2;
#ifdef __x86_64__
  if constexpr (kPairs) {
    if (lanes_in_use() == 16 && __builtin_cpu_supports("avx512bf16")) {
      return with_native_pairs(work);
    }
  }
#endif
  vectorized([&]<int kLanes>(Lanes<kLanes>) {
    work(std::conditional_t<kPairs, Pairs<kLanes>, Floats<kLanes>>());
  });
}

}  // namespace sluice::cpu
