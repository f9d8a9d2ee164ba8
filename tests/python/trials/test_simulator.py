import subprocess

from harness import BIN

RARE = [
    "'attempts failed'",
    "'broadcast of weights failed'",
    "'expired'",
    "'has been silent'",
    "'in one computation'",
    "'in one transfer'",
    "'is damaged'",
    "'Its host'",
    "'has started anew'",
    "'waits for a host'",
    "actors drained",
    "agents cut off",
    "evaluations",
    "isolated hosts",
    "leases moved",
    "batches of messages",
    "broadcasts cut short",
    "broadcasts of garbage",
    "broadcasts received",
    "calls of agents answered",
    "crashes while writing",
    "failures for 'No space'",
    "failures for 'restarts.max'",
    "freezes for good",
    "gathers of sharded weights",
    "partitions",
    "power cuts",
    "ranks with no group",
    "steps at the staleness bound",
    "steps of SFT",
    "steps planned ahead",
    "steps with fixed versions",
    "stops",
    "swallowed requests",
    "turns of the learner",
    "unfinished prompts restored",
    "updates that waited for a checkpoint",
    "waits for a quota of calls",
    "weights left half overwritten",
]


def simulate(count, first):
    result = subprocess.run(
        [BIN / "simulate", str(count), str(first)], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_500_seeds_keep_the_guarantees_and_reach_the_rare_branches():
    output = simulate(500, 0)
    assert "500 seeds passed" in output
    assert [event for event in RARE if f" {event}\n" not in output] == []


def test_a_seed_replays_exactly():
    assert simulate(10, 7) == simulate(10, 7) != simulate(10, 8)
