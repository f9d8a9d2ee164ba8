"""Several learners: the same result as one, for less memory each."""

import re
import shutil
import signal

import pytest
import torch
from safetensors.torch import load_file

from harness import ENDLESS, ON_GPU, wait_until

FILES = ["model", "first_moment", "second_moment"]


def ranks(count):
    return [f"learner.count={count}", *(["learner.gpus=0.25"] if ON_GPU else [])]


def optimizer_bytes(project, rank):
    return int(re.findall(r"moments take (\d+) bytes", project.log(f"learner-{rank}"))[-1])


def take_result(project):
    folder = project.trial / "checkpoints" / f"step-{project.checkpoints()[-1]}"
    tensors = [load_file(folder / f"{name}.safetensors") for name in FILES]
    metrics = [project.column("metrics", key) for key in ("tokens", "loss", "grad_norm")]
    shutil.rmtree(project.trial)
    return tensors, metrics


@pytest.fixture
def uneven(project):
    """Settings for prompts and samples of very different lengths."""
    project.write_rows([{"prompt": "say " * (1 + i * i % 23)} for i in range(16)])
    project.write_reward(
        "def reward(completion_ids, **_): return [sum(c) % 5 for c in completion_ids]"
    )
    return [
        "sampling.max_new_tokens=60",
        "train.lr=1e-4",
        "train.weight_decay=0.1",
        "train.steps=4",
    ]


@pytest.mark.parametrize("groups", [2, 5], ids=["one rank of three idle", "all busy"])
def test_two_and_three_learners_give_one_learners_weights(project, uneven, tiny_model, groups):
    results, memory = [], []
    for count in (1, 2, 3):
        project.run(*uneven, f"train.groups_per_step={groups}", "train.kl_coef=0.1", *ranks(count))
        memory.append(max(optimizer_bytes(project, rank) for rank in range(count)))
        assert min(project.column("metrics", "truncated")) < 1
        results.append(take_result(project))

    (tensors, metrics), *others = results
    start = load_file(tiny_model / "model.safetensors")
    assert min((tensors[0][key] - start[key]).abs().max() for key in start) > 1e-4
    for their_tensors, their_metrics in others:
        torch.testing.assert_close(their_tensors, tensors, rtol=0, atol=1e-5)
        torch.testing.assert_close(their_metrics, metrics, rtol=1e-4, atol=1e-5)
    assert memory == pytest.approx([memory[0] / count for count in (1, 2, 3)], rel=0.05)


def test_on_the_builtin_task_two_learners_give_one_learners_weights(project):
    """scripts/gpu-check runs this one, which is quick and needs no worker."""
    results = []
    for count in (1, 2):
        project.run_quickstart(
            "train.steps=2", "train.max_staleness=0", "train.lr=1e-4", *ranks(count)
        )
        results.append(take_result(project)[0])
    torch.testing.assert_close(*results, rtol=0, atol=1e-5)


def test_a_checkpoint_resumes_with_another_number_of_learners(project, uneven):
    project.run(*uneven)
    straight, _ = take_result(project)
    project.run(*uneven, "train.steps=1", *ranks(3))
    for steps, count in [(2, 1), (3, 2), (4, 3)]:
        project.resume(f"train.steps={steps}", *ranks(count))
    project.check_history(16)
    torch.testing.assert_close(take_result(project)[0], straight, rtol=0, atol=1e-5)


def test_in_bfloat16_too_all_ranks_keep_the_servers_weights(project):
    settings = ["model.dtype=bfloat16", "train.max_staleness=0", "train.steps=20"]
    project.run_quickstart(*settings, *ranks(3))
    assert max(project.column("metrics", "logprob_gap")) < 0.02


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
@pytest.mark.parametrize("name", ["learner-0", "learner-2"])
def test_a_lost_rank_leads_to_a_recovery(project, name, number):
    settings = ["checkpoint.every=3", "train.max_staleness=0", "deadlines.heartbeat=5s"]
    launcher = project.start_quickstart(ENDLESS, *settings, *ranks(3))
    wait_until(project.checkpoints)
    project.actor(name).send_signal(number)
    wait_until(lambda: "Going on from the checkpoint" in project.log("supervisor"))
    project.train_on(5)
    assert re.findall(r"Replacing (\S+)\.", project.stop(launcher)) == [name]
    project.finish_history(100)
    assert max(project.column("metrics", "logprob_gap")) < 1e-4
