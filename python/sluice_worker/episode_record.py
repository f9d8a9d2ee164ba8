"""What rewards, metrics and samples.jsonl need of an episode, whoever drove its turns."""

from dataclasses import dataclass, field
from typing import Any

from .chat.turn_codec import Message


@dataclass(kw_only=True)
class EpisodeRecord:
    ids: list[int] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)  # Those that follow the prompt.
    # Each branch of the episode, from its first message to its last.
    conversations: list[list[Message]] = field(default_factory=list)
    answer: str = ""  # The text of the last turn, after any <think> section.
    reward: float | None = None  # What the environment or the agent itself gave.
    attributes: dict[str, Any] | None = None  # Those of an environment in TRL's style, at its end.
    error: str = ""  # If this is set, the sample has failed.
    seconds: float = 0.0  # The time that the environment, the tools or the agent have taken.
    turns: int = 0
    tool_calls: int = 0
    limit: str = ""  # "max_turns", "length", "prompt_length" or "timeout", if that ended it.
    counts: dict[str, int] = field(default_factory=dict)  # Any further metrics.

    def metrics(self) -> dict[str, float]:
        own = {"turns": self.turns, "tool_calls": self.tool_calls, "cut_short": bool(self.limit)}
        return {**own, **self.counts}
