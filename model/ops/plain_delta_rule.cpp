// Spans are cut into pieces of bounded length, and pieces that do not depend on each other run
// together as a wave. Each wave is computed again in the backward pass, so only one wave's
// temporary tensors exist at a time.

#include "model/ops/plain_delta_rule.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>

#include "kernels/delta_step.h"
#include "model/spec/working_set.h"
#include "model/tensors/tensors.h"
#include "runtime/base/number.h"

namespace sluice {
namespace {

constexpr std::int64_t kChunk = kDeltaChunkTokens;

// A span, or a part of a long span.
struct Piece : SpanLinks::Link {
  int depth = 0;  // The number of pieces that must run before this one, one after the other.

  [[nodiscard]] std::int64_t chunks() const { return divide_rounding_up(count, kChunk); }
};

// Returns the inverse of I + lower, where `lower` [..., kChunk, kChunk] is strictly lower
// triangular. Each round joins the inverses of neighbouring diagonal blocks, and so doubles their
// size. This needs only matmuls, whereas LibTorch's triangular solver needs cuSOLVER on a GPU.
at::Tensor invert_unit_lower(const at::Tensor& lower) {
  const auto inverse = std::make_shared<at::Tensor>();
  const auto forward = [&] {
    const at::Tensor index = at::arange(kChunk, lower.options().dtype(at::kLong));
    // Two indices first fall into the same block when the size passes the highest differing bit.
    const at::Tensor differing = index.unsqueeze(1).bitwise_xor(index);
    const auto joining = [&](std::int64_t size) {
      return lower * differing.ge(size).logical_and(differing.lt(2 * size));
    };
    at::Tensor result = differing.eq(0).to(at::kFloat) - joining(1);
    for (std::int64_t size = 2; size < kChunk; size *= 2)
      result.sub_(result.matmul(joining(size)).matmul(result));
    *inverse = result.detach();
    return result;
  };
  return differentiable(
      {lower}, forward, [inverse](const Tensors& /*x*/, const at::Tensor& gradient) {
        return Tensors{inverse->mT().matmul(gradient).matmul(inverse->mT()).neg_()};
      });
}

at::Tensor unit_length(const at::Tensor& x) {
  return x * x.square().sum(-1, /*keepdim=*/true).add(kernels::kDeltaNormEpsilon).rsqrt();
}

// Holds the chunks of its pieces in rounds: all first chunks, then all second chunks, and so on.
// The pieces must be sorted longest first, so that the pieces of each round are the first few.
class Wave {
 public:
  Wave(std::vector<Piece> pieces, const SpanLinks& links, const DeltaNetSpec& spec,
       at::Device device)
      : pieces_(std::move(pieces)), spec_(spec) {
    std::vector<std::int64_t> taps;
    std::vector<float> is_real;
    for (std::int64_t done = 0; done < pieces_.front().count; done += kChunk) {
      round_sizes_.push_back(0);
      for (const Piece& piece : pieces_) {
        if (piece.count <= done) break;
        ++round_sizes_.back();
        for (std::int64_t i = done; i < done + kChunk; ++i) {
          const std::int64_t row = piece.first + std::min(i, piece.count - 1);
          batch_rows_.push_back(row);
          is_real.push_back(i < piece.count ? 1 : 0);
          std::copy_n(links.tap_rows.begin() + (row * spec.conv_taps), spec.conv_taps,
                      std::back_inserter(taps));
        }
      }
    }
    rows_ = to_tensor(batch_rows_, device);
    taps_ = to_tensor(taps, device);
    is_real_ = to_tensor(is_real, device).unsqueeze(1);
  }

  [[nodiscard]] const std::vector<Piece>& pieces() const { return pieces_; }
  // Returns the batch row of each padded token. Padding repeats its piece's last row.
  [[nodiscard]] const std::vector<std::int64_t>& batch_rows() const { return batch_rows_; }

