"""Shows what a trial's reward was given, and what its model was asked."""

import json

REWARD = """
import json
def reward(prompts, completions, completion_ids, trainer_state, log_metric, log_extra, **columns):
    row = {"prompt": prompts[0]} | {name: values[0] for name, values in columns.items()}
    with open("seen.jsonl", "a") as file:
        file.write(json.dumps(row) + "\\n")
    return [sum(ids) % 3 for ids in completion_ids]
"""
# Each step shows one row's prompt in samples.jsonl.
ROW_BY_ROW = ["train.steps=null", "train.epochs=1", "train.groups_per_step=1", "task.shuffle=false"]


def rows_seen(project):
    """Since the last call."""
    file = project.folder / "seen.jsonl"
    rows = [json.loads(line) for line in file.read_text().splitlines()]
    file.unlink()
    return rows


def prompts_asked(project):
    return list({row["step"]: row["prompt_text"] for row in project.rows("samples")}.values())
