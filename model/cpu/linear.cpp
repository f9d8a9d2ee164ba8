#include "model/cpu/linear.h"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <array>

#include "model/cpu/product.h"
#include "model/cpu/rows.h"

namespace sluice::cpu {
namespace {

constexpr std::int64_t kMostTokens = 128;
constexpr std::int64_t kOutputsAtOnce = 48;

// A library would first copy the whole weight into panels, which for a decode step's few tokens
// takes about as long as the product. This transposes the tokens instead, and reads the weight
// once.
at::Tensor linear_for_few_tokens(const at::Tensor& input, const at::Tensor& weight) {
  const std::int64_t tokens = input.size(0);
  const std::int64_t depth = input.size(1);
  const std::int64_t outputs = weight.size(0);
  const std::int64_t columns = in_whole_vectors(tokens);
  const at::Tensor across = at::empty({depth, columns}, at::kFloat);
  at::Tensor output = at::empty({tokens, outputs}, at::kFloat);
  const Rows<float> in(input);
  const Rows<float> weights(weight);
  const Rows<float> transposed(across);
  const Rows<float> out(output);
  constexpr std::int64_t kWorthThreads = 1 << 16;
#pragma omp parallel if (weight.numel() >= kWorthThreads)
  {
#pragma omp for schedule(static)
    for (std::int64_t k = 0; k < depth; ++k) {
      for (std::int64_t token = 0; token < columns; ++token)
        transposed[k][token] = token < tokens ? in[token][k] : 0;
    }
    alignas(64) std::array<float, kOutputsAtOnce * kMostTokens> block;
#pragma omp for schedule(guided)
    for (std::int64_t first = 0; first < outputs; first += kOutputsAtOnce) {
      const std::int64_t count = std::min(kOutputsAtOnce, outputs - first);
      multiply({count,
                depth,
                columns,
                {weights[first], weight.stride(0)},
                transposed[0],
                columns,
                block.data(),
                columns});
      for (std::int64_t token = 0; token < tokens; ++token) {
        for (std::int64_t i = 0; i < count; ++i)
          out[token][first + i] = block[(i * columns) + token];
      }
    }
  }
  return output;
}

}  // namespace

at::Tensor linear(const at::Tensor& input, const at::Tensor& weight) {
  const std::int64_t tokens = input.size(0);
  if (input.scalar_type() == at::kFloat && tokens > 1 && tokens <= kMostTokens) {
    return linear_for_few_tokens(input, weight);
  }
  return input.mm(weight.t());
}

}  // namespace sluice::cpu
