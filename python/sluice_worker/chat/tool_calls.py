"""Finds the tool calls in a turn.

A tokenizer's response template says how its model writes a call. Without one, a call is bare JSON
as in Llama, or stands in <tool_call> tags: as JSON in Qwen3, and as further tags in Qwen3.5.
"""

import json
import re
from typing import Any

TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
BARE = re.compile(r'\s*(\{\s*"(?:name|type)"\s*:.*"(?:parameters|arguments)".*)', re.DOTALL)
FUNCTION = re.compile(r"\s*<function=([^>\n]+)>(.*)</function>\s*", re.DOTALL)
PARAMETER = re.compile(r"\s*<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
# Qwen3.5's chat template writes these values as Python does, so the model does too.
PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
MAX_CALLS = 64  # The most tool calls that are read from one turn.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)

Call = dict[str, Any] | None  # A call's name and arguments, or None if the call is malformed.


def find_calls(text: str, tokenizer: Any, tools: Any) -> tuple[str, list[Call]]:
    """Splits a turn's text, taken after any thought, into the other text and the calls.

    The schemas in `tools` give the types of arguments that the model writes as plain text.
    """
    if "tool_calls" not in (tokenizer.response_template or {}).get("fields", {}):
        return find_known_calls(text, tools)
    try:
        message = tokenizer.parse_response(text, prefix="", tools=tools)
        calls = [checked(call["function"]) for call in message.get("tool_calls", [])[:MAX_CALLS]]
    except MALFORMED:
        return text, [None]
    return message.get("content", "").strip() if calls else text, calls


def find_known_calls(text: str, tools: Any = None) -> tuple[str, list[Call]]:
    if bare := BARE.fullmatch(text):
        return "", [parse(bare[1], tools)]
    calls = [parse(body, tools) for body in TAGGED.findall(text)[:MAX_CALLS]]
    return TAGGED.sub("", text).strip() if calls else text, calls


def parse(body: str, tools: Any) -> Call:
    try:
        if function := FUNCTION.fullmatch(body):
            return parse_parameters(function[1], function[2].rstrip(), tools)
        return checked(json.loads(body))
    except MALFORMED:
        return None


def parse_parameters(name: str, text: str, tools: Any) -> Call:
    """Reads the <parameter=KEY>VALUE</parameter> tags that `text` must consist of."""
    functions = [tool.get("function", tool) for tool in tools or []]
    own: Any = next((function for function in functions if function.get("name") == name), {})
    schemas = own.get("parameters", {}).get("properties", {})
    arguments, end = {}, 0
    while tag := PARAMETER.match(text, end):
        arguments[tag[1]] = typed(tag[2], schemas.get(tag[1], {}))
        end = tag.end()
    return {"name": name, "arguments": arguments} if end == len(text) else None


def typed(text: str, schema: dict[str, Any]) -> Any:
    """Returns a value as JSON reads it, unless the tool takes text there or it is no JSON."""
    types = schema.get("type", [])
    try:
        value = json.loads(PYTHON_WORDS.get(text.strip(), text))
    except ValueError:
        return text
    may_be_none = schema.get("nullable") or "null" in types
    return text if "string" in types and not (value is None and may_be_none) else value


def checked(call: Any) -> Call:
    name, arguments = call["name"], call.get("arguments", call.get("parameters", {}))
    arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    is_call = isinstance(name, str) and isinstance(arguments, dict)
    return {"name": name, "arguments": arguments} if is_call else None
