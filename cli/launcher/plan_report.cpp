#include "cli/launcher/plan_report.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "trial/checkpoint.h"

namespace sluice {
namespace {

constexpr const char* kThinMargin =
    "under 5% of a learner's GPU stays free, so the longest samples may run out of memory";

std::string gigabytes(double bytes) { return fmt::format("{:.1f} GB", bytes / 1e9); }

std::string settings_text(const Json& settings) {
  std::vector<std::string> words;
  for (const auto& [key, value] : settings.items())
    words.push_back(key + "=" + (value.is_string() ? value.get<std::string>() : value.dump()));
  return fmt::to_string(fmt::join(words, " "));
}

// Writes ascending numbers as in "0, 1, 4-7".
std::string ranges_text(const std::vector<int>& numbers) {
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    if (last == first + 1) last = first;
    ranges.push_back(last == first ? std::to_string(numbers[first])
                                   : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return fmt::to_string(fmt::join(ranges, ", "));
}

std::string lines_of(const std::vector<MemoryUse>& uses) {
  std::string text;
  for (const auto& [bytes, what] : uses) {
    if (bytes >= 0.05e9) text += fmt::format("{:>11} for {}\n", gigabytes(bytes), what);
  }
  return text;
}

// GPUs with the same total are shown as one.
struct Alike {
  const Budget* budget;
  std::vector<int> gpus;
  std::vector<std::string> tenants;

  [[nodiscard]] std::string name() const {
    if (gpus.empty()) return "the host";
    return fmt::format("{} {}", gpus.size() == 1 ? "GPU" : "each of GPUs", ranges_text(gpus));
  }

  [[nodiscard]] std::string details() const {
    const std::string actors = tenants.size() > 4
                                   ? fmt::format("{} to {}", tenants.front(), tenants.back())
                                   : fmt::to_string(fmt::join(tenants, ", "));
    std::string text =
        fmt::format("{} needs {}{}{}, and has {}{}:\n", name(), gigabytes(budget->needed()),
                    tenants.empty() ? "" : " for ", actors, gigabytes(budget->available),
                    gpus.empty() ? "" : " free");
    text[0] = static_cast<char>(std::toupper(text[0]));
    text += lines_of(budget->uses);
    if (budget->other_turn.empty()) return text;
    return text + "  The other turn takes less of the same memory:\n" +
           lines_of(budget->other_turn);
  }
};

std::vector<Alike> budgets_of(const MemoryPlan& plan) {
  std::vector<Alike> all;
  for (const Budget& gpu : plan.gpus) {
    auto alike = std::ranges::find_if(all, [&](const Alike& other) {
      return other.budget->needed() == gpu.needed() &&
             gigabytes(other.budget->available) == gigabytes(gpu.available);
    });
    if (alike == all.end()) alike = all.insert(alike, {&gpu, {}, {}});
    alike->gpus.push_back(gpu.gpu.value_or(0));
    for (const std::string& tenant : gpu.tenants) {
      if (std::ranges::count(alike->tenants, tenant) == 0) alike->tenants.push_back(tenant);
    }
  }
  all.push_back({&plan.host, {}, {}});
  return all;
}

std::string flags_for(const Machine& machine) {
  const auto& cards = machine.gpus.cards;
  const std::string gpus =
      cards.empty() ? "0" : fmt::format("{}x{:.4g}GB", cards.size(), cards[0].free_bytes / 1e9);
  return fmt::format("--gpus {} --memory {:.0f}GB", gpus, std::ceil(machine.memory / 1e9));
}

Json json_of(const Budget& budget) {
  Json result;
  if (budget.gpu) result = {{"index", *budget.gpu}, {"actors", budget.tenants}};
  result["bytes"] = std::llround(budget.needed());
  result["available_bytes"] = std::llround(budget.available);
  for (const auto& [bytes, what] : budget.uses)
    result["uses"].push_back({{"what", what}, {"bytes", std::llround(bytes)}});
  return result;
}

}  // namespace

std::string describe_model(const Config& config, const Workload& workload) {
  const auto lora = config.model.lora_config();
  return fmt::format("{} ({:.1f}M parameters, {}{})", config.model.path,
                     workload.parameters({}) / 1e6,
                     config.model.dtype == Precision::kBfloat16 ? "bfloat16" : "float32",
                     lora ? fmt::format("; adapters of rank {} have {:.3g}M", lora->rank,
                                        workload.parameters(lora) / 1e6)
                          : "");
}

PlanReport::PlanReport(const Config& asked, const Workload& workload, const Machine& machine,
                       bool is_resume)
    : asked_(asked),
      plan_(plan_memory(asked, workload, machine)),
      gpus_(static_cast<int>(machine.gpus.cards.size())),
      checkpoint_bytes_(workload.parameters(asked.model.lora_config()) * kTensorFiles.size() *
                        sizeof(float)) {
  if (plan_.fits()) return;
  remedies_ = remedies_for(asked, workload, machine, is_resume);
  larger_machine_ = machine_that_fits(asked, workload, machine);
}

Json PlanReport::chosen() const {
  Config before = asked_;
  Config after = plan_.config;
  if (after.engines() > 0) after.scheduler.cache_tokens = plan_.cache_tokens;
  if (after.engines() > 0) after.transport = plan_.placement.transport;
  const OptionSet open = before.options();
  const OptionSet settled = after.options();
  Json chosen = Json::object();
  for (std::size_t i = 0; i < open.all().size(); ++i) {
    if (const Json value = settled.all()[i].write(); value != open.all()[i].write())
      chosen[open.all()[i].key] = value;
  }
  return chosen;
}

// The cache and the transport have lines of their own in a launch's summary.
std::string PlanReport::summary() const {
  Json notable = Json::object();
  const Json all = chosen();
  for (const auto& [key, value] : all.items()) {
    const bool is_plain = value == false || value == 1 || value == LearnerOptions::kLeastAutoTokens;
    if (!is_plain && !is_among(key, {"generation.cache_tokens", "generation.transport"}))
      notable[key] = value;
  }
  std::string text = notable.empty() ? "" : fmt::format("chose   {}\n", settings_text(notable));
  for (const Alike& alike : budgets_of(plan_)) {
    text += fmt::format("memory  up to {} of {}, {} {}{}\n", gigabytes(alike.budget->needed()),
                        alike.name(), alike.gpus.size() > 1 ? "each with" : "which has",
                        gigabytes(alike.budget->available), alike.gpus.empty() ? "" : " free");
  }
  return plan_.keeps_margins() ? text : fmt::format("{}warning: {}\n", text, kThinMargin);
}

std::string PlanReport::details() const {
  std::string text = plan_.fits() ? "The plan chooses:\n" : "These choices come closest:\n";
  const Json all = chosen();
  for (const auto& [key, value] : all.items())
    text += fmt::format("    {}\n", settings_text({{key, value}}));
  for (const Alike& alike : budgets_of(plan_)) text += alike.details();
  if (!plan_.fits()) return text + "The trial does not fit. " + advice();
  text += fmt::format("The disk needs {} for {} checkpoints of {}.\n",
                      gigabytes(checkpoint_bytes_ * asked_.most_checkpoints()),
                      asked_.most_checkpoints(), gigabytes(checkpoint_bytes_));
  for (const std::string& warning : warnings()) text += fmt::format("warning: {}\n", warning);
  return text + "The trial fits.";
}

std::vector<std::string> PlanReport::warnings() const {
  std::vector<std::string> warnings;
  if (!plan_.fits()) return warnings;
  if (!plan_.keeps_margins()) warnings.emplace_back(kThinMargin);
  if (!plan_.has_room_for_checkpoint) {
    warnings.emplace_back(
        "the host has no room to copy a checkpoint, so an update waits until the disk has all of "
        "it. More memory or a longer checkpoint.every would save that time");
  }
  std::vector<int> unused;
  for (int gpu = 0; gpu < gpus_; ++gpu) {
    if (plan_.placement.tenants_of(gpu).empty()) unused.push_back(gpu);
  }
  if (!unused.empty() && !asked_.backend().is_remote) {
    warnings.push_back(fmt::format(
        "GPU {} unused. Other values of learner.count and generation.count may use more",
        ranges_text(unused)));
  }
  const int groups = asked_.gate.groups_per_step / asked_.optimizer.minibatches;
  if (!asked_.learner.count && groups < gpus_ / 2 && plan_.config.learner.ranks() < gpus_ / 2) {
    warnings.push_back(fmt::format(
        "few GPUs learn, because a minibatch has work for only {}. A higher train.groups_per_step "
        "or a lower train.minibatches would give work to more",
        groups));
  }
  return warnings;
}

std::string PlanReport::refusal() const {
  std::string text = "the trial does not fit in memory.\n";
  for (const Alike& alike : budgets_of(plan_)) {
    if (alike.budget->spare() < 0) text += alike.details();
  }
  return text + advice();
}

std::string PlanReport::advice() const {
  std::string text =
      remedies_.empty() ? "No setting makes this model fit here." : "It would fit with:";
  for (const Remedy& remedy : remedies_)
    text +=
        fmt::format("\n{:>3} {}", &remedy == remedies_.data() ? "" : "or", fmt::join(remedy, " "));
  if (larger_machine_)
    text +=
        fmt::format("\nAs it is, it would fit on a machine with {}", flags_for(*larger_machine_));
  return text;
}

Json PlanReport::json() const {
  Json gpus = Json::array();
  for (const Budget& gpu : plan_.gpus) gpus.push_back(json_of(gpu));
  return {{"fits", plan_.fits()},
          {"settings", chosen()},
          {"gpus", gpus},
          {"host", json_of(plan_.host)},
          {"disk_bytes", std::llround(checkpoint_bytes_ * asked_.most_checkpoints())},
          {"warnings", warnings()},
          {"changes", remedies_},
          {"larger_machine", larger_machine_ ? Json(flags_for(*larger_machine_)) : Json()}};
}

}  // namespace sluice
