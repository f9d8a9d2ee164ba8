"""Reads sampled tokens as an API's answer: its reasoning, its text and its tool calls."""

import bisect
import json
from typing import Any

from ..api.chat_request import Answer, ChatRequest, new_id, tool_call
from ..chat.thoughts import split_thought
from .history import Prompt


def read_answer(
    request: ChatRequest, prompt: Prompt, ids: list[int], max_tokens: int
) -> tuple[Answer, bool]:
    """Returns the answer, and whether it shows the client all that its tokens say.

    The server stops at sampling.stop, but knows nothing of a request's stop strings. Dropping the
    tokens after one gives the same answer as stopping there would have.
    """
    codec = prompt.codec
    has_ended = ids[-1] in codec.end_tokens

    def parts_of(count: int) -> tuple[str | None, str]:
        said = ids[: min(count, len(ids) - has_ended)]
        return split_thought(codec.decode(prompt.forced + said), is_open=prompt.in_thought)

    given = len(parts_of(0)[1])  # The forced text can neither stop the answer nor be part of it.

    def first_stop(text: str) -> tuple[int, str] | None:
        places = [(text.find(stop, given), stop) for stop in request.stop]
        return min((place for place in places if place[0] >= 0), default=None)

    counts = range(len(ids) + 1)
    thought, text = parts_of(len(ids))
    kept, stop_string = len(ids), None
    if first_stop(text):
        kept = bisect.bisect(counts, False, key=lambda n: bool(first_stop(parts_of(n)[1])))
        text = parts_of(kept)[1]
        end, stop_string = first_stop(text) or (len(text), "")
        text = text[:end]
    thinking = 0
    if thought:  # The thought is all the tokens before the text starts.
        thinking = bisect.bisect(counts, False, key=lambda n: bool(parts_of(n)[1])) - 1

    calls: list[dict[str, Any]] = []
    if request.tools and request.tool_choice != "none":
        text, calls = read_calls(request, prompt, text)
    is_whole = stop_string is None and (request.allows_several_calls or len(calls) <= 1)
    answer = Answer(
        text=text.removeprefix(
            request.prefill.lstrip("\n") if thought is not None else request.prefill
        ),
        reasoning=thought or "",
        tool_calls=calls if request.allows_several_calls else calls[:1],
        finish="tool_calls"
        if calls
        else "stop_string"
        if stop_string
        else "end"
        if has_ended or len(ids) < max_tokens
        else "length",
        stop_string=None if calls else stop_string,
        prompt_tokens=len(prompt.ids),
        ids=ids[:kept],
        reasoning_tokens=thinking,
    )
    return answer, is_whole


def read_calls(request: ChatRequest, prompt: Prompt, text: str) -> tuple[str, list[dict[str, Any]]]:
    """Returns the other text and the calls. A turn with a bad call is all text, and is trained.

    A call of an unknown tool is bad too, since clients rely on a hosted API never to make one.
    """
    rest, calls = prompt.codec.find_calls(text)
    names = [tool["function"]["name"] for tool in request.tools]
    good = [call for call in calls if call and call["name"] in names and is_json(call)]
    if len(good) < len(calls):
        return text, []
    return rest, [tool_call(new_id("call_"), call["name"], call["arguments"]) for call in good]


def is_json(value: Any) -> bool:
    try:
        return bool(json.dumps(value, allow_nan=False))
    except (ValueError, TypeError):
        return False
