// The operators that Sluice uses and that LibTorch has for CUDA alone. Each makes the checks that
// CUDA's makes, takes the device memory that CUDA's takes, and computes in float32 on the CPU.

#include <ATen/TensorOperators.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu_backward.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>
#include <torch/library.h>

#include <cmath>

#include "runtime/base/number.h"
#include "tests/strict/card.h"
#include "tests/strict/graphs.h"
#include "tests/strict/tensors.h"

namespace sluice::strict {
namespace {

using at::Tensor;
using MaybeTensor = std::optional<Tensor>;
using Window = std::optional<std::int64_t>;

void check_one_gpu(std::initializer_list<Tensor> tensors) {
  for (const Tensor& tensor : tensors) {
    TORCH_CHECK(!tensor.is_cpu() && tensor.device() == tensors.begin()->device(),
                "Expected all tensors to be on the same device");
  }
}

bool is_half(const Tensor& tensor) {
  return tensor.scalar_type() == at::kBFloat16 || tensor.scalar_type() == at::kHalf;
}

Tensor floats_of(const Tensor& tensor) { return on_host(tensor).to(at::kFloat); }

// ---- Products whose result has another type

void check_matmul(const Tensor& left, const Tensor& right, at::ScalarType type) {
  check_one_gpu({left, right});
  TORCH_CHECK(left.scalar_type() == right.scalar_type(), "The matrices' types differ");
  TORCH_CHECK(left.is_floating_point(), "cuBLAS multiplies no integers");
  TORCH_CHECK(type == left.scalar_type() || (type == at::kFloat && is_half(left)),
              "out_dtype must be the matrices' type, or float32 if theirs has 16 bits");
}

Tensor mm_dtype(const Tensor& left, const Tensor& right, at::ScalarType type) {
  check_matmul(left, right, type);
  Tensor result = at::empty({left.size(0), right.size(1)}, left.options().dtype(type));
  launch([a = on_host(left), b = on_host(right), out = on_host(result)] {
    out.copy_(is_half(a) ? floats_of(a).mm(floats_of(b)) : a.mm(b));
  });
  return result;
}

// The CPU has this one too, but in bfloat16 it is very slow without instructions for that type.
Tensor mm(const Tensor& left, const Tensor& right) {
  return mm_dtype(left, right, left.scalar_type());
}

Tensor& addmm_dtype_out(const Tensor& self, const Tensor& left, const Tensor& right,
                        at::ScalarType type, const at::Scalar& beta, const at::Scalar& alpha,
                        Tensor& out) {
  check_matmul(left, right, type);
  check_one_gpu({self, left, out});
  TORCH_CHECK(out.scalar_type() == type, "out_dtype must be the type of `out`");
  TORCH_CHECK(self.scalar_type() == type || self.scalar_type() == left.scalar_type(),
              "`self` must have out_dtype, or the matrices' type");
  count(&Counts::launches);
  on_host(out).copy_(floats_of(self).mul(beta).add_(floats_of(left).mm(floats_of(right)), alpha));
  return out;
}

// ---- The grouped matmul, in the two forms that a mixture of experts takes

void check_grouped_operand(const Tensor& matrix) {
  TORCH_CHECK(matrix.scalar_type() == at::kBFloat16, "A grouped matmul takes only bfloat16");
  TORCH_CHECK(matrix.stride(-1) == 1 || matrix.stride(-2) == 1, "Invalid strides");
  const std::int64_t other = matrix.stride(matrix.stride(-1) == 1 ? -2 : -1);
  TORCH_CHECK(other % 8 == 0 && (matrix.dim() == 2 || matrix.stride(0) % 8 == 0),
              "strides should be multiple of 16 bytes");
  TORCH_CHECK(reinterpret_cast<std::uintptr_t>(matrix.const_data_ptr()) % 16 == 0,
              "expected data_ptr to be aligned to 16 bytes");
}

// If `right` has a matrix for each group, `offsets` cuts the rows of `left`. Otherwise it cuts the
// depth, and each group has a result of its own.
Tensor grouped_mm(const Tensor& left, const Tensor& right, const MaybeTensor& offsets,
                  const MaybeTensor& bias, std::optional<at::ScalarType> type) {
  TORCH_CHECK(offsets && !bias && !type && left.dim() == 2, "The strict device lacks this form");
  check_one_gpu({left, right, *offsets});
  TORCH_CHECK(offsets->scalar_type() == at::kInt, "Offsets have to be int32");
  for (const Tensor& operand : {left, right}) check_grouped_operand(operand);
  // If the groups cut a contiguous dimension, CUDA's kernel asserts that each has a multiple of 8.
  TORCH_CHECK(right.dim() == 3 ? left.stride(1) == 1 : left.stride(0) == 1 && right.stride(1) == 1,
              "The strict device takes groups only along a dimension that is not contiguous");
  Tensor result = right.dim() == 3
                      ? at::empty({left.size(0), right.size(2)}, left.options())
                      : at::empty({offsets->numel(), left.size(0), right.size(1)}, left.options());
  launch(
      [a = on_host(left), b = on_host(right), bounds = on_host(*offsets), out = on_host(result)] {
        const auto* ends = bounds.const_data_ptr<int>();
        std::vector<Tensor> parts;
        for (std::int64_t group = 0, first = 0; group < bounds.numel(); first = ends[group++]) {
          const auto cut = [&](const Tensor& all, int dim) {
            return floats_of(all.slice(dim, first, ends[group]));
          };
          parts.push_back(b.dim() == 3 ? cut(a, 0).mm(floats_of(b[group]))
                                       : cut(a, 1).mm(cut(b, 0)).unsqueeze(0));
        }
        out.copy_(at::cat(parts).mul_(is_broken(Kernel::kGroupedMatmul) ? 1.2 : 1));
      });
  return result;
}

// ---- FlashAttention, in its variable-length form

// A sequence's queries with some of its keys. The CPU's operator aligns a causal mask with the
// first key, so the keys that all of the queries see are a block of their own, with no mask.
struct KeyBlock {
  std::int64_t first_query;
  std::int64_t queries;
  std::int64_t first_key;
  std::int64_t keys;
  bool is_causal;
  Tensor mask{};  // With a sliding window, this is added to the scores.

