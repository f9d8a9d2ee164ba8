"""The one form into which every API's requests are read, and from which its replies are written."""

import json
import secrets
from dataclasses import dataclass, field
from typing import Any, Literal

from ..chat.turn_codec import Message


class ApiError(Exception):
    """A refusal, which each API writes in its own form. `param` names the field at fault."""

    def __init__(self, message: str, param: str = "", *, code: str = "", status: int = 400) -> None:
        super().__init__(f"{param}: {message}" if param else message)
        self.param = param
        self.code = code
        self.status = status


@dataclass
class ChatRequest:
    # The messages and tools have the form that chat templates take. Every content is text, and a
    # call's arguments are a dict.
    messages: list[Message]
    tools: list[dict[str, Any]] = field(default_factory=list)
    tool_choice: str = "auto"  # This is "auto", "none" or "required".
    required_tool: str = ""
    allows_several_calls: bool = True
    prefill: str = ""  # The answer must go on from this text.
    thinks: bool | None = None
    max_tokens: int | None = None
    stop: list[str] = field(default_factory=list)
    choices: int = 1
    temperature: float | None = None
    seed: int | None = None
    ignored: list[str] = field(default_factory=list)  # The fields that were given to no effect.


@dataclass
class Answer:
    text: str
    reasoning: str
    tool_calls: list[dict[str, Any]]
    finish: Literal["end", "length", "tool_calls", "stop_string"]
    stop_string: str | None
    prompt_tokens: int
    ids: list[int]  # The tokens that were sampled, up to the end of any stop string.
    reasoning_tokens: int

    def message(self) -> Message:
        return assistant_message(self.text, self.reasoning, self.tool_calls)


def assistant_message(text: str, reasoning: str, calls: list[dict[str, Any]]) -> Message:
    parts = {"reasoning_content": reasoning, "tool_calls": calls}
    return {"role": "assistant", "content": text} | {
        key: each for key, each in parts.items() if each
    }


def tool_call(call_id: str, name: str, arguments: Any) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool_result(call_id: str, text: str) -> Message:
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def arguments_text(call: dict[str, Any]) -> str:
    return json.dumps(call["function"]["arguments"], ensure_ascii=False)


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)
