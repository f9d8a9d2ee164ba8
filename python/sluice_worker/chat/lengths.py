"""Measures a table's prompts or examples before a run."""

from array import array
from dataclasses import dataclass, field

from .examples import Examples
from .prompts import Prompts

ROWS_AT_ONCE = 1024
# Up to this many prompt tokens are passed on to the run, which can then start generating before it
# has loaded a tokenizer.
MOST_IDS_KEPT = 1 << 20


@dataclass
class Measured:
    lengths: list[int] = field(default_factory=list)  # An example counts as its longest path.
    largest_token: int = 0
    ids: bytes = b""  # All the prompts' tokens, if they are few.
    end_tokens: set[int] = field(default_factory=set)  # Those with which examples end an answer.
    has_branches: bool = False


def measure(prompts: Prompts) -> Measured:
    if isinstance(prompts, Examples):
        return measure_examples(prompts)
    result, kept = Measured(), array("i")
    rows = range(len(prompts.table.rows))
    for start in rows[::ROWS_AT_ONCE]:
        for ids in prompts.encode(rows[start : start + ROWS_AT_ONCE]):
            result.lengths.append(len(ids))
            result.largest_token = max(result.largest_token, max(ids))
            if len(kept) <= MOST_IDS_KEPT:
                kept.extend(ids)
    result.ids = kept.tobytes() if len(kept) <= MOST_IDS_KEPT else b""
    return result


def measure_examples(examples: Examples) -> Measured:
    result = Measured()
    for row in range(len(examples.table.rows)):
        paths = examples.paths(row)
        result.lengths.append(max(len(path.ids) for path in paths))
        result.largest_token = max(result.largest_token, *(max(path.ids) for path in paths))
        result.end_tokens |= {path.ids[end - 1] for path in paths for _, end in path.targets}
        result.has_branches |= len(paths) > 1
    return result
