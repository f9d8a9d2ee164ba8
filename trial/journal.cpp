// Appends to a trial's metrics.jsonl, ledger.jsonl and samples.jsonl, and cuts them back to a
// checkpoint.

#include "trial/journal.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "runtime/config/options.h"
#include "trial/folder.h"

namespace sluice {
namespace {

std::string ledger_line(const LedgerRow& row) {
  Json json{{"step", row.step.value},
            {"epoch", row.prompt.epoch},
            {"prompt", row.prompt.row},
            {"outcome", name_of(row.outcome)},
            {"min_version", row.versions ? Json(row.versions->oldest.value) : Json()},
            {"max_version", row.versions ? Json(row.versions->newest.value) : Json()}};
  if (!row.source.empty()) json.update({{"source", row.source}, {"source_row", row.source_row}});
  if (row.outcome != Outcome::kTrained) json["reason"] = row.reason;
  return line_of(json);
}

}  // namespace

// Every row starts with its step, so the JSON need not be parsed. Any other text gives step 0.
Step step_of(std::string_view row) {
  constexpr std::string_view kStart = R"({"step":)";
  Step step;
  if (row.starts_with(kStart)) std::from_chars(row.begin() + kStart.size(), row.end(), step.value);
  return step;
}

Journal::Journal(Disk& disk, const fs::path& folder)
    : disk_(disk),
      metrics_{TrialFolder(folder).metrics()},
      ledger_{TrialFolder(folder).ledger()},
      samples_{TrialFolder(folder).samples()} {}

Rewound Journal::rewind(const Checkpoint& checkpoint) {
  Rewound rewound{checkpoint.step};
  for (const auto& [table, rows] : {std::pair{&metrics_, checkpoint.journal.metrics},
                                    {&samples_, checkpoint.journal.samples},
                                    {&ledger_, checkpoint.journal.ledger}}) {
    const Step last = cut(*table, rows, checkpoint.step);
    if (table == &metrics_) rewound.from = last;
    if (table->rows < rows) rewound.too_short.push_back(table->file);
  }
  disk_.sync(ledger_.file.parent_path());
  return rewound;
}

// The metrics are written last, so that a reader who sees a step there finds the step's other rows
// too.
void Journal::record(const StepRecord& step) {
  std::string rows;
  for (const LedgerRow& row : step.rows) rows += ledger_line(row);
  append(ledger_, rows);

  const StepSummary& summary = step.summary;
  append(samples_, lines_of(step.step, summary.shown_prompt, summary.shown));

  append(metrics_, line_of(step.step, summary.metrics));
}

void Journal::record(const LedgerRow& row) { append(ledger_, ledger_line(row)); }

void Journal::sync() {
  for (const Table* table : {&metrics_, &samples_, &ledger_}) disk_.sync(table->file);
}

// Truncates a file to at most `rows` rows, none later than `step`. The row limit removes what a
// power cut may have torn, and the step limit handles a file that has lost earlier rows. Returns
// the last step that the file had.
Step Journal::cut(Table& table, std::int64_t rows, Step step) {
  // Appending nothing creates the file if it is missing.
  disk_.append(table.file, {});
  table.rows = 0;
  std::int64_t size = 0;
  Step last;
  std::string row;
  disk_.read(table.file, [&](std::span<const char> piece) {
    for (std::string_view rest(piece.data(), piece.size()); !rest.empty();) {
      const std::size_t length = std::min(rest.find('\n'), rest.size() - 1) + 1;
      row += std::exchange(rest, rest.substr(length)).substr(0, length);
      if (!row.ends_with('\n')) continue;
      last = std::max(last, step_of(row));
      if (table.rows < rows && last <= step) {
        ++table.rows;
        size += std::ssize(row);
      }
      row.clear();
    }
  });
  disk_.truncate(table.file, size);
  return last;
}

void Journal::append(Table& table, const std::string& lines) {
  disk_.append(table.file, lines);
  table.rows += std::ranges::count(lines, '\n');
}

}  // namespace sluice
