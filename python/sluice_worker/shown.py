"""Prepares the few samples of a group that samples.jsonl and the report show."""

import json
from typing import Any

from .chat.turn_codec import Message
from .episode_record import EpisodeRecord

SAMPLES_SHOWN = 4
MAX_SHOWN_CHARACTERS = 16_000
MAX_BRANCH_CHARACTERS = 400_000  # An episode's further branches are left out once it has this many.


def shown_sample(
    prompt: str, completion: str, reward: float | None, episode: EpisodeRecord | None
) -> dict[str, Any]:
    shown = {"prompt": shortened(prompt), "completion": shortened(completion), "reward": reward}
    if episode is None:
        return shown
    branches: list[str] = []
    for messages in episode.conversations:
        if sum(map(len, branches)) < MAX_BRANCH_CHARACTERS:
            branches.append(
                json.dumps(list(map(with_short_texts, messages)), ensure_ascii=False, default=str)
            )
    return shown | {"conversations": f"[{','.join(branches)}]"}


def with_short_texts(message: Message) -> Message:
    return {
        key: shortened(each) if isinstance(each, str) else each for key, each in message.items()
    }


def shortened(text: str) -> str:
    half = MAX_SHOWN_CHARACTERS // 2
    return text if len(text) <= MAX_SHOWN_CHARACTERS else f"{text[:half]}[...]{text[-half:]}"
