"""Turns sampled token ids into what each form of reward reads."""

import contextlib
from typing import Any

from sluice_scorer.calling import Sample

from .chat.prompts import Prompts
from .chat.thoughts import split_thought
from .chat.turn_codec import Message, TurnCodec
from .episode_record import EpisodeRecord
from .episodes import Episode


def read_samples(
    prompts: Prompts, row: int, ids: list[list[int]], episodes: list[Episode], *, in_thought: bool
) -> list[Sample]:
    """`in_thought` says whether the prompt has opened a <think> tag. `episodes` may be empty."""
    tokenizer = prompts.tokenizer
    texts = tokenizer.batch_decode(ids, skip_special_tokens=True)
    if episodes:
        return [
            sample_of(each, text) | {"ids": own}
            for text, own, each in zip(texts, ids, episodes, strict=True)
        ]
    codec = TurnCodec(tokenizer, {})
    prompt_ids = prompts.encode([row])[0] if getattr(tokenizer, "response_template", None) else None
    return [
        Sample(
            text=text,
            answer=split_thought(codec.decode(own), is_open=in_thought)[1],
            messages=[message_of(tokenizer, prompt_ids, own, text)],
            ids=own,
            turns=1,
            attributes=None,
        )
        for text, own in zip(texts, ids, strict=True)
    ]


def sample_of(episode: EpisodeRecord, text: str) -> Sample:
    return Sample(
        text=text,
        answer=episode.answer,
        messages=episode.messages,
        ids=episode.ids,
        turns=episode.turns,
        attributes=episode.attributes,
    )


def message_of(tokenizer: Any, prompt_ids: list[int] | None, ids: list[int], text: str) -> Message:
    """Builds the assistant message, with the tokenizer's own parser if it has one, as TRL does."""
    with contextlib.suppress(ValueError, TypeError):
        if prompt_ids and (parsed := tokenizer.parse_response(ids, prefix=prompt_ids)):
            content = (parsed.get("content") or "").removesuffix(tokenizer.eos_token)
            return {"role": "assistant", **parsed, "content": content}
    return {"role": "assistant", "content": text}
