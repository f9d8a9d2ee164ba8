"""Tells what a reasoning model thinks, between <think> and </think>, from what it then says."""

OPEN, CLOSE = "<think>", "</think>"


def opens_thought(prompt: str) -> bool:
    """Some chat templates write the opening tag themselves."""
    return prompt.rstrip().endswith(OPEN)


def split_thought(text: str, *, is_open: bool = False) -> tuple[str | None, str]:
    """The thought, if there is one, and what follows it. Nothing follows one that was cut off."""
    thought, closed, said = (OPEN + text if is_open else text).rpartition(CLOSE)
    said, reopened, unfinished = said.partition(OPEN)
    if not (closed or reopened):
        return None, text
    return (thought.replace(OPEN, "") + unfinished).strip(), said.lstrip()
