// Each kernel beside its plain twin, by the self-test's own comparison. On the strict device that
// runs the CUDA kernels' sources, and tests/python/models/test_strict_device.py does so under
// sanitizers.

#include "cli/engine/self_test.h"
#include "tests/support/model_shape.h"
#include "tests/tensor/twins.h"

namespace sluice {
namespace {

void check_kernels(const ModelShape& model, int block_size, Precision precision,
                   const std::set<Kernel>& left_out) {
  const KernelChoice choice(left_out);
  const auto errors =
      compare_kernels(model.spec(), block_size, compute_options(precision, test_gpu()), "");
  // A CPU has no decode kernel and no graphs, and in float32 a GPU has no FlashAttention.
  const bool lacks_one =
      !left_out.contains(Kernel::kAttention) && (!test_gpu() || precision == Precision::kFloat32);
  const int unused =
      (lacks_one ? 1 : 0) + (test_gpu() ? 0 : 1) + (model.delta_net ? 0 : 1) + (model.moe ? 0 : 1);
  REQUIRE(errors.size() == kKernelNames.size() - left_out.size() - unused);
  for (const auto& [kernel, error, tolerance] : errors) {
    INFO(name_of(kernel));
    CHECK(error <= tolerance / 2);  // A launch must never fail over rounding.
  }
}

void check_mixers(const ModelShape& model, int block_size, Precision precision) {
  using enum Kernel;
  check_kernels(model, block_size, precision,
                {kRmsNorm, kRope, kSwiglu, kSoftmax, kAdamW, kSampling});
}

TEST_CASE("every row kernel matches its twin at ragged sizes", "[device][kernels]") {
  // Less than a warp, several warps, and more than a block of threads takes in one round.
  const std::int64_t width = GENERATE(5, 301, 4611);
  ModelShape model;
  model.vocabulary = model.hidden = model.intermediate = width;
  model.heads = model.kv_heads = 1;
  model.head_dim = (width / 2 * 2) + 2;
  model.qkv_bias = model.qk_norm = width > 5;
  check_kernels(model, 16, GENERATE(precisions()), {Kernel::kAttention, Kernel::kDecodeAttention});
}

TEST_CASE("attention matches its twin with 1 to 8 heads for each KV head", "[device][kernels]") {
  const int sharers = GENERATE(1, 2, 3, 4, 5, 6, 7, 8, 12);
  ModelShape model;
  model.kv_heads = 1 + (sharers % 2);
  model.heads = model.kv_heads * sharers;
  model.head_dim = std::array{128, 8, 72, 64}[sharers % 4];
  check_mixers(model, std::array{16, 1, 7, 200, 16}[sharers % 5], GENERATE(precisions()));
}

TEST_CASE("attention matches its twin with wide heads and a window", "[device][kernels]") {
  const ModelShape model{
      .layers = 2, .heads = GENERATE(1, 3, 8), .kv_heads = 1, .head_dim = 256, .window = 512};
  check_mixers(model, 16, GENERATE(precisions()));
}

TEST_CASE("the delta rule and the experts match their twins", "[device][kernels]") {
  const ModelShape model{
      .hidden = 72,
      .layers = 2,
      .heads = 1,
      .kv_heads = 1,
      .head_dim = 8,
      .moe = MoeSpec{8, 2, 40},
      .delta_net = GENERATE(DeltaNetSpec{1, 2, 128, 128, 4}, DeltaNetSpec{3, 3, 11, 45, 2})};
  check_mixers(model, 16, GENERATE(precisions()));
}

TEST_CASE("the self-test passes at the sizes of Qwen2.5-1.5B", "[device]") {
  ModelShape model;
  model.vocabulary = 151'936;
  model.hidden = 1536;
  model.intermediate = 8960;
  model.heads = 12;
  model.kv_heads = 2;
  model.head_dim = 128;
  check_kernels(model, 16, GENERATE(precisions()), {});
}

}  // namespace
}  // namespace sluice
