"""The built-in rewards and filter."""

from __future__ import annotations

import math
import re
from decimal import Decimal
from fractions import Fraction
from typing import Any, Callable

# A minus is a sign unless it stands between two operands, as in "5-3".
SIGN = r"(?P<sign>(?<![\w)])-\$?)?"
DECIMAL = r"(?:(?:\d{1,3}(?:,\d{3}){1,30}(?!\d)|\d{1,300})(?:\.\d{1,300})?|(?<![\w.])\.\d{1,300})"
NUMBER = re.compile(
    rf"{SIGN}(?P<value>{DECIMAL})(?:/(?P<divisor>-?{DECIMAL})|e(?P<exponent>[-+]?\d{{1,3}})(?!\d))?"
)
# These substitutions, applied in order, turn LaTeX's spellings of a number into forms that NUMBER
# reads.
LATEX = [
    (re.compile(pattern), plain)
    for pattern, plain in [
        ("\N{MINUS SIGN}", "-"),
        (r"\\(?:text)?color\{\w+\}|\\(?:approx|q?quad|displaystyle)(?![a-zA-Z])", " "),
        (r"\{([,.])\}", r"\1"),
        (r",\\[!,]", ","),
        (r"(?<=\d)(?:\\[,;: ]|[~\N{THIN SPACE}\N{NARROW NO-BREAK SPACE}])(?=\d{3}(?!\d))", ","),
        (r"\\(?:text|mathrm)\{\\\$\}|\\\$", "$"),
        (r"(?<=-)(?:\\[,;:!]|\$ )", ""),
        (r"\\[dt]?frac(?:\{\s*([-\d.,]+)\s*\}|(\d))(?:\{\s*([-\d.,]+)\s*\}|(\d))", r" \1\2/\3\4"),
        (r"(?<![\w)])- (?=[\d.,]+/)", "-"),
        (r"(?<=\d)\s{0,3}\\(?:times|cdot)\s*10\^\{?(-?\d+)\}?", r"e\1"),
        (r"(?<=[a-zA-Z}])\^(?:\d|\{\d\})(?!\d)", ""),  # The power of a unit, as in cm^2.
    ]
]
# A number that follows this pattern is only part of a value: a root, a power, or a fraction of
# symbols.
PART_OF_A_VALUE = re.compile(
    r"(?:\\sqrt(?:\[\d+\])?(?: ?|\{[^{}]*)|\^\{?|frac(?:\{[^{}]*\}\{[^{}]*|\\[a-z]+ ?))$"
)
# This matches the whole part of a mixed number.
WHOLE_PART = re.compile(rf"{SIGN}(?<![\d.,/])(?P<value>\d+) {{1,2}}$")


def without_latex(text: str) -> str:
    for pattern, plain in LATEX:
        text = pattern.sub(plain, text)
    return text


def last_number(value: Any) -> Fraction | None:
    """Returns the last number in a text, or None if there is none that stands on its own."""
    text = without_latex(str(value))
    matches = list(NUMBER.finditer(text))
    if not matches:
        return None
    last = matches[-1]
    divisor = Fraction((last["divisor"] or "1").replace(",", ""))
    if divisor == 0 or PART_OF_A_VALUE.search(text[: last.start()][-64:]):
        return None
    number = Fraction(f"{last['value'].replace(',', '')}e{last['exponent'] or 0}") / divisor
    if last["divisor"] and (whole := WHOLE_PART.search(text[: last.start()][-64:])):
        return (int(whole["value"]) + number) * (-1 if whole["sign"] else 1)
    return -number if last["sign"] else number


def is_one_number(answer: Any) -> bool:
    """Returns whether last_number reads the whole answer, which it does not for (4) or #DIV/0!.

    A fraction is refused too, since a spreadsheet writes a date in the same way.
    """
    if isinstance(answer, float):
        return math.isfinite(answer)
    # As in GSM8K, the final answer may follow a worked solution and "####".
    final = without_latex(str(answer).rpartition("####")[2])
    match = NUMBER.fullmatch(final.strip().removeprefix("$").rstrip(".%"))
    return match is not None and not match["divisor"]


def answer_of(row: dict[str, Any], answer_field: str | None) -> Any:
    """Returns the row's answer column, or verl's ground truth if that column has no value."""
    answer = row.get(answer_field or "answer")
    return verls_ground_truth(row) if answer is None else answer


def ground_truth_of(row: dict[str, Any], answer_field: str | None) -> Any:
    """Returns the `ground_truth` argument for a reward in verl's form.

    verl's files often keep the raw `answer` beside the ground truth made from it, so verl's own
    field wins unless `answer_field` is set.
    """
    truth = None if answer_field else verls_ground_truth(row)
    return answer_of(row, answer_field) if truth is None else truth


def verls_ground_truth(row: dict[str, Any]) -> Any:
    reward_model = row.get("reward_model")
    return reward_model.get("ground_truth") if isinstance(reward_model, dict) else None


def exact(text: str, answer: Any) -> float:
    # pandas writes 42 as 42.0 in a column that has a missing value.
    whole = isinstance(answer, float) and answer.is_integer()
    return float(text.strip() in (str(answer).strip(), str(int(answer)) if whole else None))


def final_number(text: str, answer: Any) -> float:
    number = last_number(text)
    return float(number is not None and number == last_number(answer))


def math_verify(text: str, answer: Any) -> float:
    from math_verify import parse, verify

    expected = str(answer).rpartition("####")[2].strip()
    if isinstance(answer, float):
        expected = format(Decimal(expected), "f")  # LaTeX would read the e of 1e-05 as Euler's.
    is_marked = "\\boxed" in expected or re.search(r"(?<!\\)\$.*\$", expected)
    gold = parse(expected if is_marked else f"\\boxed{{{expected}}}")
    if all(isinstance(form, str) and not form.strip() for form in gold):
        raise ValueError(f"math_verify cannot read the answer {answer!r:.60}")
    return float(verify(gold, parse(text)))


def mixed_rewards(rewards: list[float | None]) -> bool:
    """Keeps a group only if its samples differ in reward, and so have something to teach."""
    return len(set(rewards) - {None}) > 1


REWARDS: dict[str, Callable[[str, Any], float]] = {
    "exact": exact,
    "final_number": final_number,
    "math_verify": math_verify,
}
FILTERS: dict[str, Callable[..., bool]] = {"mixed_rewards": mixed_rewards}
