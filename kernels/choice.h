#pragma once

#include <array>
#include <cstdint>
#include <set>
#include <string_view>

namespace sluice {

// The tuned kernels that a user can replace with their plain twins, which are reference
// implementations in ordinary LibTorch operations. Each name covers the backward pass too.
enum class Kernel : std::uint8_t {
  kRmsNorm,
  kRope,
  kSwiglu,
  kSoftmax,
  kAdamW,  // The kernels up to this one have their twins in model/ops/row_twins.cpp.
  kAttention,
  kDecodeAttention,
  kDeltaRule,
  kGroupedMatmul,
  kFusedQkv,
  kSampling,
  kGraph,  // This is no kernel, but it too has a twin: launching a step's kernels one by one.
};

inline constexpr std::array kKernelNames{
    "rms_norm",         "rope",       "swiglu",         "softmax",   "adamw",    "attention",
    "decode_attention", "delta_rule", "grouped_matmul", "fused_qkv", "sampling", "cuda_graph"};

// On a GPU, the sums of these depend on the batch or on the order of threads, so a reproducible
// trial runs their twins.
inline constexpr std::array kUnrepeatableOnGpus{Kernel::kAttention, Kernel::kDecodeAttention,
                                                Kernel::kGroupedMatmul, Kernel::kGraph};

inline std::string_view name_of(Kernel kernel) {
  return kKernelNames.at(static_cast<std::size_t>(kernel));
}

// Returns the kernels whose plain twins this process runs instead. The set is global because
// autograd's threads read it, so change it only while nothing is being computed.
inline std::set<Kernel>& disabled_kernels() {
  static std::set<Kernel> disabled;
  return disabled;
}

// NOLINTNEXTLINE(readability-container-contains): nvcc reads this file as C++17.
inline bool is_enabled(Kernel kernel) { return disabled_kernels().count(kernel) == 0; }

}  // namespace sluice
