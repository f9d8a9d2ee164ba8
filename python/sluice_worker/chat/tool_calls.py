"""Finds the calls in a turn: in <tool_call> tags as Qwen has them, or bare as Llama does."""

import json
import re
from typing import Any

TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
BARE = re.compile(r'\s*(\{\s*"(?:name|type)"\s*:.*"(?:parameters|arguments)".*)', re.DOTALL)
MAX_CALLS = 64  # In one turn.

Call = dict[str, Any] | None  # Its name and arguments; None if it is malformed.


def find_calls(text: str) -> tuple[str, list[Call]]:
    """The text beside the calls, and the calls, in what a turn says after any thought."""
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
