"""Tells what a reasoning model thinks, between <think> and </think>, from what it then says."""

OPEN, CLOSE = "<think>", "</think>"


def opens_thought(prompt: str) -> bool:
    """Some chat templates write the opening tag themselves."""
    return prompt.rstrip().endswith(OPEN)


def leaves_thought_open(text: str) -> bool:
    return text.rfind(OPEN) > text.rfind(CLOSE)


def split_thought(text: str, *, is_open: bool = False) -> tuple[str | None, str]:
    """The thought, if there is one, and what follows it. Nothing follows one that was cut off."""
    thought, closed, said = text.partition(CLOSE)
    if not (closed or is_open or text.lstrip().startswith(OPEN)):
        return None, text
    return thought.lstrip().removeprefix(OPEN).strip(), said.lstrip("\n")
