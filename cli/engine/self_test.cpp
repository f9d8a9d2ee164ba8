// Implements the self-test, which compares each tuned kernel with its plain twin, the reference
// implementation in ordinary LibTorch operations.

#include "cli/engine/self_test.h"

#include <c10/util/ScopeExit.h>
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

#include "cli/engine/kernel_exercises.h"
#include "gpu/decode_problem.h"
#include "gpu/out_of_memory.h"
#include "model/ops/differentiable.h"
#include "model/spec/working_set.h"
#include "runtime/base/clock.h"
#include "runtime/base/errors.h"

namespace sluice {
namespace {

// A few wrong values show up in the largest difference, and many slightly wrong values in the norm
// of the difference.
double relative_error(const at::Tensor& found, const at::Tensor& expected) {
  const at::Tensor wanted = expected.cpu().to(at::kDouble);
  const at::Tensor difference = found.cpu().to(at::kDouble).sub(wanted);
  const auto largest = difference.abs().max().div(wanted.abs().max()).item<double>();
  const auto overall = difference.norm().div(wanted.norm()).item<double>();
  return std::isfinite(largest + overall) ? std::max(largest, overall) : INFINITY;
}

// Returns the error of the result that is furthest over its tolerance.
KernelError compare(Kernel kernel, const ModelSpec& model, int block_size,
                    const at::TensorOptions& options) {
  const auto restore =
      c10::make_scope_exit([before = disabled_kernels()] { disabled_kernels() = before; });
  // The attention kernel is disabled because the decode kernel's twin would otherwise use that
  // tuned kernel.
  if (kernel == Kernel::kDecodeAttention) disabled_kernels().insert(Kernel::kAttention);
  const Tensors found = exercise(kernel, model, block_size, options);
  disabled_kernels().insert(kernel);
  const Tensors expected = exercise(kernel, model, block_size, options);
  KernelError worst{kernel, 0, 1};
  for (std::size_t i = 0; i < found.size(); ++i) {
    // A grouped matmul on a GPU rounds even the weights' gradient to the model's dtype.
    const auto type = kernel == Kernel::kGroupedMatmul ? options.dtype() : found[i].dtype();
    const KernelError next{kernel, relative_error(found[i], expected[i]),
                           type == at::kFloat ? 2e-4 : 3e-2};
    if (next.error / next.tolerance >= worst.error / worst.tolerance) worst = next;
  }
  return worst;
}

bool is_used(Kernel kernel, const ModelSpec& model, const at::TensorOptions& options) {
  if (kernel == Kernel::kDeltaRule) return model.delta_net() != nullptr;
  if (kernel == Kernel::kGroupedMatmul) return model.moe() != nullptr;
  if (kernel == Kernel::kFusedQkv) return fused_qkv_takes(model.attention());
  if (options.device().is_cpu())
    return kernel != Kernel::kDecodeAttention && kernel != Kernel::kGraph;
  if (kernel == Kernel::kDecodeAttention)
    return gpu::decode_kernel_takes(model.attention().head_dim);
  return kernel != Kernel::kAttention ||
         flash_attention_takes(model.attention().head_dim, options.dtype() == at::kBFloat16);
}

// Setting model.disable_kernels replaces the list, so the advice includes the kernels that are
// already disabled.
std::string advice_to_disable(std::set<Kernel> kernels) {
  kernels.insert(disabled_kernels().begin(), disabled_kernels().end());
  std::vector<std::string_view> names;
  std::ranges::transform(kernels, std::back_inserter(names), [](Kernel k) { return name_of(k); });
  const std::string list = fmt::to_string(fmt::join(names, ", "));
  return fmt::format(
      "Add model.disable_kernels={} to the command, to train with plain LibTorch code instead",
      names.size() == 1 ? list : "'[" + list + "]'");
}

}  // namespace

std::vector<KernelError> compare_kernels(const ModelSpec& model, int block_size,
                                         const at::TensorOptions& options,
                                         const std::string& card) {
  const auto restore =
      c10::make_scope_exit([before = disabled_kernels()] { disabled_kernels() = before; });
  std::vector<KernelError> errors;
  for (std::size_t index = 0; index < kKernelNames.size(); ++index) {
    const auto kernel = static_cast<Kernel>(index);
    try {
      if (!is_enabled(kernel) || !is_used(kernel, model, options)) continue;
      const KernelError& found = errors.emplace_back(compare(kernel, model, block_size, options));
      // Later exercises may use this kernel too, and their own must not get the blame.
      if (found.error > found.tolerance) disabled_kernels().insert(kernel);
    } catch (const std::exception& error) {
      if (is_out_of_memory(error)) throw;
      spdlog::error("{}", error.what());
      const std::string_view text = error.what();
      throw UserError("the self-test failed on {}: the {} kernel did not run ({}). {}", card,
                      name_of(kernel), text.substr(0, text.find('\n')),
                      advice_to_disable({kernel}));
    }
  }
  return errors;
}

void run_self_test(const ModelSpec& model, int block_size, const at::TensorOptions& options,
                   const std::string& card) {
  const Instant start = std::chrono::steady_clock::now();
  std::set<Kernel> wrong;
  std::vector<std::string> findings;
  for (const auto& [kernel, error, tolerance] : compare_kernels(model, block_size, options, card)) {
    spdlog::info("self-test: {} is within {:.1e} of its plain twin", name_of(kernel), error);
    if (error <= tolerance) continue;
    wrong.insert(kernel);
    findings.push_back(fmt::format(
        "the {} kernel differs from its plain twin by {:.2g}, where rounding explains {}",
        name_of(kernel), error, tolerance));
  }
  if (!wrong.empty()) {
    throw UserError("the self-test failed on {}: {}. {}", card, fmt::join(findings, "; "),
                    advice_to_disable(wrong));
  }
  spdlog::info("the self-test passed on {} in {:.2f} s", card,
               in_seconds(std::chrono::steady_clock::now() - start));
}

}  // namespace sluice
