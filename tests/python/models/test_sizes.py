"""The ways to fit a large model: sharding, offloading, turns on one GPU and tensor parallelism.

Each must give the weights of one plain learner and server. tests/tensor/ranks_test.cpp has more
combinations. The modes that need GPUs run on the strict device.
"""

import json
import re
import shutil

import pytest
import torch
from safetensors.torch import load_file

from families import save_as_published
from harness import ENDLESS, ROOT, wait_until

QUICK = ["train.max_staleness=0", "train.lr=1e-4", "model.dtype=float32"]
# Each mode has a number of GPUs, and settings.
MODES = {
    "sharded": (0, "learner.count=3 learner.shard=true"),
    "sharded, broadcast in place": (
        0,
        "learner.count=2 learner.shard=true generation.transport=zeromq generation.count=2"
        " generation.update_in_place=true",
    ),
    "two-way generation": (0, "generation.tensor_parallel=2"),
    "offloaded": (2, "learner.offload=true learner.offload_inputs=true learner.recompute=auto"),
    "taking turns": (1, "generation.take_turns=true learner.offload=true"),
    "all on six GPUs": (
        6,
        "learner.count=4 learner.shard=true learner.offload=true generation.tensor_parallel=2",
    ),
}


def enter(project, mode):
    """Returns the mode's settings."""
    gpus, settings = MODES[mode]
    project.use_strict_device(gpus)
    return settings.split()


def take_result(project):
    """Returns the last checkpoint's tensors, and removes the trial."""
    folder = project.trial / "checkpoints" / f"step-{project.checkpoints()[-1]}"
    tensors = [load_file(file) for file in sorted(folder.glob("*.safetensors"))]
    fresh = [row["logprob_gap"] for row in project.rows("metrics") if row["staleness"] == 0]
    assert max(fresh) < 1e-4
    shutil.rmtree(project.trial)
    return tensors


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-5)


def test_a_checkpoint_of_format_1_resumes_into_every_mode(project):
    """One step from the stored weights and moments is the same in all of them."""
    results = []
    for mode in (None, *MODES):
        shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", project.trial)
        settings = enter(project, mode) if mode else []
        project.resume("train.steps=4", "train.max_staleness=0", "train.lr=1e-4", *settings)
        results.append(take_result(project))
        assert_same(results[-1], results[0])


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama-tied-biased", "model.lora_rank=4 train.kl_coef=0.1 train.lr=1e-3"),
        ("qwen3_5_moe_text", "train.kl_coef=0.1 train.minibatches=2 train.passes=2"),
    ],
)
def test_a_trial_that_changes_its_mode_at_each_step_ends_as_a_plain_one(project, family, settings):
    save_as_published(family, project.folder / "m")
    project.write_rows([{"prompt": "say " * (1 + i * i % 11)} for i in range(16)])
    project.write_reward(
        "def reward(completion_ids, **_): return [sum(c) % 5 for c in completion_ids]"
    )
    common = ["model.path=m", "sampling.max_new_tokens=12", "learner.micro_batch_tokens=50"]
    common += [*QUICK, "train.adam_epsilon=1e-6", *settings.split()]
    project.run(*common, "train.steps=4")
    plain = take_result(project)
    for steps, mode in ((2, "all on six GPUs"), (3, "taking turns"), (4, "sharded")):
        project.run(*common, *enter(project, mode), f"train.steps={steps}", "--resume")
    project.check_history(16)
    assert_same(take_result(project), plain)


@pytest.mark.parametrize("mode", ["sharded", "all on six GPUs"])
def test_a_kill_in_the_middle_of_a_gather_changes_nothing(project, wide_model, mode):
    common = [*QUICK, wide_model, "train.groups_per_step=3", "checkpoint.every=2"]
    trigger = project.plant_fault("stop recv bulk")
    launcher = project.start_quickstart(ENDLESS, *common, *enter(project, mode))
    wait_until(project.checkpoints)
    project.stop_midway(trigger, "learner-1").kill()
    wait_until(lambda: "Going on from the checkpoint" in project.log("supervisor"))
    project.train_on(2)
    assert re.findall(r"Replacing (\S+)\.", project.stop(launcher)) == ["learner-1"]
    steps = project.checkpoints()[-1]
    killed = take_result(project)
    project.use_strict_device(0)
    project.run_quickstart(*common, f"train.steps={steps}")
    assert_same(killed, take_result(project))


