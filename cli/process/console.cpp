// Implements console output: the progress line, evaluation results, and warnings without repeats.

#include "cli/process/console.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "runtime/os/text.h"

namespace sluice {
namespace {

constexpr auto kClearLine = "\r\x1b[K";
constexpr std::size_t kRecentSteps = 20;
constexpr std::size_t kWarningsShown = 10;
constexpr double kHugeValueLoss = 1e5;
constexpr Duration kMaxQuiet = std::chrono::seconds(30);

void put(std::FILE* stream, const std::string& text) {
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stream));
  static_cast<void>(std::fflush(stream));
}

// Returns a key that similar warnings share. "rollout-0: row 5: the reward f failed: ValueError:
// 'x' is odd" has the same key as any warning that differs only in its numbers, in what it quotes,
// or after the error's type.
std::string kind_of(const std::string& warning) {
  constexpr int kParts = 4;
  std::string kind;
  int colons = 0;
  for (const unsigned char c : warning) {
    if (c == '\n' || c == '\'' || c == '"' || (c == ':' && ++colons == kParts)) break;
    if (std::isdigit(c) == 0) kind += static_cast<char>(c);
  }
  return kind;
}

std::string reward_text(double reward) {
  return std::isnan(reward) ? "none" : fmt::format("{:.3f}", reward);
}

bool can_redraw() {
  const char* type = std::getenv("TERM");
  return ::isatty(STDOUT_FILENO) != 0 && (type == nullptr || std::string_view(type) != "dumb");
}

}  // namespace

void print(const std::string& text) { put(stdout, printable(text) + "\n"); }
void print_error(const std::string& text) { put(stderr, printable(text) + "\n"); }

void print_note(const std::string& text) {
  if (can_redraw()) put(stdout, kClearLine);
  print_error(text);
}

std::string describe(const Wait& wait) {
  const bool named = wait.what.find(wait.holder) != std::string::npos;
  return fmt::format("{}, {}for {}", wait.what,
                     named ? "" : fmt::format("held by {} ", wait.holder),
                     rough_time(wait.seconds));
}

Console::Console(Step last_step) : terminal_(can_redraw()), last_step_(last_step) {}

Console::~Console() {
  waiting_for_.clear();
  if (terminal_) put(stdout, kClearLine + (last_step_ > Step{} ? printable(line()) + "\n" : ""));
  if (!total_.text().empty()) print_error("warning: over all steps, " + total_.text());
}

std::string Console::Losses::text() const {
  if (groups > 0) return fmt::format("{} samples and {} whole groups failed", samples, groups);
  return samples > 0 ? fmt::format("{} samples failed", samples) : "";
}

void Console::show_step(const StepRecord& step) {
  const Metrics& metrics = step.summary.metrics;
  step_ = step.step;
  const bool learns_from_rewards = metrics.contains("clipped");
  scores_ = learns_from_rewards ? "" : fmt::format("  loss {:.4f}", metrics.at("loss"));
  if (metrics.contains("reward")) scores_ += "  reward " + reward_text(metrics.at("reward"));
  unit_ = unit_of_work(metrics);
  last_ = {metrics.contains("failed_samples") ? metrics.at("failed_samples") : 0,
           metrics.at("failed_groups")};
  total_ = {total_.samples + last_.samples, total_.groups + last_.groups};
  if (metrics.contains("value_loss") && metrics.at("value_loss") > kHugeValueLoss) {
    warn("the returns are so large that learning will be slow. Lower control.reward_scale");
  }
  recent_.push_back({metrics.at(unit_), metrics.at("step_time")});
  if (recent_.size() > kRecentSteps) recent_.pop_front();
  quiet_since_.reset();
  if (terminal_) return redraw();
  waiting_for_.clear();
  print(line());
}

void Console::show_evaluation(const EvalRow& row) const {
  if (last_step_ == Step{}) return;
  std::string text = fmt::format("eval {}", row.step.value);
  if (row.metrics.contains("loss")) text += fmt::format("  loss {:.4f}", row.metrics.at("loss"));
  if (row.metrics.contains("reward")) text += "  reward " + reward_text(row.metrics.at("reward"));
  const std::string main_score = row.metrics.contains("reward") ? "/reward" : "/loss";
  std::map<int, double> passes;
  std::vector<std::string> parts;
  for (const auto& [name, value] : row.metrics) {
    if (name.starts_with("pass@")) passes[std::stoi(name.substr(name.find('@') + 1))] = value;
    if (name.starts_with("data/") && name.ends_with(main_score) &&
        std::ranges::count(name, '/') == 2)
      text += fmt::format("  {} {}", fs::path(name).parent_path().string(), reward_text(value));
    if (name.starts_with("rewards/") && std::ranges::count(name, '/') == 1)
      parts.push_back(fmt::format("  {} {}", name.substr(name.find('/') + 1), reward_text(value)));
  }
  if (parts.size() > 1) {
    for (const std::string& part : parts) text += part;
  }
  for (const auto& [k, share] : passes) text += fmt::format("  pass@{} {:.3f}", k, share);
  if (const double failed = row.metrics.at("failed_samples"); failed > 0)
    text += "  " + Losses{failed}.text();
  if (terminal_) put(stdout, kClearLine);
  print(text);
}

void Console::show_status(const Status& status, Instant now) {
  if (when_running_ && when_running_->empty()) return;
  if (when_running_ && status.leases.running > 0) {
    if (terminal_) put(stdout, kClearLine);
    return print(std::exchange(*when_running_, ""));
  }
  step_ = status.recorded;
  waiting_for_ = describe(status.wait);
  if (terminal_) return redraw();
  if (!quiet_since_) quiet_since_ = now;
  if (now - *quiet_since_ < kMaxQuiet) return;
  quiet_since_ = now;
  print(line());
}

void Console::warn(const std::string& text) {
  if (warned_.size() == kWarningsShown || !warned_.insert(kind_of(text)).second) return;
  print_note("warning: " + text);
  if (warned_.size() == kWarningsShown) print_note("Further warnings are in logs/supervisor.log.");
}

std::string Console::line() const {
  std::string text = when_running_ ? "serve" : "eval";
  if (last_step_ > Step{}) text = fmt::format("step {}/{}", step_.value, last_step_.value);
  Work total;
  for (const Work& work : recent_)
    total = {total.amount + work.amount, total.seconds + work.seconds};
  if (total.seconds > 0) {
    const double each = total.seconds / static_cast<double>(recent_.size());
    text += fmt::format("{}  {:.0f} {}/s  {} left", scores_, total.amount / total.seconds, unit_,
                        rough_time(each * static_cast<double>(last_step_ - step_)));
  }
  if (!last_.text().empty()) text += "  " + last_.text();
  return waiting_for_.empty() ? text : text + "  waiting for " + waiting_for_;
}

void Console::redraw() const {
  winsize window{};
  const bool known = ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
  put(stdout,
      kClearLine + printable(line()).substr(0, known ? window.ws_col - 1 : std::string::npos));
}

}  // namespace sluice
