#include "model/cpu/layer_steps.h"

#include <torch/csrc/autograd/custom_function.h>

#include <memory>

#include "model/cpu/attention.h"
#include "model/cpu/linear.h"
#include "model/cpu/pointwise.h"

namespace sluice::cpu {
namespace {

using torch::autograd::AutogradContext;
using Tensors = torch::autograd::variable_list;

// From the inputs and the output's gradient, to the inputs' gradients.
using Backward = std::function<Tensors(const Tensors&, const at::Tensor&)>;

struct Step : torch::autograd::Function<Step> {
  struct Saved : torch::CustomClassHolder {
    explicit Saved(Backward how) : backward(std::move(how)) {}
    Backward backward;
  };

  static at::Tensor forward(AutogradContext* context, at::TensorList inputs,
                            const std::function<at::Tensor()>& compute, const Backward& backward) {
    context->save_for_backward(inputs.vec());
    context->saved_data["how"] = c10::IValue::make_capsule(c10::make_intrusive<Saved>(backward));
    return compute();
  }

  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const auto saved = context->saved_data["how"].toCapsule();
    Tensors result = static_cast<Saved&>(*saved).backward(context->get_saved_variables(),
                                                          gradients[0].contiguous());
    result.resize(result.size() + 2);  // The two functions have none.
    return result;
  }
};

at::Tensor step(at::TensorList inputs, const std::function<at::Tensor()>& compute,
                const Backward& backward) {
  if (std::ranges::none_of(inputs, &at::Tensor::requires_grad)) return compute();
  return Step::apply(inputs, compute, backward);
}

}  // namespace

at::Tensor norm_step(const at::Tensor& input, const at::Tensor& weight, double epsilon) {
  return step(
      {input, weight}, [&] { return cpu::rms_norm(input, weight, epsilon); },
      [epsilon](const Tensors& x, const at::Tensor& gradient) -> Tensors {
        const auto [of_input, of_weight] = rms_norm_backward(x[0], x[1], epsilon, gradient);
        return {of_input, of_weight};
      });
}

at::Tensor rotation_step(const at::Tensor& heads, const at::Tensor& cos, const at::Tensor& sin) {
  return step(
      {heads}, [&] { return rotate(heads, cos, sin, 1); },
      [cos, sin](const Tensors& /*x*/, const at::Tensor& gradient) -> Tensors {
        return {rotate(gradient, cos, sin, -1)};
      });
}

at::Tensor swiglu_step(const at::Tensor& gate_up) {
  return step(
      {gate_up}, [&] { return swiglu(gate_up); },
      [](const Tensors& x, const at::Tensor& gradient) -> Tensors {
        return {swiglu_backward(x[0], gradient)};
      });
}

Attend attention_step(std::span<const Span> spans) {
  return [attention = std::make_shared<const Attention>(spans)](
             const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values) {
    return step(
        {queries, keys, values}, [&] { return attention->forward(queries, keys, values); },
        [attention](const Tensors& x, const at::Tensor& gradient) -> Tensors {
          const auto gradients = attention->backward(x[0], x[1], x[2], gradient);
          return {gradients.begin(), gradients.end()};
        });
  };
}

at::Tensor linear_step(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias) {
  const at::Tensor product = step(
      {input, weight}, [&] { return cpu::linear(input, weight); },
      [](const Tensors& x, const at::Tensor& gradient) -> Tensors {
        const at::Tensor& sum = x[1].is_leaf() ? x[1].grad() : at::Tensor();
        if (!sum.defined()) return {gradient.mm(x[1]), gradient.t().mm(x[0])};
        sum.addmm_(gradient.t(), x[0]);
        return {gradient.mm(x[1]), {}};
      });
  return bias.defined() ? product.add(bias) : product;
}

}  // namespace sluice::cpu
