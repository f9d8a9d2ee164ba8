#include "model/ops/chunked_attention.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

namespace sluice {
namespace {

at::Tensor tokens_of(const AttentionChunk& chunk, const at::Tensor& all) {
  return all.narrow(0, chunk.first, chunk.count);
}

// `kept` receives what each chunk needs for the backward pass.
at::Tensor chunks_forward(const AttentionChunks& chunks, const Tensors& inputs,
                          std::vector<Tensors>& kept) {
  const at::Tensor& queries = inputs[0];
  at::Tensor output =
      chunks.size() > 1 ? at::empty(queries.sizes(), queries.options()) : at::Tensor();
  for (const auto& chunk : chunks) {
    Tensors& results = kept.emplace_back(chunk->forward(tokens_of(*chunk, queries),
                                                        inputs[1].index_select(0, chunk->slots),
                                                        inputs[2].index_select(0, chunk->slots)));
    if (chunks.size() == 1) {
      output = results[0];
    } else {
      tokens_of(*chunk, output).copy_(results[0]);
    }
    // If the output's own backward function held the output, neither would ever be freed.
    results[0] = tokens_of(*chunk, output.detach());
  }
  return output;
}

Tensors chunks_backward(const AttentionChunks& chunks, const Tensors& inputs,
                        const std::vector<Tensors>& kept, const at::Tensor& gradient) {
  const at::Tensor& queries = inputs[0];
  const at::Tensor& keys = inputs[1];
  const at::Tensor of_queries = at::empty(queries.sizes(), queries.options());
  const at::Tensor of_keys = at::zeros(keys.sizes(), keys.options().dtype(at::kFloat));
  const at::Tensor of_values = at::zeros(keys.sizes(), of_keys.options());
  for (std::size_t i = 0; i < chunks.size(); ++i) {
    const AttentionChunk& chunk = *chunks[i];
    const auto parts =
        chunk.backward(tokens_of(chunk, queries), keys.index_select(0, chunk.slots),
                       inputs[2].index_select(0, chunk.slots), kept[i], tokens_of(chunk, gradient));
    tokens_of(chunk, of_queries).copy_(parts[0]);
    of_keys.index_add_(0, chunk.slots, parts[1].to(at::kFloat));
    of_values.index_add_(0, chunk.slots, parts[2].to(at::kFloat));
  }
  return {of_queries, of_keys.to(keys.dtype()), of_values.to(keys.dtype())};
}

}  // namespace

Attend attend_in_chunks(AttentionChunks chunks) {
  return [all = std::make_shared<const AttentionChunks>(std::move(chunks))](
             const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values) {
    const Tensors inputs{queries, keys, values};
    const auto kept = std::make_shared<std::vector<Tensors>>();
    return differentiable(
        inputs, [&] { return chunks_forward(*all, inputs, *kept); },
        [all, kept](const Tensors& x, const at::Tensor& gradient) {
          return chunks_backward(*all, x, *kept, gradient);
        });
  };
}

}  // namespace sluice
