#include <c10/util/BFloat16.h>

#include <array>
#include <mutex>
#include <stdexcept>

#include "tests/strict/cuda_on_cpu.h"

// NOLINTBEGIN(bugprone-reserved-identifier): these names are CUDA's.
#define __global__
#define __device__
#define __launch_bounds__(...)
#define __shared__ static

namespace sluice::gpu {
namespace {

// Shuffles take turns with two arrays, so that one barrier is enough for each.
float __shfl_xor_sync(unsigned /*mask*/, float value, unsigned distance) {
  static std::array<std::array<float, kMaxBlockThreads>, 2> offered;
  static std::array<unsigned, kMaxBlockThreads> turns;
  const unsigned thread = threadIdx.x;
  auto& values = offered[turns[thread]++ % 2];
  values[thread] = value;
  warp_barrier();
  return values[thread ^ distance];
}

void __syncthreads() { block_barrier(); }
void __syncwarp() { warp_barrier(); }

}  // namespace
}  // namespace sluice::gpu
// NOLINTEND(bugprone-reserved-identifier)

#include "gpu/grids.h"
#include "tests/strict/card.h"
#include "tests/strict/graphs.h"
#include "tests/strict/kernels.h"
#include "tests/strict/tensor_cores.h"

namespace sluice::strict {
namespace {

// Each gives a kernel the host's addresses of its memory. A pointer that is left out crashes it.
template <class T>
void translate(T*& pointer) {
  pointer = reach(pointer);
  note_used(pointer);
}
void translate(kernels::Matrix& matrix) { translate(matrix.start); }
void translate(kernels::Norm& k);
void translate(kernels::Swiglu& k);
void translate(kernels::SoftmaxMass& k);
void translate_all(auto&... fields) { (translate(fields), ...); }

void translate(kernels::Norm& k) { translate_all(k.input, k.weight, k.output); }
void translate(kernels::AddNorm& k) { translate_all(k.residual, k.update, k.norm); }
void translate(kernels::FusedQkv& k) {
  translate_all(k.input, k.bias, k.query_norm, k.key_norm, k.cos, k.sin, k.slots, k.queries, k.keys,
                k.values);
}
void translate(kernels::NormBackward& k) { translate_all(k.norm, k.input_gradient, k.weight_sums); }
void translate(kernels::Rotate& k) { translate_all(k.input, k.cos, k.sin, k.output); }
void translate(kernels::Swiglu& k) { translate_all(k.gate_up, k.output); }
void translate(kernels::SwigluBackward& k) { translate_all(k.swiglu, k.input_gradient); }
void translate(kernels::SoftmaxMass& k) {
  translate_all(k.logits, k.temperatures, k.largest, k.mass);
}
void translate(kernels::SoftmaxEntropy& k) { translate_all(k.softmax, k.entropies); }
void translate(kernels::SoftmaxBackward& k) {
  translate_all(k.softmax, k.gradient, k.targets, k.grads, k.entropies, k.entropy_grads);
}
void translate(kernels::Draw& k) { translate_all(k.softmax, k.temperatures, k.uniforms, k.output); }
void translate(kernels::AdamWUpdate& k) {
  translate_all(k.master, k.gradient, k.first_moment, k.second_moment, k.working);
}

void translate(kernels::ConvStep& k) {
  translate_all(k.sequences, k.input, k.weight, k.history, k.output);
}
void translate(kernels::DeltaStep& k) {
  translate_all(k.sequences, k.qkv, k.log_decay, k.beta, k.memory, k.scratch, k.output);
}

std::mutex one_at_a_time;  // As on one stream.

struct Emulation {
  static constexpr int kMostDecodeBlocks = 2;

  bool is_broken;  // Then the last block is left out.

  template <class Argument>
  void operator()(void (*kernel)(Argument), gpu::Grid grid, const Argument& argument) const {
    if (grid.blocks_x < 1 || grid.blocks_x > INT32_MAX || grid.blocks_y < 1 ||
        grid.blocks_y > UINT16_MAX || grid.threads < 1 || grid.threads > gpu::kMaxBlockThreads ||
        grid.threads % gpu::kWarpThreads != 0) {
      throw std::runtime_error("a kernel has an invalid configuration");
    }
    const std::int64_t blocks = (grid.blocks_x * grid.blocks_y) - (is_broken ? 1 : 0);
    launch([=] {
      const std::scoped_lock lock(one_at_a_time);
      gpu::run_threads(grid.threads, [&] {
        gpu::blockDim.x = grid.threads;
        gpu::gridDim.x = grid.blocks_x;
        for (std::int64_t block = 0; block < blocks; ++block) {
          gpu::blockIdx = {static_cast<unsigned>(block % grid.blocks_x),
                           static_cast<unsigned>(block / grid.blocks_x)};
          kernel(argument);
          gpu::block_barrier();  // The next block has the same shared memory.
        }
      });
    });
  }
};

}  // namespace

void emulate(kernels::RowKernel kernel, kernels::Extent extent) {
  std::visit(
      [&](auto& chosen) {
        translate(chosen);
        gpu::launch_rows<c10::BFloat16>(chosen, extent, Emulation{is_broken(chosen.kKernel)});
      },
      kernel);
}

void emulate(gpu::DecodeProblem problem, bool bfloat16) {
  translate_all(problem.queries, problem.keys, problem.values, problem.output, problem.partials,
                problem.logsumexps, problem.sequences, problem.tasks, problem.tables);
  gpu::launch_decode<c10::BFloat16>(problem, bfloat16,
                                    Emulation{is_broken(Kernel::kDecodeAttention)});
}

}  // namespace sluice::strict
