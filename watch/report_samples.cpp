// Each <pre> here starts with an extra line break, because a browser drops the first.

#include "watch/report_samples.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "trial/rows.h"
#include "watch/samples.h"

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

Html card_of(const Json& sample) {
  Html scores;
  for (const auto& [label, text] : scores_of(sample)) scores += Html("<dt>{}<dd>{}", label, text);
  Html card("<dl class=scores>{}</dl>", scores);
  if (const std::string error = field_text(sample, "error"); !error.empty())
    card += Html("<pre class=error>\n{}</pre>", error);
  const json branches = list_in(sample, "conversations");
  card += branches.empty()
              ? Html("<pre class=completion>\n{}</pre>", field_text(sample, "completion"))
              : conversations_of(branches);
  return Html("<article>{}</article>", card);
}

// An episode's conversation has the prompt in it.
Html group_of(const SampleRows& group) {
  Html rows;
  if (!group.front().contains("conversations"))
    rows += Html("<tr><th>Prompt<td><pre>\n{}</pre>", field_text(group.front(), "prompt_text"));
  if (group.front().contains("answer"))
    rows += Html("<tr><th>Answer<td><pre>\n{}</pre>", field_text(group.front(), "answer"));
  Html cards;
  for (const Json& sample : group) cards += card_of(sample);
  return Html("<table class=samples>{}</table><div class=group>{}</div>", rows, cards);
}

Html section_of(const std::string& title, const SampleRows& rows, bool is_open) {
  constexpr int kMostGroups = 5;
  if (rows.empty()) return {};
  Html groups;
  const std::vector<SampleRows> all = by_prompt(rows);
  for (const SampleRows& group : all | std::views::take(kMostGroups)) groups += group_of(group);
  return Html("<details{}><summary>{}</summary>{}</details>", is_open ? " open" : "", title,
              groups);
}

}  // namespace

Html samples_of(const TrialFolder& trial, Step last_step) {
  constexpr int kParts = 4;
  std::set<Step, std::greater<>> steps;
  for (int part = 0; part <= kParts; ++part)
    steps.insert({1 + ((last_step.value - 1) * part / kParts)});
  Html sections;
  for (const Step step : steps) {
    sections += section_of(fmt::format("{}, step {}", trial.name(), step.value),
                           read_samples(trial.samples(), step), sections.markup().empty());
  }
  steps.clear();
  if (const std::vector<Step> evaluated = steps_with_eval_samples(trial); !evaluated.empty())
    steps = {evaluated.front(), evaluated.back()};
  for (const Step step : steps) {
    sections += section_of(fmt::format("{}, held out at step {}", trial.name(), step.value),
                           read_samples(trial.eval_samples(step), step), sections.markup().empty());
  }
  return sections;
}

}  // namespace sluice
