"""What the strict device can show and a GPU cannot: wrong kernels, small cards, and sanitizers.

scripts/gpu-check has the tests that are for both.
"""

import json
import os
import re
import shutil
import subprocess

import pytest
import torch
import yaml

import tiny
from families import MODELS, save_as_published, with_fused_experts
from harness import BIN, ROOT
from probing import (
    assert_logits_match,
    branching_group,
    loss_of_each_call_alone,
    probe,
    random_groups,
)

KERNELS = ["rms_norm", "rope", "swiglu", "softmax", "adamw", "attention", "decode_attention"]
LATER_KERNELS = ["fused_qkv", "sampling", "cuda_graph"]  # In the list, Qwen3.5-MoE's come between.
RESERVE = 1.5e9  # Of each process on a GPU.
# For each kernel, the threads of its largest block, and the registers and shared bytes it may use.
RESOURCES = {
    "row_kernel": (512, 64, 128),
    "decode_kernel": (128, 255, 0),
    "DeltaStep": (512, 128, 128),
    "Rotate": (512, 128, 128),
}


@pytest.fixture
def project(project):
    project.environment |= {"SLUICE_TEST_DEVICE": "strict", "CUDA_VISIBLE_DEVICES": "0"}
    return project


def peak_and_plan(project, name):
    found = re.findall(r"peaked at (\d+) bytes, of (\d+) planned", project.log(name))
    return tuple(map(int, found[-1]))


@pytest.mark.parametrize("kernel", KERNELS + LATER_KERNELS)
def test_a_wrong_kernel_ends_the_launch_and_its_twin_trains(project, kernel):
    project.environment["SLUICE_STRICT_BREAK"] = kernel
    output = project.run_quickstart("model.dtype=bfloat16", "train.steps=2", status=1)
    assert f"failed on GPU 0 (the strict device): the {kernel} kernel differs" in output
    assert not project.rows("metrics")
    [setting] = set(re.findall(r"Add (model.disable_kernels=\w+) ", output))
    project.resume(setting, "train.max_staleness=0")
    assert max(project.column("metrics", "logprob_gap")) < 0.02


@pytest.mark.parametrize("kernel", ["delta_rule", "grouped_matmul"])
def test_a_wrong_kernel_of_qwen3_5_moe_ends_the_launch_and_its_twin_trains(project, kernel):
    save_as_published("qwen3_5_moe", project.folder / "m")
    project.environment["SLUICE_STRICT_BREAK"] = kernel
    output = project.run("model.path=m", "model.dtype=bfloat16", status=1)
    assert f"the {kernel} kernel differs" in output
    project.resume(f"model.disable_kernels={kernel}")
    assert max(project.column("metrics", "logprob_gap")) < 0.05


@pytest.mark.parametrize("name", ["llama", "qwen3_5"])
def test_a_branching_episode_has_its_paths_gradient(name, tmp_path, monkeypatch):
    """In bfloat16, FlashAttention reads each of a span's prefixes where it lies."""
    monkeypatch.setenv("SLUICE_TEST_DEVICE", "strict")
    policy = save_as_published(name, tmp_path)
    group = branching_group(policy)
    loss_of_each_call_alone(policy, group).backward()
    gradients = {key: each.grad for key, each in policy.named_parameters() if each.grad is not None}
    expected = torch.cat([gradient.flatten() for gradient in gradients.values()])
    request = {"reference": str(tmp_path), "temperature": 1, "kl_coef": 0, "recompute": False}
    for budget, bfloat16, error in ((100, False, 1e-4), (100, True, 0.1), (1000, True, 0.1)):
        found, _ = probe(tmp_path, packs=[[group]], budget=budget, bfloat16=bfloat16, **request)
        flat = torch.cat([found[key].flatten() for key in gradients])
        assert (flat - expected).norm() < error * expected.norm()


@pytest.mark.parametrize("name", MODELS)
def test_every_family_matches_transformers(name, tmp_path, monkeypatch):
    monkeypatch.setenv("SLUICE_TEST_DEVICE", "strict")
    policy = save_as_published(name, tmp_path)
    assert_logits_match(tmp_path, policy)
    groups = random_groups(policy, 1)[-1:]
    tiny.grpo_loss(policy, groups).backward()
    expected = {key: parameter.grad for key, parameter in policy.named_parameters()}
    request = {"reference": str(tmp_path), "temperature": 1, "kl_coef": 0, "recompute": False}
    found = with_fused_experts(probe(tmp_path, packs=[groups], budget=100, **request)[0])
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "most_kernels"),
    [("llama", 11), ("qwen2", 11), ("qwen3", 11), ("qwen3_5_moe_text", 99)],
)
def test_a_decode_step_is_one_graph_and_one_wait_whatever_the_context(
    name, most_kernels, tmp_path, monkeypatch
):
    monkeypatch.setenv("SLUICE_TEST_DEVICE", "strict")
    layers = save_as_published(name, tmp_path).config.num_hidden_layers

    def costs(**request):
        return json.loads(probe(tmp_path, **request)[1])

    near, far = (
        costs(decode={"groups": 5, "prompt": prompt, "sampled": 3, "steps": 1})
        for prompt in (16, 160)
    )
    assert (far["graph_launches"], far["waits"]) == (1, 1)
    assert far["launches"] <= 3
    assert far["graph_kernels"] <= most_kernels * layers + 16
    assert far["bytes_to_device"] == near["bytes_to_device"]
    assert costs(learner_pass=True)["waits"] == 1


