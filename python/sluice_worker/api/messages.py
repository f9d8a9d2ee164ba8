"""Anthropic's Messages API."""

import json
from collections.abc import Iterator
from typing import Any

from ..chat.turn_codec import Message
from ..recent import Recent
from .chat_request import (
    Answer,
    ApiError,
    ChatRequest,
    assistant_message,
    new_id,
    tool_call,
    tool_result,
)
from .fields import NO_FORMATS, Fields
from .protocol import Event, Json

TOOL_CHOICES = {"auto": "auto", "none": "none", "any": "required", "tool": "required"}
STOP_REASONS = {
    "end": "end_turn",
    "length": "max_tokens",
    "tool_calls": "tool_use",
    "stop_string": "stop_sequence",
}
ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    500: "api_error",
    503: "api_error",
}
SIGNATURE = "unsigned"  # Some clients drop a thinking block whose signature is empty.


def read(body: Fields, stored: Recent[str, Any]) -> ChatRequest:
    body.refuse("container", "mcp_servers")
    body.refuse("output_format", reason=NO_FORMATS)
    body.part("output_config").refuse("format", reason=NO_FORMATS)
    messages = [{"role": "system", "content": system}] if (system := body.text("system")) else []
    for message in body.parts("messages"):
        messages += read_message(message)
    choice, effort = body.part("tool_choice"), body.part("thinking")
    thinking = effort.get("type", str, None)
    kind = choice.one_of("type", TOOL_CHOICES, "auto")
    request = ChatRequest(
        messages,
        tool_choice=TOOL_CHOICES[kind],
        required_tool=choice.get("name", str) if kind == "tool" else "",
        allows_several_calls=not choice.get("disable_parallel_tool_use", bool, False),
        thinks=None if thinking is None else thinking != "disabled",
        max_tokens=body.count("max_tokens"),
        stop=body.stop_strings("stop_sequences"),
    )
    for tool in body.parts("tools", []):
        tool.one_of("type", ("custom",), "custom")
        request.tools.append(tool.tool("input_schema"))
    if messages and messages[-1]["role"] == "assistant" and "tool_calls" not in messages[-1]:
        request.prefill = messages.pop()["content"]
    return body.finish(request, "messages", effort)


def read_message(message: Fields) -> list[Message]:
    role = message.one_of("role", ("user", "assistant", "system"))
    if isinstance(content := message.get("content", (str, list)), str):
        return [{"role": role, "content": content}]
    texts, thoughts, calls, results = [], [], [], []
    for block in message.parts("content"):
        match role, block.get("type", str):
            case "assistant", "thinking":
                thoughts.append(block.get("thinking", str, ""))
            case "assistant", "tool_use":
                name, arguments = block.get("name", str), block.get("input", dict, {})
                calls.append(tool_call(block.get("id", str, ""), name, arguments))
            case "user", "tool_result":
                text = block.text("content")
                if block.get("is_error", bool, False) and not text.lower().startswith("error"):
                    text = f"Error: {text}"
                results.append(tool_result(block.get("tool_use_id", str, ""), text))
            case _:
                texts.append(block.text_of_part())
    if role == "assistant":
        return [assistant_message("\n".join(texts), "\n".join(thoughts), calls)]
    if results and not texts:
        return results
    return [*results, {"role": role, "content": "\n".join(texts)}]


def reply(
    body: Fields, request: ChatRequest, answers: list[Answer], stored: Recent[str, Any]
) -> Json:
    [answer] = answers
    blocks: list[Json] = []
    # A client that has not asked for thinking takes the first block for the text.
    if answer.reasoning and request.thinks:
        blocks.append({"type": "thinking", "thinking": answer.reasoning, "signature": SIGNATURE})
    if answer.text or not answer.tool_calls:
        blocks.append({"type": "text", "text": answer.text})
    for call in answer.tool_calls:
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
    return {
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": body.get("model", str, ""),
        "content": blocks,
        "stop_reason": STOP_REASONS[answer.finish],
        "stop_sequence": answer.stop_string,
        "usage": {"input_tokens": answer.prompt_tokens, "output_tokens": len(answer.ids)},
    }


def events(body: Fields, reply: Json) -> Iterator[Event]:
    def event(name: str, **data: Any) -> Event:
        return name, {"type": name, **data}

    ending = {key: reply[key] for key in ("stop_reason", "stop_sequence")}
    begun = {"content": [], "usage": reply["usage"] | {"output_tokens": 0}} | dict.fromkeys(ending)
    yield event("message_start", message=reply | begun)
    for index, block in enumerate(reply["content"]):
        empty, deltas = deltas_of(block)
        yield event("content_block_start", index=index, content_block=block | empty)
        for delta in deltas:
            yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)
    yield event("message_delta", delta=ending, usage=reply["usage"])
    yield event("message_stop")


def deltas_of(block: Json) -> tuple[Json, list[Json]]:
    """Returns the fields of a block as they are at its start, and the deltas that fill them."""
    if block["type"] == "tool_use":
        return {"input": {}}, [
            {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        ]
    keys = ["text"] if block["type"] == "text" else ["thinking", "signature"]
    return dict.fromkeys(keys, ""), [{"type": f"{key}_delta", key: block[key]} for key in keys]


def error(cause: ApiError) -> Json:
    kind = ERROR_TYPES.get(cause.status, "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": str(cause)}}


def error_event(cause: ApiError) -> Event:
    return "error", error(cause)
