"""Work that is left out without changing the result: zero advantages, and prefilling again."""

import shutil

import pytest
import torch
from safetensors.torch import load_file

# Rows 0 and 4 have rewards that differ, and their middle sample's advantage is zero.
REWARD = """
def reward(completions, row, **_):
    return [float(i) if row[0] % 4 == 0 and row[0] < 8 else 1.0 for i in range(len(completions))]
"""
STEPS = ["train.steps=3", "train.groups_per_step=4", "train.max_staleness=0", "train.lr=1e-3"]
STEPS += ["sampling.group_size=3", "sampling.max_new_tokens=6", "sampling.ignore_eos=true"]
STEPS += ["task.shuffle=false", "model.dtype=float32", "train.adam_epsilon=1e-5"]
COSTS = ["reprefill_tokens", "reprefill_time"]


@pytest.mark.parametrize(
    "settings",
    [
        "learner.micro_batch_tokens=8",
        "learner.count=3 train.algorithm=gspo train.minibatches=2 train.passes=2",
        "learner.count=2 learner.shard=true train.algorithm=dr_grpo",
    ],
)
def test_skipping_zero_advantages_changes_nothing_but_the_work(project, settings):
    """An entropy bonus that is too small to matter makes the learner compute every sample."""
    project.write_rows([{"prompt": "say " * (1 + row), "row": row} for row in range(12)])
    project.write_reward(REWARD)

    def train(*more):
        project.run(*STEPS, *settings.split(), *more)
        rows = project.rows("metrics")
        weights = load_file(project.trial / "model" / "model.safetensors")
        shutil.rmtree(project.trial)
        return rows, weights

    skipping, weights = train()
    whole, expected = train("train.entropy_coef=1e-30")
    torch.testing.assert_close(weights, expected, rtol=0, atol=1e-5)
    # The last step has nothing to learn, and computes one sample for the sake of its metrics.
    assert [row["skipped_tokens"] for row in skipping] == [60, 60, 66]
    for ours, theirs in zip(skipping, whole, strict=True):
        assert (ours["tokens"], theirs["tokens"], theirs["skipped_tokens"]) == (72, 72, 0)
        assert ours["grad_norm"] == pytest.approx(theirs["grad_norm"], rel=1e-4, abs=1e-9)
        assert ours["logprob_gap"] < 1e-4


def test_a_shared_beginning_is_prefilled_once_for_each_version(project):
    """The cache has no room for two groups at once, so the prefix must outlast its group."""
    project.write_rows([{"prompt": "x" * 160 + str(row % 10), "row": row} for row in range(12)])
    project.write_reward(REWARD)
    project.run(*STEPS, "generation.cache_tokens=224")
    # With the chat template a prompt has 179 tokens, and its first 10 blocks are those of all.
    assert project.column("metrics", "prefill_tokens") == [160 + 4 * 19] * 3
    assert project.column("metrics", "reprefill_tokens") == [0] * 3
    assert max(project.column("metrics", "logprob_gap")) < 1e-4


def test_samples_finish_on_their_weights_or_are_interrupted(project):
    """The samples' lengths are uneven, so new weights find some of them running."""
    project.write_rows([{"prompt": f"say {row}", "row": row} for row in range(12)])
    settings = ["train.steps=12", "train.groups_per_step=1", "train.max_staleness=2"]
    settings += ["sampling.group_size=2", "sampling.max_new_tokens=220"]

    def train(interrupt):
        project.run(*settings, f"generation.interrupt={interrupt}")
        mixed = sum(row["min_version"] < row["max_version"] for row in project.rows("ledger"))
        rows = project.rows("metrics")
        assert max(row["staleness"] for row in rows) <= 2
        shutil.rmtree(project.trial)
        return mixed, *(sum(row[key] for row in rows) for key in COSTS)

    assert train("false") == (0, 0, 0)
    assert all(train("true"))
    refusal = project.check(
        "generation.interrupt=false", "generation.update_in_place=true", status=2
    )
    assert "generation.interrupt=false needs a second copy of the weights" in refusal
