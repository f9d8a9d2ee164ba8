#pragma once

#include <array>
#include <bit>

#include "gpu/tensor_cores.h"
#include "tests/strict/cuda_on_cpu.h"

// The tensor cores' matmul under emulation. Each thread puts its fragments in their places in whole
// matrices, as the PTX manual lays them out, and then computes its own elements of the product.
namespace sluice::gpu {

template <int kCount>
// NOLINTNEXTLINE(modernize-avoid-c-arrays): this is the signature that a GPU needs.
void add_products(SumTile (&sums)[kCount], const LeftTile& left, const RightTile (&right)[kCount]) {
  using Depth = std::array<float, 16>;
  struct Matrices {
    std::array<Depth, 16> rows;
    std::array<std::array<Depth, 8>, kCount> columns;
  };
  // Calls take turns with two sets of matrices, so that one barrier is enough for each.
  static std::array<std::array<Matrices, 2>, kMaxBlockThreads / kWarpThreads> of_warps;
  static std::array<unsigned, kMaxBlockThreads> turns;
  const unsigned thread = threadIdx.x;
  auto& [rows, columns] = of_warps[thread / kWarpThreads][turns[thread]++ % 2];
  const unsigned g = thread % kWarpThreads / 4;
  const unsigned c = 2 * (thread % 4);
  const auto place = [](Pair pair, Depth& line, unsigned first) {
    line[first] = std::bit_cast<float>(pair << 16U);
    line[first + 1] = std::bit_cast<float>(pair & 0xFFFF0000U);
  };
  for (unsigned i = 0; i < 4; ++i) place(left.at[i], rows[g + (8 * (i % 2))], c + (8 * (i / 2)));
  for (int tile = 0; tile < kCount; ++tile) {
    for (unsigned i = 0; i < 2; ++i) place(right[tile].at[i], columns[tile][g], c + (8 * i));
  }
  warp_barrier();
  for (int tile = 0; tile < kCount; ++tile) {
    for (unsigned i = 0; i < 4; ++i) {
      const Depth& row = rows[g + (8 * (i / 2))];
      const Depth& column = columns[tile][c + (i % 2)];
      std::array<float, 4> lanes{};  // Four sums, which the compiler can keep in one vector.
      for (unsigned k = 0; k < 16; k += 4) {
        for (unsigned lane = 0; lane < 4; ++lane) lanes[lane] += row[k + lane] * column[k + lane];
      }
      sums[tile].at[i / 2][i % 2] += (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
    }
  }
}

}  // namespace sluice::gpu
