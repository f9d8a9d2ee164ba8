"""Reads the examples in the manual's pages."""

import re
import shlex

import pandas

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def blocks_of(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands_in(block):
    lines = re.findall(r"^(?:exec |scripts/)?sluice (.*)", block.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line.partition(" > ")[0], comments=True) for line in lines]


def write_verl_file(path):
    """With the columns that verl's preprocessing of GSM8K writes."""
    rows = [
        {
            "data_source": "openai/gsm8k",
            "prompt": [{"role": "user", "content": f"What is {i} + 1?"}],
            "ability": "math",
            "reward_model": {"style": "rule", "ground_truth": str(i + 1)},
            "extra_info": {"split": "train", "index": i},
        }
        for i in range(16)
    ]
    pandas.DataFrame(rows).to_parquet(path)