def test_an_unknown_kernel_is_refused_with_the_names(project):
    assert ", ".join(KERNELS) in project.check("model.disable_kernels=norm", status=2)


def test_an_error_in_the_search_for_gpus_is_shown(project):
    project.environment["SLUICE_STRICT_BYTES"] = "many"
    assert "SLUICE_STRICT_BYTES must be a number" in project.check(status=1)


def test_an_environment_is_not_planned_for_all_of_a_long_context(project):
    folder = shutil.copytree(ROOT / "configs" / "guess" / "model", project.folder / "m")
    config = json.loads((folder / "config.json").read_text()) | {"max_position_embeddings": 1 << 20}
    (folder / "config.json").write_text(json.dumps(config))
    project.environment["SLUICE_STRICT_BYTES"] = "6e9"
    guess = ROOT / "configs" / "guess.yaml"
    project.check("model.path=m", config=guess)
    project.check("model.path=m", "task.max_prompt_tokens=1000000", config=guess, status=2)


def test_learners_and_servers_each_compute_on_their_own_card(project):
    project.environment["CUDA_VISIBLE_DEVICES"] = "0,1,2,3"
    counts = ["learner.count=2", "generation.count=2", "train.max_staleness=0", "train.steps=3"]
    output = project.run_quickstart(*counts)
    assert "weights by nccl" in output
    assert "share a GPU" not in output
    assert "passed on GPU 3" in project.log("generation-1")
    assert max(project.column("metrics", "logprob_gap")) < 1e-4


def test_a_sequence_that_would_not_fit_turns_recomputing_on_or_is_refused(project):
    """The learner has a card with 100 MB beyond its reserve, and a pass has 4,000 tokens."""
    model = tiny.model(num_hidden_layers=16, intermediate_size=512, max_position_embeddings=4096)
    model.save_pretrained(project.folder / "m")
    tiny.tokenizer().save_pretrained(project.folder / "m")
    project.write_rows([{"prompt": "x" * 4000}])
    project.environment |= {
        "CUDA_VISIBLE_DEVICES": "0,1",
        "SLUICE_STRICT_BYTES": f"{RESERVE + 1e8}",
    }
    settings = ["model.path=m", "model.dtype=bfloat16", "train.groups_per_step=1", "train.steps=1"]

    refusal = project.check(*settings, "learner.recompute=false", status=2)
    assert "GB for a pass of up to 4024 tokens" in refusal
    assert "It would fit with:\n    learner.recompute=auto" in refusal
    assert "learner.recompute=true" in project.run(*settings)
    peak, planned = peak_and_plan(project, "learner-0")
    assert peak <= planned <= min(1e8, 1.25 * peak)
    assert (
        yaml.safe_load((project.trial / "config.yaml").read_text())["learner"]["recompute"]
        == "auto"
    )


@pytest.mark.parametrize(("kind", "runtime"), [("address", "asan"), ("thread", "tsan")])
def test_the_kernels_sources_match_their_twins_under_a_sanitizer(kind, runtime):
    """Only the kernels are instrumented, and each of their threads is a real one."""
    library = subprocess.check_output(["c++", f"-print-file-name=lib{runtime}.so"], text=True)
    environment = os.environ | {
        "SLUICE_TEST_DEVICE": f"strict-{kind}",
        "CUDA_VISIBLE_DEVICES": "0",
        "ASAN_OPTIONS": "detect_leaks=0",  # LibTorch never frees its registries.
        "TSAN_OPTIONS": "halt_on_error=1:ignore_noninstrumented_modules=1",
        "OMP_NUM_THREADS": "1",  # TSan cannot see OpenMP's barriers.
    }
    # TSan needs its addresses where it expects them. The preload is for the tests alone.
    preloaded = [
        "setarch",
        "--addr-no-randomize",
        "env",
        f"LD_PRELOAD={library.strip()} libstdc++.so.6",
    ]
    done = subprocess.run(
        [*preloaded, BIN / "tensor-tests", "[kernels]"],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "All tests passed" in done.stdout


@pytest.mark.skipif(not shutil.which("nvcc"), reason="it needs the CUDA Toolkit")
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_no_kernel_spills_or_outgrows_its_block(architecture, tmp_path):
    command = ["nvcc", "-cubin", f"-arch={architecture}", "-std=c++17", f"-I{ROOT}"]
    command += ["-Xptxas=-v,-warn-spills,-warn-lmem-usage,-Werror", "-o", tmp_path / "kernels"]
    done = subprocess.run([*command, ROOT / "gpu" / "kernels.cu"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    entries = done.stderr.split("Compiling entry function")[1:]
    assert len(entries) == 2 * 15 + 3  # Two types of each row kernel, and three for decoding.
    for entry in entries:
        threads, most_registers, most_shared = RESOURCES[
            re.findall("|".join(RESOURCES), entry.splitlines()[0])[-1]
        ]
        assert "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in entry
        assert (
            int(re.search(r"Used (\d+) registers", entry)[1]) <= most_registers <= 65536 / threads
        )
        assert sum(map(int, re.findall(r"(\d+) bytes smem", entry))) <= most_shared, entry
