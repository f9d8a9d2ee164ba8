"""Times a workload's generation, without sampling, in llama.cpp's own batched benchmark."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import gguf
import torch
from safetensors.torch import load_file

from support.measure import FAST_ALLOCATOR, cores
from support.workload import Workload

PROGRAM = "llama-batched-bench"


def write_gguf(work: Workload, model: Path, path: Path, dtype: str) -> None:
    """For timing alone: it has no tokenizer, and llama.cpp orders a head's rows otherwise."""
    shape = work.shape
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(shape["vocab_size"])
    writer.add_context_length(8192)
    writer.add_embedding_length(shape["hidden_size"])
    writer.add_feed_forward_length(shape["intermediate_size"])
    writer.add_block_count(shape["num_hidden_layers"])
    writer.add_head_count(shape["num_attention_heads"])
    writer.add_head_count_kv(shape["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(1e-6)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, shape["num_hidden_layers"])
    for name, tensor in load_file(model / "model.safetensors").items():
        theirs = str(names.get_name(name, try_suffixes=[".weight"]))
        if tensor.dim() == 2 and dtype == "bfloat16":
            bits = tensor.bfloat16().view(torch.uint8).numpy()
            writer.add_tensor(theirs, bits, raw_dtype=gguf.GGMLQuantizationType.BF16)
        else:
            writer.add_tensor(theirs, tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def seconds(work: Workload, model: Path, shared: bool, flash: str) -> tuple[float, float]:
    """Of prefill and of decoding: a group at a time if `shared`, or else all samples at once."""
    runs, samples = work.groups_per_step, work.group_size
    batches = ",".join([str(samples)] * runs) if shared else str(runs * samples)
    sequences = samples if shared else runs * samples
    command = [PROGRAM, "-m", model, "-t", cores(), "-fa", flash, "--output-format", "jsonl"]
    command += ["-npp", work.prompt_tokens, "-ntg", work.new_tokens, "-npl", batches]
    command += ["-c", sequences * (work.prompt_tokens + work.new_tokens)]
    command += ["-pps", "-kvu"] * shared
    output = subprocess.check_output(
        list(map(str, command)),
        stderr=subprocess.DEVNULL,
        env=os.environ | FAST_ALLOCATOR,
        text=True,
    )
    rows = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    assert sum(row["pl"] for row in rows) == runs * samples
    return sum(row["t_pp"] for row in rows), sum(row["t_tg"] for row in rows)


def best_seconds(work: Workload, folder: Path, dtype: str) -> list[float]:
    """The fastest prefill plus the fastest decoding, since its library can share prompts within
    one batch, which the program cannot. Each setting is tried, and the best are run again."""
    model = folder / "model.gguf"
    write_gguf(work, folder / "model", model, dtype)
    settings = [(shared, flash) for shared in (True, False) for flash in ("on", "off")]
    tried = {setting: seconds(work, model, *setting) for setting in settings}
    print(f"{shutil.which(PROGRAM)}, by sharing and flash attention: {tried}", file=sys.stderr)
    best = [min(settings, key=lambda setting: tried[setting][part]) for part in (0, 1)]
    again = {setting: seconds(work, model, *setting) for setting in set(best)}
    return [run[best[0]][0] + run[best[1]][1] for run in (tried, again)]
