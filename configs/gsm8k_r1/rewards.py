"""Rewards the form <think>...</think><answer>...</answer>."""

import re
from collections.abc import Callable

TAGS = ["<think>", "</think>", "<answer>", "</answer>"]
FORM = re.compile(r"\s*<think>\s*\S.*</think>\s*<answer>[^<]+</answer>\s*", re.DOTALL)


def tags(completions: list[str], log_extra: Callable[..., None], **_: object) -> list[float]:
    """Gives 1 for the whole form. Short of that, each tag that is there once earns 1/8."""
    found = [[tag for tag in TAGS if text.count(tag) == 1] for text in completions]
    log_extra("tags", [" ".join(each) for each in found])
    return [
        1.0 if each == TAGS and FORM.fullmatch(text) else len(each) / 8
        for text, each in zip(completions, found, strict=True)
    ]
