#include "model/ops/differentiable.h"

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

namespace sluice {
namespace {

using torch::autograd::AutogradContext;

struct Operation : torch::autograd::Function<Operation> {
  struct Saved : torch::CustomClassHolder {
    explicit Saved(BackwardOfSeveral how) : backward(std::move(how)) {}
    BackwardOfSeveral backward;
  };

  static Tensors forward(AutogradContext* context, at::TensorList inputs,
                         const std::function<Tensors()>& compute,
                         const BackwardOfSeveral& backward) {
    context->save_for_backward(inputs.vec());
    context->saved_data["how"] = c10::IValue::make_capsule(c10::make_intrusive<Saved>(backward));
    return compute();
  }

  static Tensors backward(AutogradContext* context, Tensors gradients) {
    const auto saved = context->saved_data["how"].toCapsule();
    for (at::Tensor& gradient : gradients) gradient = gradient.contiguous();
    Tensors result =
        static_cast<Saved&>(*saved).backward(context->get_saved_variables(), gradients);
    result.resize(result.size() + 2);  // The two function arguments have no gradient.
    return result;
  }
};

bool needs_gradient(at::TensorList inputs) {
  return std::ranges::any_of(inputs, &at::Tensor::requires_grad);
}

}  // namespace

at::Tensor differentiable(at::TensorList inputs, const std::function<at::Tensor()>& compute,
                          const Backward& backward) {
  if (!needs_gradient(inputs)) return compute();
  return differentiable_outputs(
      inputs, [&] { return Tensors{compute()}; },
      [backward](const Tensors& x, const Tensors& gradients) {
        return backward(x, gradients[0]);
      })[0];
}

Tensors differentiable_outputs(at::TensorList inputs, const std::function<Tensors()>& compute,
                               const BackwardOfSeveral& backward) {
  return needs_gradient(inputs) ? Operation::apply(inputs, compute, backward) : compute();
}

Tensors recomputed(const Tensors& inputs, const std::function<Tensors(const Tensors&)>& compute) {
  return differentiable_outputs(
      inputs, [&] { return compute(inputs); },
      [compute](const Tensors& x, const Tensors& gradients) {
        const at::AutoGradMode record(true);
        Tensors leaves;
        for (const at::Tensor& input : x) leaves.push_back(input.detach().requires_grad_());
        return torch::autograd::grad(compute(leaves), leaves, gradients);
      });
}

}  // namespace sluice
