"""OpenAI's Responses API."""

import time
from collections.abc import Iterator
from typing import Any

from ..chat.turn_codec import Message
from ..recent import Recent
from .chat_request import (
    Answer,
    ApiError,
    ChatRequest,
    arguments_text,
    assistant_message,
    new_id,
    tool_call,
    tool_result,
)
from .fields import NO_FORMATS, Fields
from .protocol import Event, Json, openai_error, read_openai_tool_choice

ITEMS = ("message", "reasoning", "function_call", "function_call_output", "item_reference")
ROLES = ("system", "developer", "user", "assistant")

error = openai_error


def read(body: Fields, stored: Recent[str, Any]) -> ChatRequest:
    body.refuse("background", "conversation", "prompt", "context_management", "top_logprobs")
    if body.part("text").part("format").get("type", str, "text") != "text":
        raise body.error("text.format", NO_FORMATS)
    body.one_of("truncation", ("disabled",), "disabled")
    messages = []
    if instructions := body.get("instructions", str, ""):
        messages.append({"role": "system", "content": instructions})
    if body.get("previous_response_id", str, ""):
        messages += look_up(body, "previous_response_id", stored, list)
    if isinstance(given := body.get("input", (str, list)), str):
        messages.append({"role": "user", "content": given})
    else:
        for item in body.parts("input"):
            add_item(messages, item, stored)
    request = ChatRequest(messages, max_tokens=body.count("max_output_tokens"))
    for tool in body.parts("tools", []):
        tool.one_of("type", ("function",))
        request.tools.append(tool.tool("parameters"))
    reasoning = body.part("reasoning")
    if reasoning.value.get("effort") == "none":
        request.thinks = False
        reasoning.read.add("effort")
    if "message.output_text.logprobs" in body.get("include", list, []):
        raise body.error("include", "Sluice gives no log-probs")
    read_openai_tool_choice(body, request, is_nested=False)
    return body.finish(request, "input", reasoning)


def look_up(fields: Fields, name: str, stored: Recent[str, Any], kind: type) -> Any:
    if not isinstance(found := stored.get(fields.get(name, str)), kind):
        raise fields.error(name, "no recent response to this client has that id")
    return found


def add_item(messages: list[Message], item: Fields, stored: Recent[str, Any]) -> None:
    """One turn of the model is several items: its reasoning, its text, and then its calls."""
    kind = item.one_of("type", ITEMS, "message")
    if kind == "item_reference":
        return add_item(messages, Fields(look_up(item, "id", stored, dict)), stored)
    if kind == "function_call_output":
        return messages.append(tool_result(item.get("call_id", str, ""), item.text("output")))
    if kind == "message" and (role := item.one_of("role", ROLES)) != "assistant":
        role = "user" if role == "user" else "system"
        return messages.append({"role": role, "content": item.text("content")})

    text, reasoning, calls = "", "", []
    last = messages[-1] if messages else {}
    is_same_turn = last.get("role") == "assistant" and (
        kind == "function_call" or (kind == "message" and not last["content"])
    )
    if is_same_turn:  # The message is replaced and not changed, since it may be a stored one.
        messages.pop()
        text, reasoning = last["content"], last.get("reasoning_content", "")
        calls = list(last.get("tool_calls", []))
    if kind == "reasoning":
        reasoning = item.text("content") or item.text("summary")
    elif kind == "message":
        text = item.text("content")
    else:
        calls.append(
            tool_call(item.get("call_id", str, ""), item.get("name", str), item.arguments())
        )
    return messages.append(assistant_message(text, reasoning, calls))


def reply(
    body: Fields, request: ChatRequest, answers: list[Answer], stored: Recent[str, Any]
) -> Json:
    [answer] = answers
    is_cut = answer.finish == "length"
    response: Json = {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": body.get("model", str, ""),
        "status": "incomplete" if is_cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
        "error": None,
        "output": list(items_of(answer)),
        "instructions": body.value.get("instructions"),
        "previous_response_id": body.value.get("previous_response_id"),
        "parallel_tool_calls": request.allows_several_calls,
        "tool_choice": body.value.get("tool_choice") or "auto",
        "tools": body.value.get("tools") or [],
        "usage": {
            "input_tokens": answer.prompt_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": len(answer.ids),
            "output_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
            "total_tokens": answer.prompt_tokens + len(answer.ids),
        },
    }
    # Instructions do not carry over to a later response.
    earlier = request.messages[1:] if response["instructions"] else request.messages
    stored.put(response["id"], [*earlier, answer.message()])
    for item in response["output"]:
        stored.put(item["id"], item)
    return response


def items_of(answer: Answer) -> Iterator[Json]:
    def item(kind: str, prefix: str, **fields: Any) -> Json:
        return {"type": kind, "id": new_id(prefix), "status": "completed", **fields}

    if answer.reasoning:
        part = {"type": "reasoning_text", "text": answer.reasoning}
        yield item("reasoning", "rs_", summary=[], content=[part])
    if answer.text or not answer.tool_calls:
        text = {"type": "output_text", "text": answer.text, "annotations": [], "logprobs": []}
        yield item("message", "msg_", role="assistant", content=[text])
    for call in answer.tool_calls:
        name, arguments = call["function"]["name"], arguments_text(call)
        yield item("function_call", "fc_", call_id=call["id"], name=name, arguments=arguments)


def events(body: Fields, reply: Json) -> Iterator[Event]:
    begun: Json = reply | {
        "status": "in_progress",
        "output": [],
        "usage": None,
        "incomplete_details": None,
    }
    steps: list[tuple[str, Json]] = [
        ("created", {"response": begun}),
        ("in_progress", {"response": begun}),
    ]
    for index, item in enumerate(reply["output"]):
        steps += [(name, {"output_index": index, **data}) for name, data in steps_of(item)]
    # Even an answer that was cut off ends so, since clients raise an error on response.incomplete.
    steps.append(("completed", {"response": reply}))
    for number, (name, data) in enumerate(steps):
        yield f"response.{name}", {"type": f"response.{name}", "sequence_number": number, **data}


def steps_of(item: Json) -> Iterator[tuple[str, Json]]:
    is_call = item["type"] == "function_call"
    empty: Json = {"arguments": ""} if is_call else {"content": []}
    yield "output_item.added", {"item": item | empty | {"status": "in_progress"}}
    place = {"item_id": item["id"]}
    if is_call:
        yield "function_call_arguments.delta", place | {"delta": item["arguments"]}
        yield (
            "function_call_arguments.done",
            place | {key: item[key] for key in ("name", "arguments")},
        )
    for part in item.get("content", []):
        place["content_index"] = 0
        yield "content_part.added", place | {"part": part | {"text": ""}}
        yield f"{part['type']}.delta", place | {"delta": part["text"], "logprobs": []}
        yield f"{part['type']}.done", place | {"text": part["text"], "logprobs": []}
        yield "content_part.done", place | {"part": part}
    yield "output_item.done", {"item": item}


def error_event(cause: ApiError) -> Event:
    form = error(cause)
    return "error", form["error"] | form | {"type": "error", "sequence_number": 0}
