"""Reads a request's JSON, so that every refusal names the field at fault."""

import json
from collections.abc import Collection
from typing import Any

from .chat_request import ApiError, ChatRequest

REQUIRED: Any = object()
NUMBER = (int, float)
TYPE_NAMES = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}
MAX_STOP_STRINGS = 16
TEXT_PARTS = ("text", "input_text", "output_text", "summary_text", "reasoning_text")
NO_FORMATS = "Sluice cannot force a format on the model. Ask for it in the prompt, or use a tool"
# These fields are about billing, storage, caching or streaming, and have no bearing on an answer.
BOOKKEEPING = {
    *["model", "stream", "stream_options", "user", "metadata", "store", "service_tier", "include"],
    *["safety_identifier", "prompt_cache_key", "prompt_cache_retention", "cache_control"],
}


def parse_json(text: str | bytes) -> Any:
    """Raises ValueError or RecursionError, also for NaN and Infinity, which are not JSON."""

    def refuse(word: str) -> None:
        raise ValueError(f"{word} is not JSON")

    return json.loads(text, parse_constant=refuse)


class Fields:
    """One JSON object of a request. A field that is null counts as absent."""

    def __init__(self, value: Any, path: str = "") -> None:
        if not isinstance(value, dict):
            raise ApiError("expected an object", path or "the body")
        self.value: dict[str, Any] = value
        self.path = path
        self.read: set[str] = set()

    def error(self, name: str, message: str) -> ApiError:
        return ApiError(message, self.path_of(name))

    def path_of(self, name: str) -> str:
        return f"{self.path}.{name}" if self.path else name

    def get(self, name: str, kinds: type | tuple[type, ...], default: Any = REQUIRED) -> Any:
        self.read.add(name)
        kinds = kinds if isinstance(kinds, tuple) else (kinds,)
        value = self.value.get(name)
        if value is None and default is not REQUIRED:
            return default
        if type(value) not in kinds:
            names = [TYPE_NAMES[kind] for kind in (kinds[1:] if kinds == NUMBER else kinds)]
            found = "it is missing" if value is None else f"it is {value!r:.60}"
            raise self.error(name, f"expected {' or '.join(names)}, but {found}")
        return value

    def one_of(self, name: str, words: Collection[str], default: Any = REQUIRED) -> str:
        word: str = self.get(name, str, default)
        if word not in words:
            raise self.error(name, f"{word!r:.60} is not supported, only {', '.join(words)}")
        return word

    def count(self, name: str, most: int = 1 << 30) -> int | None:
        number: int | None = self.get(name, int, None)
        if number is not None and not 1 <= number <= most:
            raise self.error(name, f"expected 1 to {most}")
        return number

    def part(self, name: str) -> "Fields":
        return Fields(self.get(name, dict, {}), self.path_of(name))

    def parts(self, name: str, default: Any = REQUIRED) -> list["Fields"]:
        items = self.get(name, list, default)
        return [Fields(item, f"{self.path_of(name)}[{i}]") for i, item in enumerate(items)]

    def text(self, name: str) -> str:
        """Returns content that is text, absent, or a list of text parts."""
        content = self.get(name, (str, list), "")
        if isinstance(content, str):
            return content
        return "\n".join(part.text_of_part() for part in self.parts(name))

    def text_of_part(self) -> str:
        if (kind := self.get("type", str)) not in TEXT_PARTS:
            raise self.error("type", f"{kind!r:.60} is not supported. The model reads only text")
        text: str = self.get("text", str)
        return text

    def arguments(self) -> dict[str, Any]:
        """Returns a tool call's arguments, which OpenAI's APIs carry as JSON text."""
        given = self.get("arguments", (str, dict), "") or {}
        try:
            parsed = parse_json(given) if isinstance(given, str) else given
        except (ValueError, RecursionError):
            parsed = None
        if not isinstance(parsed, dict):
            raise self.error("arguments", "expected a JSON object")
        return parsed

    def tool(self, schema_key: str) -> dict[str, Any]:
        function = {
            "name": self.get("name", str),
            "description": self.get("description", str, ""),
            "parameters": self.get(schema_key, dict, {"type": "object", "properties": {}}),
        }
        return {"type": "function", "function": function}

    def stop_strings(self, name: str) -> list[str]:
        given = self.get(name, (str, list), [])
        strings: list[str] = [given] if isinstance(given, str) else given
        if len(strings) > MAX_STOP_STRINGS or not all(isinstance(s, str) and s for s in strings):
            raise self.error(name, f"expected up to {MAX_STOP_STRINGS} texts, none of them empty")
        return strings

    def refuse(self, *names: str, reason: str = "Sluice does not support this field") -> None:
        self.read.update(names)
        for name in names:
            if self.value.get(name):
                raise self.error(name, reason)

    def finish(self, request: ChatRequest, messages_key: str, *parts: "Fields") -> ChatRequest:
        """Reads the fields that all APIs have, and checks the request as a whole."""
        if not request.messages:
            raise self.error(messages_key, "there must be at least one message")
        names = [tool["function"]["name"] for tool in request.tools]
        if request.tool_choice == "required" and not names:
            raise self.error("tool_choice", "it requires a tool, but there are no tools")
        if request.required_tool and request.required_tool not in names:
            raise self.error("tool_choice", f"{request.required_tool!r:.60} is not among the tools")
        request.seed = self.get("seed", int, None)
        request.temperature = self.get("temperature", NUMBER, None)
        if not 0 <= (request.temperature or 0) <= 100:
            raise self.error("temperature", "expected 0 to 100")
        # This is the field of vLLM and SGLang, with which agents for open models are written.
        variables = self.part("chat_template_kwargs")
        request.thinks = variables.get("enable_thinking", bool, request.thinks)
        request.ignored += [name for part in (self, variables, *parts) for name in part.unread()]
        return request

    def unread(self) -> list[str]:
        given = {name for name, value in self.value.items() if value is not None}
        return sorted(map(self.path_of, given - self.read - BOOKKEEPING))
