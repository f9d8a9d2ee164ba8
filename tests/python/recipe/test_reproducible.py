"""train.reproducible: the same bits, whatever the processes do."""

import pytest

from agent_support import AGENT, write_plain_agent
from families import save_as_published
from harness import wait_until
from outcomes import final_bits

REPRODUCIBLE = ["train.reproducible=true", "train.max_staleness=2"]
# Some groups are filtered and some fail, so that others take their places.
REWARD = """
import os, random, time
def reward(completion_ids, **_):
    if os.path.exists("delay"):
        time.sleep(random.expovariate(100))
    if sum(map(sum, completion_ids)) % 29 == 0:
        return [None] * len(completion_ids)
    return [sum(ids) % 3 for ids in completion_ids]
"""
OTHERWISE = [
    "generation.count=2",
    "rollout.count=3",
    "generation.token_budget=13",
    "generation.cache_tokens=200",
]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_200_steps_give_the_same_bits_through_any_counts_delays_kills_and_a_resume(project, dtype):
    project.write_reward(REWARD)
    settings = [
        *REPRODUCIBLE,
        f"model.dtype={dtype}",
        "train.replace_uniform_groups=true",
        "learner.micro_batch_tokens=90",
    ]
    project.run(*settings, "train.steps=200", project.another_trial("calm"))
    expected, samples = final_bits(project), project.rows("samples")
    assert project.column("metrics", "staleness") == [0, 1, *[2] * 198]
    assert set(project.column("ledger", "outcome")) == {"trained", "filtered", "failed"}

    (project.folder / "delay").touch()
    launcher = project.start(
        *settings, *OTHERWISE, "train.steps=150", "checkpoint.every=7", project.another_trial("t")
    )
    for name in ("generation-1", "rollout-2", "learner-0", "manager"):
        project.train_on(10)
        project.actor(name).kill()
    project.train_on(10)
    project.stop(launcher)
    launcher = project.start_resume("generation.count=1")
    project.train_on(10)
    launcher.kill()
    wait_until(lambda: not project.processes())
    project.resume("generation.count=2")
    assert "train.max_staleness cannot change" in project.resume("train.max_staleness=1", status=2)
    project.resume("train.steps=200", "rollout.count=1")
    assert final_bits(project) == expected
    assert project.rows("samples") == samples


@pytest.mark.parametrize(
    ("family", "gpus", "settings"),
    [
        ("qwen3_5_moe_text", 0, ["model.dtype=bfloat16", "sampling.top_p=0.9"]),
        ("qwen3_5_moe_text", 0, ["learner.count=2"]),
        ("gemma3_text", 0, ["model.dtype=bfloat16", "model.lora_rank=3"]),
        ("granite", 0, ["train.minibatches=2", "train.kl_coef=0.1"]),
        ("gemma3_text", 1, ["sampling.top_k=9", "train.steps=2"]),
    ],
)
def test_each_kind_of_layer_gives_the_same_bits_in_any_batch(project, family, gpus, settings):
    if gpus:
        project.use_strict_device(gpus)
    save_as_published(family, project.folder / "m")
    project.write_rows([{"prompt": "say it again " * i + str(i)} for i in range(12)])
    settings = [
        *REPRODUCIBLE,
        "model.path=m",
        "train.steps=4",
        "sampling.max_new_tokens=20",
        *settings,
    ]
    project.run(*settings)
    expected = final_bits(project)
    assert project.column("metrics", "logprob_gap")[0] < (
        0.05 if "model.dtype=bfloat16" in settings else 1e-4
    )
    project.environment["OMP_NUM_THREADS"] = "3"
    project.run(
        *settings,
        *OTHERWISE,
        "generation.cache_tokens=400",
        "learner.recompute=true",
        project.another_trial("other"),
    )
    assert final_bits(project) == expected


def test_an_agents_calls_may_end_in_any_order(project):
    write_plain_agent(
        project,
        """
        import random
        from concurrent.futures import ThreadPoolExecutor
        def solve(prompt, base_url, api_key):
            def later(letter):
                time.sleep(random.random() / 20)
                return ask(prompt + letter, api_key, base_url)["content"]
            return len("".join(ThreadPoolExecutor().map(later, "xyz")))
        """,
    )
    bits = set()
    for name in "ab":
        project.run(*AGENT, *REPRODUCIBLE, project.another_trial(name))
        bits.add(final_bits(project))
    assert len(bits) == 1
