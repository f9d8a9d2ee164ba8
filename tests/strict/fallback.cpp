// Every operator that the strict device has no code of its own for: it is checked as on CUDA, and
// then the CPU's kernel runs on the same memory.

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/zeros.h>
#include <torch/library.h>

#include <map>
#include <set>

#include "tests/strict/card.h"
#include "tests/strict/graphs.h"
#include "tests/strict/tensors.h"

namespace sluice::strict {
namespace {

// The host needs their results, or the size of them.
bool makes_host_wait(const std::string& name) {
  static const std::set<std::string> names{"aten::_local_scalar_dense", "aten::equal",
                                           "aten::nonzero", "aten::masked_select",
                                           "aten::_unique2"};
  return names.contains(name);
}

bool is_for_cublas(const std::string& name) {
  static const std::set<std::string> names{"aten::mm",      "aten::addmm", "aten::bmm",
                                           "aten::baddbmm", "aten::addmv", "aten::dot"};
  return names.contains(name);
}

void run_cpu_kernel(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
}

// During a capture the CPU's kernel runs on zeros, only to find the shapes of its results.
class Call {
 public:
  Call(const c10::OperatorHandle& op, torch::jit::Stack& stack)
      : op_(op), stack_(stack), name_(op.schema().name()) {}

  void run() {
    const auto& arguments = op_.schema().arguments();
    const std::size_t first = stack_.size() - arguments.size();
    torch::jit::Stack given;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const c10::AliasInfo* alias = arguments[i].alias_info();
      TORCH_CHECK(alias == nullptr || alias->isWrite(), "The strict device lacks the view ", name_);
      c10::IValue& value = stack_[first + i];
      TORCH_CHECK(!value.isGenerator(), name_, " was given the CPU's generator");
      if (value.isDevice()) value = at::Device(at::kCPU);
      if (is_capturing()) given.push_back(value);
      map_tensors(value,
                  [&](const at::Tensor& tensor) { return for_cpu(tensor, alias != nullptr); });
    }
    if (makes_host_wait(name_)) {
      count(&Counts::waits);
    } else if (!is_capturing()) {
      count(&Counts::launches);
    }
    run_cpu_kernel(op_, stack_);
    // An `out` argument may have come empty, for the operator to size.
    for (const auto& [impl, pair] : views_) {
      const auto& [tensor, view] = pair;
      if (tensor.sizes() != view.sizes()) on_host(tensor.resize_(view.sizes())).copy_(view);
    }
    for (std::size_t i = first; i < stack_.size(); ++i)
      map_tensors(stack_[i], [&](const at::Tensor& result) { return for_device(result); });
    if (is_capturing()) record(std::move(given), {stack_.begin() + first, stack_.end()});
  }

 private:
  static std::vector<at::Tensor> move_to_host(torch::jit::Stack& values) {
    std::vector<at::Tensor> all;
    for (c10::IValue& value : values)
      map_tensors(value,
                  [&](const at::Tensor& tensor) { return all.emplace_back(on_host(tensor)); });
    return all;
  }

  void record(torch::jit::Stack arguments, torch::jit::Stack results) const {
    move_to_host(arguments);
    launch([op = op_, arguments, targets = move_to_host(results)] {
      torch::jit::Stack stack = arguments;
      run_cpu_kernel(op, stack);
      const std::vector<at::Tensor> made = move_to_host(stack);
      for (std::size_t i = 0; i < made.size(); ++i) {
        if (made[i].const_data_ptr() != targets[i].const_data_ptr()) targets[i].copy_(made[i]);
      }
    });
  }

  static void map_tensors(c10::IValue& value, const auto& change) {
    if (value.isTensor() && value.toTensor().defined()) value = change(value.toTensor());
    if (!value.isTensorList() && !value.isOptionalTensorList()) return;
    auto list = value.toList().copy();
    for (std::size_t i = 0; i < list.size(); ++i) {
      c10::IValue item = list.get(i);
      map_tensors(item, change);
      list.set(i, item);
    }
    value = list;
  }

  // CUDA takes one kind of tensor from the host: a single value, for an elementwise operator.
  at::Tensor for_cpu(const at::Tensor& tensor, bool is_written) {
    if (tensor.is_cpu()) {
      const bool is_elementwise =
          op_.hasTag(at::Tag::pointwise) || name_.find("fill") != std::string::npos;
      TORCH_CHECK(tensor.dim() == 0 && is_elementwise && !is_written,
                  "Expected all tensors to be on the same device, but ", name_,
                  " was given one on the CPU");
      return tensor;
    }
    TORCH_CHECK(tensor.device() == device_.value_or(tensor.device()),
                "Expected all tensors to be on the same device, but ", name_,
                " was given two GPUs");
    TORCH_CHECK(tensor.is_floating_point() || !is_for_cublas(name_), name_,
                " is not implemented for ", tensor.scalar_type());
    device_ = tensor.device();
    auto& [original, view] = views_[tensor.unsafeGetTensorImpl()];
    if (view.defined()) return view;
    original = tensor;
    view = is_capturing() ? at::zeros(tensor.sizes(), tensor.scalar_type()) : on_host(tensor);
    return view;
  }

  [[nodiscard]] at::Tensor for_device(const at::Tensor& result) const {
    for (const auto& [impl, pair] : views_) {
      if (pair.second.is_same(result)) return pair.first;
    }
    return copy_to_device(result, device_.value_or(at::Device(at::kPrivateUse1)));
  }

  const c10::OperatorHandle& op_;
  torch::jit::Stack& stack_;
  const std::string& name_;
  std::optional<at::Device> device_;
  // Each tensor with its view, which is one however often it is an argument.
  std::map<c10::TensorImpl*, std::pair<at::Tensor, at::Tensor>> views_;
};

void run_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) { Call(op, *stack).run(); }

}  // namespace

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&run_on_cpu>());
}

}  // namespace sluice::strict
