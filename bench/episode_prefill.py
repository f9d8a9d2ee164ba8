"""Counts the tokens that are prefilled for episodes of 8 turns with a shared system prompt."""

from collections.abc import Iterator
from dataclasses import replace

from support.measure import Figure, Ratio, report, scratch
from support.workload import TINY

STEPS, TURNS, TURN_TOKENS, SYSTEM_TOKENS = 5, 8, 4, 512
WORKLOAD = replace(TINY, new_tokens=200)
GAME = """class Game:
    def reset(self, **_): pass
    def step(self, text): return "Go on.", len(text) % 3, False
"""
TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}"


def tokens_to_prefill(row: dict[str, float]) -> float:
    """Returns the tokens of a step that no decode step runs, with the system prompt once."""
    episodes = WORKLOAD.groups_per_step * WORKLOAD.group_size
    observations = row["completion_length"] * episodes - row["tokens"]
    # The last token of a turn runs together with the observation that follows it.
    turn_ends = episodes * (TURNS - 1)
    prompts = SYSTEM_TOKENS + WORKLOAD.groups_per_step * WORKLOAD.prompt_tokens
    return prompts + observations + turn_ends


def compare() -> Iterator[Ratio]:
    with scratch() as folder:
        WORKLOAD.write_model(folder / "model")
        (folder / "model" / "chat_template.jinja").write_text(TEMPLATE)
        WORKLOAD.write_prompts(folder / "prompts.jsonl", STEPS)
        (folder / "game.py").write_text(GAME)
        settings = [f"train.steps={STEPS}", f"task.system_prompt={'s' * SYSTEM_TOKENS}"]
        settings += ["task.environment=game.py:Game", f"task.max_turns={TURNS}"]
        settings += [f"sampling.max_turn_tokens={TURN_TOKENS}", "rollout.max_concurrent=2"]
        rows, _ = WORKLOAD.run_sluice(folder, "episodes", *settings)
        assert all(row["episodes/turns"] == TURNS for row in rows)
        yield Ratio(
            "Episodes, prefill for one version",
            Figure("prefilled", [row["prefill_tokens"] for row in rows], "tokens"),
            Figure("distinct", [tokens_to_prefill(row) for row in rows], "tokens"),
            at_most=1,
        )


if __name__ == "__main__":
    report(compare())
