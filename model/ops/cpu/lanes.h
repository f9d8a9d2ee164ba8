#pragma once

namespace sluice::cpu {

// Returns how many floats the CPU kernels process at once: 16 with AVX-512, 8 with AVX2, and
// otherwise 4. The value starts at the most that this CPU supports, and only tests lower it.
inline int& lanes_in_use() {
  static int lanes = [] {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) return 16;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return 8;
#endif
    return 4;
  }();
  return lanes;
}

}  // namespace sluice::cpu
