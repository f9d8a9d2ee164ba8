"""What the server needs of each API, and the parts that OpenAI's two APIs share."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Protocol

from ..recent import Recent
from .chat_request import Answer, ApiError, ChatRequest
from .fields import Fields

Json = dict[str, Any]
Event = tuple[str, Json | str]  # A server-sent event's name, which may be empty, and its data.
# Answers a request. The event is set while a client waits for the answer.
Work = Callable[[asyncio.Event], Awaitable[Json]]


class Api(Protocol):
    """Each API is a module with these functions. `stored` lasts as long as the client's key."""

    def read(self, body: Fields, stored: Recent[str, Any]) -> ChatRequest: ...

    def reply(
        self, body: Fields, request: ChatRequest, answers: list[Answer], stored: Recent[str, Any]
    ) -> Json: ...

    def events(self, body: Fields, reply: Json) -> Iterator[Event]:
        """Turns a finished reply into a stream."""

    def error(self, cause: ApiError) -> Json: ...

    def error_event(self, cause: ApiError) -> Event: ...


def openai_error(cause: ApiError) -> Json:
    kind = "server_error" if cause.status >= 500 else "invalid_request_error"
    details = {"type": kind, "param": cause.param or None, "code": cause.code or None}
    return {"error": {"message": str(cause), **details}}


def read_openai_tool_choice(body: Fields, request: ChatRequest, *, is_nested: bool) -> None:
    request.allows_several_calls = body.get("parallel_tool_calls", bool, True)
    if isinstance(body.get("tool_choice", (str, dict), "auto"), str):
        request.tool_choice = body.one_of("tool_choice", ("auto", "none", "required"), "auto")
        return
    choice = body.part("tool_choice")
    choice.one_of("type", ("function",))
    request.tool_choice = "required"
    request.required_tool = (choice.part("function") if is_nested else choice).get("name", str)
