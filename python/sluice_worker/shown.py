"""Prepares the samples of a group that samples.jsonl and the report show."""

import contextlib
import json
from typing import Any

from .chat.turn_codec import Message
from .episode_record import EpisodeRecord
from .scoring import Scores

SAMPLES_SHOWN = 16  # This is kSamplesShown of trial/records.h.
MAX_SHOWN_CHARACTERS = 16_000
MAX_BRANCH_CHARACTERS = 400_000  # An episode's further branches are left out once it has this many.


def shown_text(prompt: str, completion: str) -> dict[str, Any]:
    return {"prompt": shortened(prompt), "completion": shortened(completion)}


def shown_sample(
    texts: dict[str, Any], scores: Scores, sample: int, finish_reason: str
) -> dict[str, Any]:
    """The rollout actor replaces the `finish_reason` of a sample that the server cut off."""
    details = dict(scores.details[sample])
    if "answer" in details:
        details["answer"] = shown_answer(details["answer"])
    # A lone surrogate stays unescaped, so that it is replaced when the message is packed.
    described = json.dumps(details, ensure_ascii=False)
    return texts | {
        "reward": scores.rewards[sample],
        "details": described,
        "finish_reason": finish_reason,
    }


def shown_answer(answer: Any) -> Any:
    """Keeps a value that JSON can hold and that is short, and turns any other into text."""
    with contextlib.suppress(TypeError, ValueError):
        if len(json.dumps(answer, allow_nan=False)) <= MAX_SHOWN_CHARACTERS:
            return answer
    return shortened(str(answer))


def shown_episode(
    texts: dict[str, Any], scores: Scores, sample: int, episode: EpisodeRecord
) -> dict[str, Any]:
    shown = shown_sample(
        texts, scores, sample, "error" if episode.error else episode.limit or "done"
    )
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
