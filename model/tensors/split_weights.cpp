// A tensor is cut along the dimension in which the rank's shape is smaller. So no rule is needed
// for each kind of parameter.

#include "model/tensors/split_weights.h"

#include "model/tensors/tensors.h"

namespace sluice {

void WeightSplit::copy_unit(int unit, const at::Tensor& values, const at::Tensor& flat) const {
  const auto copy_share = [&](const at::Tensor& from, const at::Tensor& to, int dim) {
    const std::int64_t shares = from.size(dim) / to.size(dim);
    to.copy_(from.narrow(dim, rank * shares / ranks * to.size(dim), to.size(dim)));
  };
  const Slice slice = whole.units[unit].slice;
  const std::span all = whole.tensors_in(slice);
  const std::span own = of_rank.tensors_in(of_rank.units[unit].slice);
  const auto has_split_columns = [&](std::size_t i) {
    return all[i].region.shape.size() == 2 && all[i].region.shape[1] != own[i].region.shape[1];
  };
  // The ranks sum the results of a matrix with split columns, so only one of them adds its bias.
  const auto is_summed_bias = [&](const std::string& name) {
    if (!name.ends_with(".bias")) return false;
    const std::string matrix = name.substr(0, name.rfind('.')) + ".weight";
    return has_split_columns(std::ranges::find(all, matrix, &Layout::Named::name) - all.begin());
  };
  for (std::size_t i = 0; i < all.size(); ++i) {
    const at::Tensor from = view_of(values, all[i].region, slice.begin);
    const at::Tensor to = view_of(flat, own[i].region);
    if (rank > 0 && is_summed_bias(all[i].name)) {
      to.zero_();
    } else if (all[i].sections.empty() || has_split_columns(i)) {
      copy_share(from, to, has_split_columns(i) ? 1 : 0);
    } else {
      const auto sources = from.split_with_sizes(all[i].sections);
      const auto targets = to.split_with_sizes(own[i].sections);
      for (std::size_t k = 0; k < sources.size(); ++k) copy_share(sources[k], targets[k], 0);
    }
  }
}

}  // namespace sluice
