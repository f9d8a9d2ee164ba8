"""Finds the tool calls in a turn.

A tokenizer's response template says how its model writes a call. Without one, a call is JSON in
<tool_call> tags as in Qwen, or bare JSON as in Llama.
"""

import json
import re
from typing import Any

TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
BARE = re.compile(r'\s*(\{\s*"(?:name|type)"\s*:.*"(?:parameters|arguments)".*)', re.DOTALL)
MAX_CALLS = 64  # The most tool calls that are read from one turn.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)

Call = dict[str, Any] | None  # A call's name and arguments, or None if the call is malformed.


def find_calls(text: str, tokenizer: Any, tools: Any) -> tuple[str, list[Call]]:
    """Splits a turn's text, taken after any thought, into the other text and the calls.

    The schemas in `tools` give the types of arguments that the model writes as plain text.
    """
    if "tool_calls" not in (tokenizer.response_template or {}).get("fields", {}):
        return find_json_calls(text)
    try:
        message = tokenizer.parse_response(text, prefix="", tools=tools)
        calls = [checked(call["function"]) for call in message.get("tool_calls", [])[:MAX_CALLS]]
    except MALFORMED:
        return text, [None]
    return message.get("content", "").strip() if calls else text, calls


def find_json_calls(text: str) -> tuple[str, list[Call]]:
    if bare := BARE.fullmatch(text):
        return "", [parse(bare[1])]
    calls = [parse(body) for body in TAGGED.findall(text)[:MAX_CALLS]]
    return TAGGED.sub("", text).strip() if calls else text, calls


def parse(body: str) -> Call:
    try:
        return checked(json.loads(body))
    except MALFORMED:
        return None


def checked(call: Any) -> Call:
    name, arguments = call["name"], call.get("arguments", call.get("parameters", {}))
    arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    is_call = isinstance(name, str) and isinstance(arguments, dict)
    return {"name": name, "arguments": arguments} if is_call else None
