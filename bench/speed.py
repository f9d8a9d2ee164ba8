"""Runs the workloads under 'Beside peers' in docs/benchmarks.md, and prints one table."""

from itertools import chain

import cartpole
import device_counts
import episode_prefill
import equal_rewards
import family_steps
import generation
import growth
import launch
import lease_rate
import long_prompt_step
import long_samples
import long_tail
import reference_step
import reproducible_step
import sft_step
from support.measure import report

if __name__ == "__main__":
    parts = [
        reference_step,
        long_prompt_step,
        sft_step,
        reproducible_step,
        family_steps,
        equal_rewards,
        episode_prefill,
        long_samples,
        device_counts,
        generation,
        long_tail,
        launch,
        growth,
        lease_rate,
        cartpole,
    ]
    report(chain.from_iterable(part.compare() for part in parts))
