#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <vector>

#include "model/ops/functional.h"

namespace sluice::ops {

// Says which rows of a matrix belong to each expert, given that the rows are sorted by expert. An
// expert may have no rows.
class ExpertRows {
 public:
  // `ends` is [experts] in int32, and holds the index after each expert's last row.
  explicit ExpertRows(at::Tensor ends) : ends_(std::move(ends)) {}

  [[nodiscard]] std::int64_t experts() const { return ends_.size(0); }
  [[nodiscard]] const at::Tensor& ends() const { return ends_; }
  // The first call waits for the device. Copies of this object share the result.
  [[nodiscard]] const std::vector<std::int64_t>& ends_on_host() const;

 private:
  at::Tensor ends_;
  std::shared_ptr<std::vector<std::int64_t>> on_host_ =
      std::make_shared<std::vector<std::int64_t>>();
};

// Works like `linear` without a bias, but multiplies each expert's rows of `input` by that expert's
// matrix. The weight and its gradient are [experts, outputs, inputs].
at::Tensor grouped_linear(const at::Tensor& input, const LinearWeights& weights,
                          const ExpertRows& rows);

}  // namespace sluice::ops
