"""A GRPO step of `transformers` generation and a plain PyTorch update.

As a program, it prints the seconds of the reference step's generation: MODEL DTYPE RUNS
"""

import copy
import json
import sys
import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from support.workload import REFERENCE, Workload

MICRO_BATCH = 8


class PlainPeer:
    """Like Sluice it has float32 master weights, and generates from a copy in `dtype`."""

    def __init__(self, work: Workload, folder: Path, device: str, dtype: torch.dtype) -> None:
        self.work, self.device, self.dtype = work, device, dtype
        self.policy = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).to(device)
        self.sampler = copy.deepcopy(self.policy).to(dtype)
        self.optimizer = torch.optim.AdamW(self.policy.parameters(), lr=1e-6, fused=True)

    def seconds_for_a_step(self) -> float:
        start = time.perf_counter()
        self.update(self.generate())
        if self.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    def generate(self) -> torch.Tensor:
        work = self.work
        size = (work.groups_per_step, work.prompt_tokens)
        prompts = torch.randint(1, work.shape["vocab_size"], size, device=self.device)
        return self.sampler.generate(
            prompts,
            attention_mask=torch.ones_like(prompts),
            do_sample=True,
            top_k=0,
            num_return_sequences=work.group_size,
            min_new_tokens=work.new_tokens,
            max_new_tokens=work.new_tokens,
        )

    def update(self, sequences: torch.Tensor) -> None:
        work = self.work
        rewards = torch.rand(work.groups_per_step, work.group_size, device=self.device)
        advantages = (rewards - rewards.mean(1, True)) / (rewards.std(1, keepdim=True) + 1e-6)
        batches = sequences.split(MICRO_BATCH), advantages.view(-1, 1).split(MICRO_BATCH)
        for ids, advantage in zip(*batches, strict=True):
            with torch.autocast(self.device, self.dtype, enabled=self.dtype != torch.float32):
                output = self.policy(ids[:, :-1], logits_to_keep=work.new_tokens, use_cache=False)
            targets = ids[:, -work.new_tokens :, None]
            logprobs = output.logits.float().log_softmax(2).gather(2, targets).squeeze(2)
            (-(advantage * logprobs).sum() / work.tokens_per_step).backward()
        torch.nn.utils.clip_grad_norm_(self.policy.parameters(), 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.sampler.load_state_dict(self.policy.state_dict())


def main() -> None:
    model, dtype, runs = sys.argv[1:]
    peer = PlainPeer(REFERENCE, Path(model), "cpu", getattr(torch, dtype))
    seconds = []
    for _ in range(int(runs)):
        start = time.perf_counter()
        peer.generate()
        seconds.append(time.perf_counter() - start)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
