// Converts a checkpoint's manifest, checkpoint.json, to and from JSON.

#include "trial/checkpoint.h"

#include <set>

#include "runtime/os/json_file.h"
#include "trial/checksums.h"
#include "trial/folder.h"

namespace sluice {
namespace {

using nlohmann::json;

DataPosition read_position(const json& data, std::int64_t rows) {
  constexpr int kMaxGroupFailures = 1 << 20;
  DataPosition position{count_in(data, "drawn"), {}, data.value("returns", std::vector<double>())};
  if (data.contains("reward")) position.reward = data["reward"].get<double>();
  std::set<PromptId> seen;
  for (const json& entry : data.at("unfinished").get_ref<const json::array_t&>()) {
    const PromptId prompt{count_in(entry, "epoch", position.drawn),
                          count_in(entry, "prompt", rows - 1)};
    if (!seen.insert(prompt).second) throw UserError("row {} is unfinished twice", prompt.row);
    position.unfinished.push_back(
        {prompt, static_cast<int>(count_in(entry, "crashes", kMaxGroupFailures)),
         static_cast<int>(count_in(entry, "strikes", kMaxGroupFailures))});
  }
  return position;
}

}  // namespace

std::string to_manifest(const Checkpoint& checkpoint) {
  json unfinished = json::array();
  for (const auto& [prompt, crashes, strikes, place] : checkpoint.data.unfinished) {
    unfinished.push_back({{"epoch", prompt.epoch},
                          {"prompt", prompt.row},
                          {"crashes", crashes},
                          {"strikes", strikes}});
  }
  const auto [ledger, metrics, samples] = checkpoint.journal;
  json manifest{{"format", kTrialFormat},
                {"step", checkpoint.step.value},
                {"data", {{"drawn", checkpoint.data.drawn}, {"unfinished", unfinished}}},
                {"rows", {{"ledger", ledger}, {"metrics", metrics}, {"samples", samples}}}};
  if (!checkpoint.data.returns.empty()) manifest["data"]["returns"] = checkpoint.data.returns;
  if (checkpoint.data.reward) manifest["data"]["reward"] = *checkpoint.data.reward;
  return manifest.dump() + "\n";
}

Checkpoint from_manifest(std::string_view text, std::int64_t rows, const fs::path& file) {
  try {
    const json manifest = parse_object(text, file.filename());
    if (count_in(manifest, "format") != kTrialFormat) throw UserError("its format is unknown");
    const json& lengths = manifest.at("rows");
    return {
        {count_in(manifest, "step")},
        read_position(manifest.at("data"), rows),
        {count_in(lengths, "ledger"), count_in(lengths, "metrics"), count_in(lengths, "samples")}};
  } catch (const UserError& error) {
    throw Damaged(fmt::format("{}: {}", file.string(), error.what()));
  } catch (const json::exception& error) {
    throw Damaged(fmt::format("{}: {:.200}", file.string(), error.what()));
  }
}

}  // namespace sluice
