// Each <pre> here starts with an extra line break, because a browser drops the first.

#include "watch/report_samples.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "trial/rows.h"
#include "watch/curves.h"

namespace sluice {
namespace {

using nlohmann::json;

// A user may have edited the file, so a field of the wrong type counts as absent.
json list_in(const json& object, const char* key) {
  return object.contains(key) && object[key].is_array() ? object[key] : json::array();
}

Html message_of(const json& message) {
  Html parts;
  if (const std::string thought = text_in(message, "reasoning_content"); !thought.empty())
    parts += Html("<pre class=thought>\n{}</pre>", thought);
  if (const std::string content = text_in(message, "content"); !content.empty())
    parts += Html("<pre>\n{}</pre>", content);
  for (const json& call : list_in(message, "tool_calls")) {
    const json function = call.contains("function") ? call["function"] : json();
    parts += Html("<pre class=call>\n{}({})</pre>", text_in(function, "name"),
                  function.contains("arguments") ? function["arguments"].dump() : "");
  }
  return Html("<dt>{}<dd>{}", text_in(message, "role"), parts);
}

// A branch is shown from where it leaves the branch before it.
Html conversations_of(const json& branches) {
  Html all;
  json previous = json::array();
  for (std::size_t number = 1; const json& branch : branches) {
    const auto own = std::ranges::mismatch(branch, std::as_const(previous)).in1;
    const auto shared = std::distance(branch.begin(), own);
    if (branches.size() > 1) {
      all += Html("<p class=branch>Branch {}{}</p>", number++,
                  shared > 0 ? fmt::format(", after message {} of the branch above", shared) : "");
    }
    Html messages;
    std::for_each(own, branch.end(), [&](const json& each) { messages += message_of(each); });
    all += Html("<dl class=conversation>{}</dl>", messages);
    previous = branch;
  }
  return all;
}

}  // namespace

Html samples_of(const TrialFolder& trial, Step last_step) {
  constexpr int kParts = 4;
  std::set<Step> wanted;
  for (int part = 0; part <= kParts; ++part)
    wanted.insert({1 + ((last_step.value - 1) * part / kParts)});
  std::map<Step, Html, std::greater<>> groups;
  for_each_row(trial.samples(), [&](Step step, const json& row) {
    if (!wanted.contains(step)) return;
    const json branches = list_in(row, "conversations");
    if (!groups.contains(step) && branches.empty())
      groups[step] = Html("<tr><th>Prompt<td><pre>\n{}</pre>", text_in(row, "prompt_text"));
    const Metrics numbers = metrics_in(row);
    groups[step] +=
        Html("<tr><th>{}<td>{}",
             numbers.contains("reward") ? fmt::format("Reward {:.4g}", numbers.at("reward"))
                                        : "No reward",
             branches.empty()
                 ? Html(R"(<pre class="completion">{}{}</pre>)", "\n", text_in(row, "completion"))
                 : conversations_of(branches));
  });
  Html sections;
  for (const auto& [step, rows] : groups) {
    sections += Html(
        R"(<details{}><summary>{}, step {}</summary><table class="samples">{}</table></details>)",
        step == groups.begin()->first ? " open" : "", trial.name(), step.value, rows);
  }
  return sections;
}

}  // namespace sluice
