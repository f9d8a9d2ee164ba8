"""Finds the tool calls in a turn: in <tool_call> tags as in Qwen, or as bare JSON as in Llama."""

import json
import re
from typing import Any

TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
BARE = re.compile(r'\s*(\{\s*"(?:name|type)"\s*:.*"(?:parameters|arguments)".*)', re.DOTALL)
MAX_CALLS = 64  # The most tool calls that are read from one turn.

Call = dict[str, Any] | None  # A call's name and arguments, or None if the call is malformed.


def find_calls(text: str) -> tuple[str, list[Call]]:
    """Splits a turn's text, taken after any thought, into the other text and the calls."""
    if bare := BARE.fullmatch(text):
        return "", [parse(bare[1])]
    calls = [parse(body) for body in TAGGED.findall(text)[:MAX_CALLS]]
    return TAGGED.sub("", text).strip() if calls else text, calls


def parse(body: str) -> Call:
    try:
        call = json.loads(body)
        name, arguments = call["name"], call.get("arguments", call.get("parameters", {}))
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    is_call = isinstance(name, str) and isinstance(arguments, dict)
    return {"name": name, "arguments": arguments} if is_call else None