  // Takes an implementation's inputs, but with the memory that each piece starts from. Returns the
  // padded tokens' outputs, and the memory after each piece.
  [[nodiscard]] Tensors run(const Tensors& inputs) const {
    const auto [q, k, v] = convolve(inputs[0], inputs[1]);
    // A padding token neither decays the memory nor writes to it.
    const at::Tensor total_decay =
        by_head(inputs[2].index_select(0, rows_) * is_real_, 1).cumsum(2);
    const at::Tensor beta = by_head(inputs[3].index_select(0, rows_) * is_real_, 1);
    // The upper triangle is cleared before `exp` too, where it would overflow.
    const at::Tensor decay = (total_decay - total_decay.mT()).tril().exp().tril();
    const at::Tensor inverse = invert_unit_lower(((beta * k).matmul(k.mT()) * decay).tril(-1));
    const at::Tensor from_start = total_decay.exp();
    const at::Tensor whole = total_decay.narrow(2, kChunk - 1, 1);

    const auto rounds = [&](const at::Tensor& all) { return all.split_with_sizes(round_sizes_); };
    const Tensors values = rounds(inverse.matmul(beta * v));
    const Tensors keys_to_read = rounds(inverse.matmul(beta * from_start * k));
    const Tensors keys_to_write = rounds((whole - total_decay).exp() * k);
    const Tensors queries = rounds(from_start * q);
    const Tensors scores = rounds(q.matmul(k.mT()) * decay);
    const Tensors kept = rounds(whole.exp());

    Tensors outputs;
    Tensors finished;  // The memories of the pieces that have ended, in the order of the pieces.
    at::Tensor memory = inputs[4];
    for (std::size_t round = 0; round < round_sizes_.size(); ++round) {
      if (round_sizes_[round] < memory.size(0)) {
        const Tensors parts = memory.tensor_split(at::IntArrayRef(round_sizes_[round]));
        memory = parts[0];
        finished.insert(finished.begin(), parts[1]);
      }
      const at::Tensor updates = values[round] - keys_to_read[round].matmul(memory);
      outputs.push_back(queries[round].matmul(memory) + scores[round].matmul(updates));
      memory = (kept[round] * memory) + keys_to_write[round].mT().matmul(updates);
    }
    finished.insert(finished.begin(), memory);
    return {
        at::cat(outputs).transpose(1, 2).to(inputs[0].dtype()).reshape({-1, spec_.value_size()}),
        at::cat(finished)};
  }

 private:
  // Views [padded tokens, heads * width] as [chunks, heads, kChunk, width].
  static at::Tensor by_head(const at::Tensor& rows, std::int64_t width) {
    return rows.unflatten(1, {-1, width}).unflatten(0, {-1, kChunk}).transpose(1, 2);
  }

  // Returns the queries, keys and values, with a query and a key for each value head.
  [[nodiscard]] std::array<at::Tensor, 3> convolve(const at::Tensor& rows,
                                                   const at::Tensor& weight) const {
    const at::Tensor covered =
        rows.to(at::kFloat).index_select(0, taps_).unflatten(0, {-1, spec_.conv_taps});
    const Tensors parts =
        at::silu((covered * weight).sum(1))
            .split_with_sizes({spec_.key_size(), spec_.key_size(), spec_.value_size()}, 1);
    const auto for_each_value_head = [&](const at::Tensor& part) {
      return unit_length(by_head(part, spec_.key_dim))
          .unsqueeze(2)
          .expand({-1, -1, spec_.value_heads / spec_.key_heads, -1, -1})
          .flatten(1, 2)
          .contiguous();
    };
    return {for_each_value_head(parts[0]) / std::sqrt(spec_.key_dim), for_each_value_head(parts[1]),
            by_head(parts[2], spec_.value_dim).contiguous()};
  }

