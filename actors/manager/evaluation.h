#pragma once

#include <deque>
#include <map>

#include "actors/config/inputs.h"
#include "actors/protocol/protocol.h"
#include "rollout/eval_options.h"
#include "trial/checkpoint.h"
#include "trial/records.h"

namespace sluice {

// Returns pass@k: the probability that k of `samples` samples, drawn without replacement, include
// at least one of the `passed` samples that passed.
double pass_at(int k, int samples, int passed);

// The evaluation of one version of the weights. It tracks which held-out prompts have yet to be
// handed to a rollout actor, and accumulates the results of the other prompts.
class Evaluation {
 public:
  Evaluation(PolicyVersion version, EvalOptions options, const Inputs& inputs, Instant now);

  [[nodiscard]] PolicyVersion version() const { return version_; }
  [[nodiscard]] const Attempt* next() const {
    return waiting_.empty() ? nullptr : &waiting_.front();
  }
  Attempt take();
  void wait(const Attempt& attempt) { waiting_.push_front(attempt); }

  // Each prompt must end with one call of add(), skip() or fail(). `judged` holds the scores that
  // decide whether each sample passes. `source` names the prompt's data set, if the data is a mix.
  void add(const Rewards& rewards, const Rewards& judged, const Metrics& metrics,
           HeldOutLoss loss = {}, const std::string& source = "");
  void skip(const std::string& source = "");
  void fail(const std::string& source = "") {
    add(Rewards(options_.samples), Rewards(options_.samples), {}, {}, source);
  }

  [[nodiscard]] std::int64_t left() const { return left_; }
  [[nodiscard]] EvalRow row(Instant now) const;

 private:
  struct Totals {
    bool has_passes = false;  // Whether any sample has been judged.
    Rewards rewards;          // Those of the samples that have not failed.
    HeldOutLoss loss;
    Metrics counts;
    Means means;

    [[nodiscard]] Metrics metrics() const;
  };

  // Returns the totals of all data, and those of `source` if it has a name.
  std::vector<Totals*> totals_for(const std::string& source);

  PolicyVersion version_;
  EvalOptions options_;
  Instant start_;
  std::deque<Attempt> waiting_;
  std::int64_t left_ = 0;
  std::map<std::string, Totals> totals_;  // By data set. The empty name stands for all.
};

}  // namespace sluice
