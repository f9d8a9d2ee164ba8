"""Separates a reasoning model's thought, between <think> and </think>, from its answer."""

OPEN, CLOSE = "<think>", "</think>"


def opens_thought(prompt: str) -> bool:
    """Returns whether the prompt ends with the opening tag, which some chat templates write."""
    return prompt.rstrip().endswith(OPEN)


def leaves_thought_open(text: str) -> bool:
    return text.rfind(OPEN) > text.rfind(CLOSE)


def split_thought(text: str, *, is_open: bool = False) -> tuple[str | None, str]:
    """Returns the thought, if any, and the text after it, which is empty if it was cut off."""
    thought, closed, said = text.partition(CLOSE)
    if not (closed or is_open or text.lstrip().startswith(OPEN)):
        return None, text
    return thought.lstrip().removeprefix(OPEN).strip(), said.lstrip("\n")
