#pragma once

#include <cstdint>

// A warp's matmul of bfloat16 tiles on the tensor cores, which is PTX's `mma.m16n8k16`. The strict
// device has its own definition.
// NOLINTBEGIN(modernize-avoid-c-arrays): std::array's members are not device functions.
namespace sluice::gpu {

using Pair = std::uint32_t;  // Two bfloat16 values, of which the first is in the low bits.

// Each thread holds a fragment of each tile. Thread 4 * g + t of the warp has these elements, where
// `c` stands for the two indices 2 * t and 2 * t + 1.
struct LeftTile {  // 16 by 16
  Pair at[4];      // (g, c), (g + 8, c), (g, c + 8) and (g + 8, c + 8)
};
struct RightTile {  // 16 by 8
  Pair at[2];       // (c, g) and (c + 8, g)
};
struct SumTile {   // 16 by 8
  float at[2][2];  // (g, c) and (g + 8, c)
};

// Adds `left` times each of `right` to each of `sums`. All threads of the warp must call this.
template <int kCount>
__device__ void add_products(SumTile (&sums)[kCount], const LeftTile& left,
                             const RightTile (&right)[kCount]);

#ifdef __CUDACC__
template <int kCount>
__device__ void add_products(SumTile (&sums)[kCount], const LeftTile& left,
                             const RightTile (&right)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    auto& sum = sums[i].at;
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sum[0][0]), "+f"(sum[0][1]), "+f"(sum[1][0]), "+f"(sum[1][1])
        : "r"(left.at[0]), "r"(left.at[1]), "r"(left.at[2]), "r"(left.at[3]), "r"(right[i].at[0]),
          "r"(right[i].at[1]));
  }
}
#endif

}  // namespace sluice::gpu
// NOLINTEND(modernize-avoid-c-arrays)
