#include "actors/plan/workload.h"

#include "model/spec/families/families.h"
#include "model/spec/tensor_parallel.h"

namespace sluice {

const std::vector<ParamUnit>& Workload::units(const std::optional<LoraConfig>& lora,
                                              int tensor_ranks) const {
  std::vector<ParamUnit>& units = units_[{lora, tensor_ranks}];
  if (units.empty()) units = Layout(split_model(model, tensor_ranks), lora).units;
  return units;
}

std::shared_ptr<const Workload> teacher_in(const fs::path& folder) {
  return folder.empty() ? nullptr : std::make_shared<Workload>(read_model_spec(folder), 0);
}

double largest_of(std::span<const ParamUnit> units) {
  std::int64_t largest = 0;
  for (const ParamUnit& unit : units) largest = std::max(largest, unit.slice.size());
  return static_cast<double>(largest);
}

}  // namespace sluice
