"""Workloads: a real model's shape with random weights, and distinct random prompts."""

import json
import random
import string
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import yaml
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from support.measure import Figure, ask_peer
from support.trials import ON_CPU, finish, read_metrics, start_trial

REWARD = (
    "import random\ndef reward(completions, **_): return [random.random() for _ in completions]\n"
)


@dataclass(frozen=True)
class Workload:
    shape: dict[str, Any]
    groups_per_step: int
    group_size: int
    prompt_tokens: int
    new_tokens: int
    # With this many end tokens, a sample's length is geometric, and `new_tokens` is only its limit.
    end_tokens: int = 0

    @property
    def tokens_per_step(self) -> int:
        return self.groups_per_step * self.group_size * self.new_tokens

    @property
    def forward_flop(self) -> float:
        """Of a step's matrix products going forward once, with each prompt counted once."""
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**self.shape))
        used = self.shape.get("num_experts_per_tok", 1) / self.shape.get("num_experts", 1)
        layers = sum(
            matrix.numel() * (used if ".experts." in name else 1)
            for name, matrix in model.model.layers.named_parameters()
            if matrix.ndim == 2 or ".experts." in name
        )
        head = self.shape["hidden_size"] * self.shape["vocab_size"]
        tokens = self.groups_per_step * self.prompt_tokens + self.tokens_per_step
        return float(2 * (layers * tokens + head * self.tokens_per_step))

    def write_model(self, folder: Path, dtype: torch.dtype = torch.float32) -> None:
        """With a tokenizer of one letter a token, so that prompt lengths are exact."""
        torch.manual_seed(0)
        ends = list(range(self.end_tokens)) or 0
        config = AutoConfig.for_model(
            **self.shape, tie_word_embeddings=True, eos_token_id=ends, pad_token_id=0
        )
        AutoModelForCausalLM.from_config(config, dtype=dtype).save_pretrained(folder)
        tokens = ["</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
        letters = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, []))
        letters.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer = PreTrainedTokenizerFast(
            tokenizer_object=letters, eos_token="</s>", pad_token="</s>"
        )
        tokenizer.save_pretrained(folder)

    def write_prompts(self, path: Path, steps: int) -> None:
        rng = random.Random(0)
        with path.open("w") as file:
            for _ in range(steps * self.groups_per_step):
                prompt = "".join(rng.choices(string.ascii_letters, k=self.prompt_tokens))
                print(json.dumps({"prompt": prompt}), file=file)

    def start_sluice(self, folder: Path, trial: str, *overrides: str) -> subprocess.Popen[bytes]:
        """On the model and prompts in `folder`. The trial is `folder`/bench/`trial`."""
        config = {
            "model": {"path": "model"},
            "task": {"data": "prompts.jsonl", "reward": "reward.py:reward"},
            "sampling": {
                "group_size": self.group_size,
                "max_new_tokens": self.new_tokens,
                "ignore_eos": not self.end_tokens,
            },
            # With no staleness, as in the peers, a step's time holds just that step's work.
            "train": {"groups_per_step": self.groups_per_step, "max_staleness": 0},
        }
        (folder / "reward.py").write_text(REWARD)
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        return start_trial(folder / "config.yaml", folder / "bench" / trial, *overrides, cwd=folder)

    def run_sluice(
        self, folder: Path, trial: str, *overrides: str
    ) -> tuple[list[dict[str, float]], str]:
        """On the CPU, to the end. Returns the metrics, and the type that it chose."""
        finish(self.start_sluice(folder, trial, *ON_CPU, *overrides))
        restarts = folder / "bench" / trial / "logs" / "restarts.jsonl"
        assert not restarts.exists() or not restarts.read_text(), restarts.read_text()
        return read_metrics(folder / "bench" / trial), self.dtype_of(folder, trial)

    @staticmethod
    def dtype_of(folder: Path, trial: str) -> str:
        config = yaml.safe_load((folder / "bench" / trial / "config.yaml").read_text())
        return str(config["model"]["dtype"])


def matrix_limit(flop: float, dtype: str) -> Figure:
    """The time for so much work at the rate of a large product in PyTorch."""
    return Figure("limit", [flop / rate for rate in ask_peer("matrix_limit.py", dtype)])


def share_wanted(dtype: str, usually: float, with_amx: float) -> float:
    """Returns the target for a share of the matrix limit, which AMX puts far higher."""
    uses_amx = dtype == "bfloat16" and "amx_bf16" in Path("/proc/cpuinfo").read_text()
    return with_amx if uses_amx else usually


def shape(model_type: str, *sizes: int) -> dict[str, Any]:
    names = ["vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers"]
    names += ["num_attention_heads", "num_key_value_heads"]
    return {"model_type": model_type, **dict(zip(names, sizes, strict=True))}


SMOLLM2_135M = shape("llama", 49152, 576, 1536, 30, 9, 3)
QWEN25_1_5B = shape("qwen2", 151936, 1536, 8960, 28, 12, 2)
# These two have a published model's proportions, at a half and a quarter of its width.
HALF_QWEN35_0_8B = shape("qwen3_5_text", 49152, 512, 1792, 24, 4, 1) | {
    "head_dim": 256,
    "linear_num_key_heads": 8,
    "linear_num_value_heads": 8,
}
SMALL_QWEN3_30B_A3B = shape("qwen3_moe", 49152, 512, 1536, 8, 8, 1) | {
    "head_dim": 128,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 192,
    "norm_topk_prob": True,
}

REFERENCE = Workload(
    SMOLLM2_135M, groups_per_step=8, group_size=8, prompt_tokens=128, new_tokens=64
)
LONG_PROMPT = replace(REFERENCE, groups_per_step=4, prompt_tokens=512, new_tokens=32)
SFT = replace(REFERENCE, groups_per_step=16, group_size=1, prompt_tokens=64, new_tokens=192)
LONG_SAMPLES = Workload(
    shape("llama", 8192, 256, 768, 4, 4, 2) | {"max_position_embeddings": 4096},
    groups_per_step=4,
    group_size=8,
    prompt_tokens=128,
    new_tokens=2048,
    end_tokens=8,
)
WORKLOADS = {
    "reference": REFERENCE,
    "long-prompt": LONG_PROMPT,
    "long-samples": LONG_SAMPLES,
    "qwen3.5": replace(REFERENCE, shape=HALF_QWEN35_0_8B),
    "qwen3-moe": replace(REFERENCE, shape=SMALL_QWEN3_30B_A3B),
}
TINY = Workload(
    shape("llama", 260, 32, 64, 1, 2, 1),
    groups_per_step=8,
    group_size=4,
    prompt_tokens=16,
    new_tokens=4,
)
GPU = Workload(QWEN25_1_5B, groups_per_step=32, group_size=8, prompt_tokens=256, new_tokens=512)
GPU_IN_MINIATURE = replace(
    GPU, shape=shape("qwen2", 1000, 64, 128, 2, 4, 2), groups_per_step=8, new_tokens=64
)