@pytest.mark.parametrize("name", ["model", "first_moment", "second_moment"])
def test_ranks_find_damage_in_a_file_that_another_rank_checks(project, name):
    project.run_quickstart("train.steps=4", "checkpoint.every=2")
    file = project.trial / "checkpoints" / "step-4" / f"{name}.safetensors"
    file.write_bytes(file.read_bytes()[:100])
    output = project.resume("train.steps=5", *enter(project, "sharded"))
    assert re.search(f"A checkpoint is damaged: .*/step-4/{name}", output)
    assert "Replacing" not in output
    project.check_history(100)


def test_on_one_gpu_the_turns_survive_kills_and_hold_the_weights_once(project, wide_model):
    settings = [wide_model, "train.max_staleness=1", "checkpoint.every=2", "eval.every=3"]
    settings.append("model.dtype=bfloat16")
    launcher = project.start_quickstart(ENDLESS, *settings, *enter(project, "taking turns"))
    for name in ("generation-0", "learner-0", "manager"):
        project.train_on(3)
        project.actor(name).kill()
        wait_until(lambda: f"Replacing {name}" in project.log("supervisor"))  # noqa: B023
    project.train_on(3)
    project.stop(launcher)
    project.finish_history(100)

    def rests_at(name):
        return int(re.findall(r"rests at (\d+) bytes", project.log(name))[-1])

    weights = (project.trial / "model" / "model.safetensors").stat().st_size / 2  # In bfloat16.
    assert rests_at("generation-0") == 0
    assert rests_at("learner-0") == pytest.approx(weights, rel=0.01)
    assert json.loads(project.sluice("eval", "e/t").splitlines()[-1])["reward"] is not None


def test_run_takes_turns_and_offloads_by_itself_on_a_gpu_that_is_too_small(project, wide_model):
    """Beyond its reserves, the GPU has room for the weights, the gradient and a pass."""
    settings = [wide_model, "train.groups_per_step=2", "train.steps=3"]
    project.use_strict_device(1)
    frugal = "generation.take_turns=true learner.offload=true learner.recompute=true"
    plan = project.sluice(
        "plan", ROOT / "configs/quickstart.yaml", *settings, *frugal.split(), "--json"
    )
    project.environment["SLUICE_STRICT_BYTES"] = str(json.loads(plan)["gpus"][0]["bytes"] + 1000)
    output = project.run_quickstart(*settings)
    assert "generation.take_turns=true" in output
    assert "learner.offload=true" in output
    assert 'offload: "auto"' in (project.trial / "config.yaml").read_text()
    for name in ("learner-0", "generation-0"):
        peak, planned = re.findall(r"peaked at (\d+) bytes, of (\d+)", project.log(name))[-1]
        assert int(peak) <= int(planned)


@pytest.mark.parametrize(
    ("gpus", "settings", "message"),
    [
        (0, "generation.take_turns=true", "needs one learner and one server on the same GPU"),
        (1, "generation.take_turns=true cluster.listen=127.0.0.1", "and cluster.listen or"),
        (0, "generation.tensor_parallel=3", "is 3, which does not divide the model's 4 attention"),
        (2, "generation.tensor_parallel=2", "2 neighbouring GPUs of its own"),
        (0, "generation.tensor_parallel=2 generation.update_in_place=false", "which is false"),
        (0, "learner.offload_inputs=true learner.recompute=false", "needs learner.recompute"),
    ],
)
def test_a_mode_that_cannot_work_is_refused(project, gpus, settings, message):
    project.use_strict_device(gpus)
    assert message in project.run_quickstart(*settings.split(), status=2)