  std::vector<Piece> pieces_;
  DeltaNetSpec spec_;
  std::vector<std::int64_t> round_sizes_;  // The number of chunks in each round.
  std::vector<std::int64_t> batch_rows_;
  at::Tensor rows_;  // This is `batch_rows_` on the device.
  at::Tensor taps_;
  at::Tensor is_real_;  // [padded tokens, 1]: 1 for a token, and 0 for padding.
};

// Returns the pieces in an order in which they can run. The states between the pieces of a span are
// numbered after the batch's own states, and `states` receives the number of them all.
std::vector<Piece> cut_into_pieces(const SpanLinks& links, std::int64_t& states) {
  constexpr std::int64_t kLongest = kMaxDeltaChunks * kChunk;
  std::vector<int> depth_after(links.read.size() + links.written.size());
  std::vector<Piece> pieces;
  for (SpanLinks::Link rest : links.links) {
    while (rest.count > 0) {
      Piece piece{rest, rest.from ? depth_after[*rest.from] : 0};
      if (rest.count > kLongest) {
        piece.count = kLongest;
        piece.to = rest.from = std::ssize(depth_after);
        depth_after.emplace_back();
      }
      if (piece.to) depth_after[*piece.to] = piece.depth + 1;
      rest.first += piece.count;
      rest.count -= piece.count;
      pieces.push_back(piece);
    }
  }
  states = std::ssize(depth_after);
  std::ranges::stable_sort(pieces, {}, [](const Piece& p) { return std::pair(p.depth, -p.count); });
  return pieces;
}

class PlainDeltaRule {
 public:
  PlainDeltaRule(const SpanLinks& links, const DeltaNetSpec& spec, at::Device device)
      : written_(std::ssize(links.written)) {
    const std::vector<Piece> pieces = cut_into_pieces(links, states_);
    std::vector<std::int64_t> places(links.tap_rows.size() / spec.conv_taps, -1);
    std::int64_t place = 0;
    for (auto next = pieces.begin(); next != pieces.end();) {
      const auto first = next;
      for (std::int64_t chunks = 0; next != pieces.end() && next->depth == first->depth; ++next) {
        chunks += next->chunks();
        if (chunks > kMaxDeltaChunks) break;
      }
      waves_.push_back(std::make_shared<const Wave>(std::vector(first, next), links, spec, device));
      for (const std::int64_t row : waves_.back()->batch_rows()) {
        if (places[row] < 0) places[row] = place;
        ++place;
      }
    }
    places_ = to_tensor(places, device);
  }

  Tensors operator()(const Tensors& inputs) const {
    const at::Tensor& read = inputs[4];
    const at::Tensor zero = at::zeros(read.sizes().slice(1), read.options());
    Tensors memories = read.unbind();
    memories.resize(states_);
    Tensors outputs;
    for (const auto& wave : waves_) {
      Tensors starts;
      for (const Piece& piece : wave->pieces())
        starts.push_back(piece.from ? memories[*piece.from] : zero);
      const Tensors results =
          recomputed({inputs[0], inputs[1], inputs[2], inputs[3], at::stack(starts)},
                     [wave](const Tensors& x) { return wave->run(x); });
      outputs.push_back(results[0]);
      const Tensors ends = results[1].unbind();
      for (std::size_t i = 0; i < ends.size(); ++i) {
        if (const auto to = wave->pieces()[i].to) memories[*to] = ends[i];
      }
    }
    const at::TensorList written = at::TensorList(memories).slice(read.size(0), written_);
    return {at::cat(outputs).index_select(0, places_),
            written.empty() ? read.narrow(0, 0, 0) : at::stack(written)};
  }

 private:
  std::int64_t written_;
  std::int64_t states_ = 0;
  std::vector<std::shared_ptr<const Wave>> waves_;
  at::Tensor places_;  // The place of each batch row among the padded tokens of all waves.
};

}  // namespace

ChunkedDeltaRule::Implementation plain_delta_rule(const SpanLinks& links, const DeltaNetSpec& spec,
                                                  at::Device device) {
  return PlainDeltaRule(links, spec, device);
}

}  // namespace sluice
