// Implements the plain twins of the row kernels: reference implementations in ordinary LibTorch
// operations, which test the tuned kernels and can replace them.

#include "model/ops/row_twins.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/gelu_backward.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/silu_backward.h>

#include <algorithm>

#include "model/spec/working_set.h"
#include "runtime/base/errors.h"

namespace sluice {
namespace {

using kernels::Matrix;

// Some consecutive rows of a kernel's matrices, as tensors over the kernel's own memory.
struct RowBlock {
  std::int64_t first;
  std::int64_t count;
  at::TensorOptions options;

  [[nodiscard]] at::Tensor view(Matrix matrix, std::int64_t width, at::ScalarType type) const {
    char* start =
        static_cast<char*>(matrix.start) + (first * matrix.stride * at::elementSize(type));
    return at::from_blob(start, {count, width}, {matrix.stride, 1}, options.dtype(type));
  }
  [[nodiscard]] at::Tensor values(Matrix matrix, std::int64_t width) const {
    return view(matrix, width, options.dtype().toScalarType());
  }
  [[nodiscard]] at::Tensor read(Matrix matrix, std::int64_t width) const {
    return values(matrix, width).to(at::kFloat);
  }
  [[nodiscard]] at::Tensor floats(Matrix matrix, std::int64_t width) const {
    return view(matrix, width, at::kFloat);
  }
  template <class T>
  [[nodiscard]] at::Tensor array(const T* start, std::int64_t width = 1) const {
    return view({const_cast<T*>(start), width}, width, c10::CppTypeToScalarType<T>::value);
  }
};

struct Twins {
  std::int64_t rows;
  at::TensorOptions options;

  void in_blocks(std::int64_t count, std::int64_t width, auto work) const {
    const std::int64_t at_once = std::max<std::int64_t>(1, kMaxTwinValues / width);
    for (std::int64_t first = 0; first < count; first += at_once)
      work(RowBlock{first, std::min(at_once, count - first), options});
  }

  [[nodiscard]] at::Tensor weight_of(const kernels::Norm& k) const {
    return RowBlock{0, 1, options}.read(k.weight, k.width) + k.offset;
  }
  static at::Tensor inverse_rms(const at::Tensor& x, const kernels::Norm& k) {
    return x.square().mean(1, /*keepdim=*/true).add(k.epsilon).rsqrt();
  }

  void operator()(const kernels::Norm& k) const {
    in_blocks(rows, k.width, [&](const RowBlock& block) {
      const at::Tensor x = block.read(k.input, k.width);
      block.values(k.output, k.width).copy_(x * inverse_rms(x, k) * weight_of(k));
    });
  }

  void operator()(const kernels::AddNorm& k) const {
    const int width = k.norm.width;
    in_blocks(rows, width, [&](const RowBlock& block) {
      block.values(k.norm.input, width)
          .copy_(block.values(k.residual, width) + block.values(k.update, width));
    });
    (*this)(k.norm);
  }

  // The caller adds up the rows of `weight_sums`, so the first row can take the whole sum.
  void operator()(const kernels::NormBackward& k) const {
    const int width = k.norm.width;
    in_blocks(k.input_rows, width, [&](const RowBlock& block) {
      const at::Tensor x = block.read(k.norm.input, width);
      const at::Tensor dy = block.read(k.norm.output, width);
      const at::Tensor scale = inverse_rms(x, k.norm);
      const at::Tensor normed = x * scale;
      const at::Tensor dn = dy * weight_of(k.norm);
      RowBlock{0, 1, options}.floats(k.weight_sums, width).add_((dy * normed).sum(0));
      block.values(k.input_gradient, width)
          .copy_(scale * (dn - (normed * (dn * normed).mean(1, /*keepdim=*/true))));
    });
  }

  void operator()(const kernels::Rotate& k) const {
    const int width = k.heads * k.head_dim;
    in_blocks(rows / k.heads, width, [&](const RowBlock& block) {
      const auto x = block.read(k.input, width)
                         .unflatten(1, {k.heads, -1})
                         .tensor_split({k.half, 2L * k.half}, 2);
      const at::Tensor cos = block.floats(k.cos, k.half).unsqueeze(1);
      const at::Tensor sin = block.floats(k.sin, k.half).unsqueeze(1) * k.sign;
      block.values(k.output, width)
          .copy_(at::cat({(x[0] * cos) - (x[1] * sin), (x[1] * cos) + (x[0] * sin), x[2]}, 2)
                     .flatten(1));
    });
  }

  static at::Tensor activation(const kernels::Swiglu& k, const at::Tensor& gate) {
    return k.cubic == 0 ? at::silu(gate) : at::gelu(gate, "tanh");
  }

