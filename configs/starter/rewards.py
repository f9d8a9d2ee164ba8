"""A reward is called once for each prompt, with all of its samples, and scores each of them."""

import re

NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


def correct(completions: list[str], answer: list[float], **_: object) -> list[float]:
    """1 if the last number in a completion is the answer.

    Each column of the data, as `answer` here, comes as a list with an entry for each sample. If the
    prompts are chat messages, a completion is too: [{"role": "assistant", "content": ...}].
    """
    return [
        float([float(text) for text in NUMBER.findall(completion)[-1:]] == [float(right)])
        for completion, right in zip(completions, answer, strict=True)
    ]
