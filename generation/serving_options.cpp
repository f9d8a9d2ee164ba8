#include "generation/serving_options.h"

#include "runtime/base/errors.h"

namespace sluice {

void ServingOptions::declare(OptionSet& options) {
  options.add(
      "generation.tensor_parallel", tensor_parallel, {1, 64}, "auto",
      "Each server [splits the model](sizes.md#tensor-parallel-generation) over this many "
      "GPUs. `auto` is 1, unless the weights would leave no room for one group's cache. vLLM "
      "calls it `tensor_parallel_size`.");
  options.add("generation.update_in_place", update_in_place,
              "If true, a server holds one copy of the weights, and [pauses while the next version "
              "overwrites it](sizes.md#updating-in-place). `auto` does so if a second copy would "
              "crowd the cache.");
  options.add(
      "generation.take_turns", take_turns,
      "If true, the learner and the server on one GPU [take turns](sizes.md#taking-turns-on-"
      "one-gpu) on the same weights. `auto` does so if they would crowd each other. TRL calls "
      "it `vllm_mode: colocate` with sleep mode.");
  options.add(
      "generation.interrupt", interrupt,
      "If true, new weights take over at once, and the running samples are prefilled again. If "
      "false, those samples first [finish on the weights that they have](running.md#when-new-"
      "weights-arrive). `auto` does whichever it expects to be quicker.");
}

void ServingOptions::check() const {
  if (ranks() > 1 && !updates_in_place())
    throw UserError("generation.tensor_parallel needs generation.update_in_place, which is false");
  if (takes_turns() && updates_in_place()) {
    throw UserError(
        "generation.take_turns leaves the server no weights of its own, so it goes with neither "
        "generation.update_in_place nor generation.tensor_parallel");
  }
  if (interrupt == false && (takes_turns() || updates_in_place())) {
    throw UserError(
        "generation.interrupt=false needs a second copy of the weights, so it goes with none of "
        "generation.update_in_place, generation.tensor_parallel and generation.take_turns");
  }
}

}  // namespace sluice
