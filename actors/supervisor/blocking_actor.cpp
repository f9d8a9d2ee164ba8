// Finds the actor that really holds up training, starting from the actor that the manager waits
// for.

#include "actors/supervisor/blocking_actor.h"

#include <algorithm>

#include "actors/protocol/names.h"

namespace sluice {

Wait with_blocking_actor(const Wait& wait, const LearnerWaitReport& learner,
                         const std::vector<ActorView>& actors) {
  const auto is_rank = [](const ActorView& actor) { return role_of(actor.name) == Role::kLearner; };
  for (const ActorView& actor : actors) {
    // Every step needs the learners and the manager. Another silent actor is blamed only once the
    // wait has grown long.
    const bool needed =
        is_rank(actor) || actor.name == kManager || wait.seconds > in_seconds(kMaxReportAge);
    if (actor.health == Health::kSilent && needed) {
      return {actor.name + " to answer", actor.name, actor.seconds};
    }
  }
  // If the manager waits for the learner or for a server's weights, the learner's own report is
  // more specific.
  const bool for_weights = role_of(wait.holder) == Role::kGeneration;
  if (const auto& learners_wait = for_weights ? learner.publishing : learner.learning;
      learners_wait && (for_weights || wait.holder == kLearner)) {
    return {learners_wait->what, learners_wait->holder, wait.seconds};
  }
  // If some ranks wait in a collective, a rank that has not reached it holds them up.
  const auto late = std::ranges::find_if(
      actors, [&](const ActorView& actor) { return is_rank(actor) && !actor.waits_in_collective; });
  if (wait.holder == kLearner && late != actors.end() &&
      std::ranges::any_of(actors, &ActorView::waits_in_collective)) {
    return {late->name + " to exchange gradients", late->name, wait.seconds};
  }
  return wait;
}

}  // namespace sluice