  void operator()(const kernels::Swiglu& k) const {
    in_blocks(rows, 2L * k.width, [&](const RowBlock& block) {
      const auto x = block.read(k.gate_up, 2L * k.width).chunk(2, 1);
      block.values(k.output, k.width).copy_(activation(k, x[0]) * x[1]);
    });
  }

  void operator()(const kernels::SwigluBackward& k) const {
    const std::int64_t width = k.swiglu.width;
    in_blocks(rows, 2 * width, [&](const RowBlock& block) {
      const auto x = block.read(k.swiglu.gate_up, 2 * width).chunk(2, 1);
      const at::Tensor dy = block.read(k.swiglu.output, width);
      const at::Tensor of_gate = k.swiglu.cubic == 0 ? at::silu_backward(dy * x[1], x[0])
                                                     : at::gelu_backward(dy * x[1], x[0], "tanh");
      block.values(k.input_gradient, 2 * width)
          .copy_(at::cat({of_gate, dy * activation(k.swiglu, x[0])}, 1));
    });
  }

  void operator()(const kernels::SoftmaxMass& k) const {
    const int padding = (k.runs * k.run_length) - k.vocabulary;
    in_blocks(rows / k.runs, k.vocabulary, [&](const RowBlock& block) {
      const at::Tensor runs =
          at::constant_pad_nd(block.floats(k.logits, k.vocabulary), {0, padding}, -INFINITY)
              .unflatten(1, {k.runs, -1});
      const at::Tensor largest = runs.amax(2, /*keepdim=*/true).clamp_min(-FLT_MAX);
      const at::Tensor temperatures = block.floats(k.temperatures, 1).unsqueeze(2);
      block.array(k.largest, k.runs).copy_(largest.squeeze(2));
      block.array(k.mass, k.runs).copy_(((runs - largest) / temperatures).exp().sum(2));
    });
  }

  static at::Tensor logprobs_of(const kernels::SoftmaxMass& k, const RowBlock& block) {
    const at::Tensor x = block.floats(k.logits, k.vocabulary) / block.floats(k.temperatures, 1);
    return x - x.logsumexp(1, /*keepdim=*/true);  // This sums more exactly than log_softmax.
  }

  void operator()(const kernels::SoftmaxEntropy& k) const {
    in_blocks(rows, k.softmax.vocabulary, [&](const RowBlock& block) {
      const at::Tensor logprobs = logprobs_of(k.softmax, block);
      block.array(k.entropies).copy_(-(logprobs.exp() * logprobs).sum(1, /*keepdim=*/true));
    });
  }

  void operator()(const kernels::SoftmaxBackward& k) const {
    in_blocks(rows, k.softmax.vocabulary, [&](const RowBlock& block) {
      const at::Tensor logprobs = logprobs_of(k.softmax, block);
      const at::Tensor chances = logprobs.exp();
      const at::Tensor grads = block.array(k.grads);
      const at::Tensor gradient = (chances * -grads).scatter_add_(1, block.array(k.targets), grads);
      if (k.entropies != nullptr) {
        gradient.sub_(chances * (logprobs + block.array(k.entropies)) *
                      block.array(k.entropy_grads));
      }
      block.values(k.gradient, k.softmax.vocabulary)
          .copy_(gradient / block.floats(k.softmax.temperatures, 1));
    });
  }

  void operator()(const kernels::AdamWUpdate& k) const {
    in_blocks(k.count, 1, [&](const RowBlock& block) {
      const at::Tensor g = block.array(k.gradient) * k.gradient_scale;
      const at::Tensor m = block.array(k.first_moment).lerp_(g, k.one_minus_beta1);
      const at::Tensor v = block.array(k.second_moment).lerp_(g.square(), k.one_minus_beta2);
      const at::Tensor w = block.array(k.master);
      w.sub_((w * k.decay) + (m * k.step_size / ((v.sqrt() * k.deviation_scale) + k.epsilon)));
      block.array(k.gradient).zero_();
      if (k.working != nullptr) block.values({k.working, 1}, 1).copy_(w);
    });
  }

  // While these are disabled, their callers take another way.
  void operator()(const kernels::FusedQkv& k) const { INVARIANT(is_enabled(k.kKernel)); }
  void operator()(const kernels::Draw& k) const { INVARIANT(is_enabled(k.kKernel)); }
  void operator()(const kernels::ConvStep& k) const { INVARIANT(is_enabled(k.kKernel)); }
  void operator()(const kernels::DeltaStep& k) const { INVARIANT(is_enabled(k.kKernel)); }
};

}  // namespace

void run_plain_twin(const kernels::RowKernel& kernel, std::int64_t rows,
                    const at::TensorOptions& options) {
  std::visit(Twins{rows, options}, kernel);
}

}  // namespace sluice