  [[nodiscard]] MaybeTensor mask_if_any() const { return mask.defined() ? mask : MaybeTensor(); }
  // That operator takes [1, heads, tokens, head_dim].
  [[nodiscard]] Tensor of_queries(const Tensor& all) const {
    return all.narrow(0, first_query, queries).transpose(0, 1).unsqueeze(0);
  }
  [[nodiscard]] Tensor of_keys(const Tensor& all) const {
    return all.narrow(0, first_key, keys).transpose(0, 1).unsqueeze(0);
  }
};

// Cuts a sequence into runs of queries, each with the keys that any of its queries sees. A query
// sees its own key and `left` earlier ones.
void add_sliding_blocks(const KeyBlock& sequence, std::int64_t left,
                        std::vector<KeyBlock>& blocks) {
  constexpr std::int64_t kQueriesAtOnce = 256;
  for (std::int64_t done = 0; done < sequence.queries; done += kQueriesAtOnce) {
    const std::int64_t queries = std::min(kQueriesAtOnce, sequence.queries - done);
    const std::int64_t own_key = sequence.keys - sequence.queries + done;
    const std::int64_t before = std::min(left, own_key);
    const Tensor unseen = at::full({queries, before + queries}, -INFINITY);
    blocks.push_back({sequence.first_query + done, queries, sequence.first_key + own_key - before,
                      before + queries, false,
                      unseen.triu(before + 1) + unseen.tril(before - left - 1)});
  }
}

void check_flash_operand(const Tensor& tensor, const Tensor& queries) {
  check_one_gpu({tensor, queries});
  TORCH_CHECK(is_half(tensor) && tensor.dtype() == queries.dtype(),
              "FlashAttention takes tensors of one type, which is float16 or bfloat16");
  TORCH_CHECK(tensor.dim() == 3 && tensor.size(2) == queries.size(2), "The shapes do not agree");
  TORCH_CHECK(tensor.stride(2) == 1, "The last dimension must be contiguous");
  // CUDA's operator does not check this, and its kernel faults.
  TORCH_CHECK(reinterpret_cast<std::uintptr_t>(tensor.const_data_ptr()) % 16 == 0 &&
                  tensor.stride(0) % 8 == 0 && tensor.stride(1) % 8 == 0,
              "misaligned address");
}

std::vector<KeyBlock> checked_blocks(const Tensor& q, const Tensor& k, const Tensor& v,
                                     const Tensor& query_bounds, const Tensor& key_bounds,
                                     std::int64_t max_q, std::int64_t max_k, Window left,
                                     Window right, bool is_causal, bool is_plain) {
  TORCH_CHECK(is_plain && right.value_or(0) == 0 && (is_causal || !left),
              "The strict device's FlashAttention has no option but a causal mask and its window");
  for (const Tensor& operand : {q, k, v}) check_flash_operand(operand, q);
  TORCH_CHECK(q.size(2) % 8 == 0 && q.size(2) <= 256, "The head size is not FlashAttention's");
  TORCH_CHECK(k.sizes() == v.sizes() && q.size(1) % k.size(1) == 0, "The heads do not agree");
  for (const Tensor& bounds : {query_bounds, key_bounds}) {
    check_one_gpu({bounds, q});
    TORCH_CHECK(bounds.scalar_type() == at::kInt && bounds.is_contiguous(),
                "cu_seqlens must be contiguous, and int32");
    TORCH_CHECK(bounds.numel() > 1 && bounds.numel() == query_bounds.numel(),
                "cu_seqlens must have one more entry than there are sequences, and at least two");
  }
  const auto* q_ends = static_cast<const int*>(host_address(query_bounds.const_data_ptr()));
  const auto* k_ends = static_cast<const int*>(host_address(key_bounds.const_data_ptr()));
  std::vector<KeyBlock> blocks;
  for (std::int64_t i = 0; i + 1 < query_bounds.numel(); ++i) {
    const std::int64_t queries = q_ends[i + 1] - q_ends[i];
    const std::int64_t keys = k_ends[i + 1] - k_ends[i];
    // CUDA's operator does not check this either, and leaves the rest out.
    TORCH_CHECK(queries <= max_q && keys <= max_k, "A sequence is too long");
    TORCH_CHECK(queries > 0 && keys >= (is_causal ? queries : 1), "A sequence has too few tokens");
    if (!is_causal) {
      blocks.push_back({q_ends[i], queries, k_ends[i], keys, false});
      continue;
    }
    if (left) {
      add_sliding_blocks({q_ends[i], queries, k_ends[i], keys, false}, *left, blocks);
      continue;
    }
    if (keys > queries) blocks.push_back({q_ends[i], queries, k_ends[i], keys - queries, false});
    blocks.push_back({q_ends[i], queries, k_ends[i + 1] - queries, queries, true});
  }
  count(&Counts::launches);
  return blocks;
}

Tensor for_each_head(const Tensor& keys, const Tensor& queries) {
  return floats_of(keys).repeat_interleave(queries.size(1) / keys.size(1), 1);
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> flash_forward(
    const Tensor& q, const Tensor& k, const Tensor& v, const MaybeTensor& query_bounds,
    const MaybeTensor& key_bounds, std::int64_t max_q, std::int64_t max_k, double dropout,
    bool is_causal, bool debug_mask, std::optional<double> scale, Window left, Window right,
    const MaybeTensor& used_keys, const MaybeTensor& alibi) {
  const bool is_plain =
      dropout == 0 && !debug_mask && !used_keys && !alibi && query_bounds && key_bounds;
  const auto blocks =
      checked_blocks(q, k, v, query_bounds.value_or(Tensor()), key_bounds.value_or(Tensor()), max_q,
                     max_k, left, right, is_causal, is_plain);
  if (is_broken(Kernel::kAttention)) scale = 1.2 / std::sqrt(q.size(2));
  const std::array all{floats_of(q), for_each_head(k, q), for_each_head(v, q)};
  const Tensor sums = at::zeros(q.sizes());
  const Tensor totals = at::full({q.size(1), q.size(0)}, -INFINITY);
  for (const KeyBlock& block : blocks) {
    const auto [out, lse] = at::_scaled_dot_product_flash_attention_for_cpu(
        block.of_queries(all[0]), block.of_keys(all[1]), block.of_keys(all[2]), 0, block.is_causal,
        block.mask_if_any(), scale);
    const Tensor total = block.of_queries(totals.t());
    total.copy_(total.logaddexp(lse));
    block.of_queries(sums).lerp_(out, lse.sub(total).exp().unsqueeze(3));
  }
  const Tensor output = copy_to_device(sums.to(q.dtype()), q.device());
  const Tensor logsumexp = copy_to_device(totals, q.device());
  const auto state = q.options().dtype(at::kUInt64);
  return {output, logsumexp, at::empty({2}, state), at::empty({}, state),
          at::empty({0}, q.options())};
}

std::tuple<Tensor, Tensor, Tensor> flash_backward(
    const Tensor& gradient, const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& output,
    const Tensor& logsumexp, const Tensor& query_bounds, const Tensor& key_bounds,
    std::int64_t max_q, std::int64_t max_k, double dropout, bool is_causal,
    const Tensor& /*random_state*/, const Tensor& /*unused*/, std::optional<double> scale,
    Window left, Window right) {
  const auto blocks = checked_blocks(q, k, v, query_bounds, key_bounds, max_q, max_k, left, right,
                                     is_causal, dropout == 0);
  for (const Tensor& operand : {gradient, output}) {
    check_flash_operand(operand, q);
    TORCH_CHECK(operand.sizes() == q.sizes(), "The shapes do not agree");
  }
  check_one_gpu({logsumexp, q});
  TORCH_CHECK(
      logsumexp.is_contiguous() && logsumexp.sizes() == at::IntArrayRef({q.size(1), q.size(0)}),
      "The log-sum-exp is not the forward pass's");
  // CUDA's operator has these for as long as it runs.
  const std::int64_t padded_tokens = q.size(0) + (128 * (query_bounds.numel() - 1));
  const auto rounded = round_up<std::int64_t>(q.size(2), q.size(2) <= 128 ? 32 : 64);
  const Tensor query_sums = at::empty({padded_tokens, q.size(1), rounded + 1}, logsumexp.options());
  const Tensor unshared =
      at::empty({q.size(1) > k.size(1) ? 2 : 0, k.size(0), q.size(1), q.size(2)}, q.options());

  const std::array all{floats_of(q), for_each_head(k, q), for_each_head(v, q), floats_of(output),
                       floats_of(gradient)};
  const std::array sums{at::zeros(all[0].sizes()), at::zeros(all[1].sizes()),
                        at::zeros(all[2].sizes())};
  for (const KeyBlock& block : blocks) {
    const auto [dq, dk, dv] = at::_scaled_dot_product_flash_attention_for_cpu_backward(
        block.of_queries(all[4]), block.of_queries(all[0]), block.of_keys(all[1]),
        block.of_keys(all[2]), block.of_queries(all[3]), block.of_queries(on_host(logsumexp).t()),
        0, block.is_causal, block.mask_if_any(), scale);
    block.of_queries(sums[0]).add_(dq);
    block.of_keys(sums[1]).add_(dk);
    block.of_keys(sums[2]).add_(dv);
  }
  const auto result = [&](const Tensor& sum, const Tensor& like) {
    const Tensor shared = sum.to(like.dtype()).unflatten(1, {like.size(1), -1}).sum(2);
    return copy_to_device(shared, like.device());
  };
  return {result(sums[0], q), result(sums[1], k), result(sums[2], v)};
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("mm", mm);
  library.impl("mm.dtype", mm_dtype);
  library.impl("addmm.dtype_out", addmm_dtype_out);
  library.impl("_grouped_mm", grouped_mm);
  library.impl("_flash_attention_forward", flash_forward);
  library.impl("_flash_attention_backward", flash_backward);
}

}  // namespace sluice::strict
