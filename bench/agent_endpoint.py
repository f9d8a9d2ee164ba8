"""Measures the time that the endpoint adds to an agent's call, and the memory of 256 episodes.

The time is that of a whole call for one token from a tiny model, and so includes the generation.
"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median

import yaml

from support.measure import peak_gigabytes, scratch
from support.trials import CONFIGS, ON_CPU, read_metrics, run_trial, start_trial

EPISODES = 256
MOST_MILLISECONDS, MOST_GIGABYTES = 5, 2
# Each of the first two agents waits after its first call until all episodes have got that far.
AGENTS = f"""
import asyncio, http.client, json, threading, time
import openai

ASKED = {{"model": "m", "messages": [{{"role": "user", "content": "1"}}]}}
threads, tasks, turns = threading.Barrier({EPISODES}), asyncio.Barrier({EPISODES}), threading.Lock()

def in_threads(base_url, api_key):
    client = openai.OpenAI(base_url=base_url, api_key=api_key)
    client.chat.completions.create(**ASKED)
    threads.wait()
    time.sleep(1)
    return len(client.chat.completions.create(**ASKED).choices[0].message.content)

async def in_tasks(base_url, api_key):
    client = openai.AsyncOpenAI(base_url=base_url, api_key=api_key)
    await client.chat.completions.create(**ASKED)
    await tasks.wait()
    await asyncio.sleep(1)
    return len((await client.chat.completions.create(**ASKED)).choices[0].message.content)

def timed(path, notes, base_url, api_key):
    connection = http.client.HTTPConnection(base_url.split("/")[2])
    messages, times = [], []
    with turns:
        for _ in range(20):
            messages.append({{"role": "user", "content": "1" * 40}})
            body = json.dumps({{"input" if path == "responses" else "messages": messages}})
            start = time.perf_counter()
            connection.request("POST", "/v1/" + path, body, {{"x-api-key": api_key}})
            reply = json.load(connection.getresponse())
            times.append(time.perf_counter() - start)
            part = reply.get("output", [reply])[0]
            if "content" in part:
                said = part["content"][0]["text"]
            else:
                said = part["choices"][0]["message"]["content"]
            messages.append({{"role": "assistant", "content": said}})
    with open(notes, "a") as file:
        print(*times, file=file)
    return 0
"""


def write_config(folder: Path) -> Path:
    """The model is tiny and random, with SmolLM2's tokenizer and chat template."""
    from transformers import AutoTokenizer, LlamaConfig

    name = yaml.safe_load((CONFIGS / "calculator.yaml").read_text())["model"]["path"]
    tokenizer = AutoTokenizer.from_pretrained(name)
    tokenizer.save_pretrained(folder / "model")
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1}
    LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **shape).save_pretrained(
        folder / "model"
    )
    (folder / "agents.py").write_text(AGENTS)
    config = {
        "experiment": "agents",
        "model": {"path": "model", "init": "random", "dtype": "float32"},
        "task": {"data": "rows.jsonl", "max_turns": 20},
        "sampling": {"group_size": 8, "max_new_tokens": 1},
        "train": {"steps": 1, "groups_per_step": 1, "max_staleness": 0},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return folder / "config.yaml"


def main() -> None:
    missed = False

    def show(name: str, value: float, most: float, unit: str) -> None:
        nonlocal missed
        missed |= value > most
        verdict = "holds" if value <= most else "MISSED"
        print(f"{name:44}{value:6.2f} {unit}  at most {most}: {verdict}", flush=True)

    with scratch() as folder:
        config, runs = write_config(folder), folder / "runs" / "agents"
        for index, path in enumerate(("chat/completions", "responses", "messages")):
            notes = folder / f"times-{index}"
            (folder / "rows.jsonl").write_text(json.dumps({"path": path, "notes": str(notes)}))
            agent = f"task.agent={folder}/agents.py:timed"
            [metrics] = run_trial(config, runs / str(index), agent, *ON_CPU, quiet=True)
            assert metrics["episodes/branches"] == 1
            times = map(float, notes.read_text().split())
            show(f"A call of /v1/{path}", 1000 * median(times), MOST_MILLISECONDS, "ms")
        for name in ("in_tasks", "in_threads"):
            words = [
                f"task.agent={folder}/agents.py:{name}",
                f"train.groups_per_step={EPISODES // 8}",
            ]
            launcher = start_trial(config, runs / name, *words, *ON_CPU, stdout=subprocess.DEVNULL)
            peak = peak_gigabytes(launcher)
            assert read_metrics(runs / name)[0]["failed_samples"] == 0
            show(
                f"The whole trial, with {EPISODES} episodes {name.replace('_', ' ')}",
                peak,
                MOST_GIGABYTES,
                "GB",
            )
    sys.exit(missed)


if __name__ == "__main__":
    main()
