"""OpenAI's Chat Completions API."""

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

ROLES = ("system", "developer", "user", "assistant", "tool")
FINISH_REASONS = {"length": "length", "tool_calls": "tool_calls"}
MAX_CHOICES = 128

error = openai_error


def read(body: Fields, stored: Recent[str, Any]) -> ChatRequest:
    body.refuse("logprobs", "top_logprobs", "audio", "web_search_options")
    body.refuse("functions", "function_call", reason="use tools and tool_choice instead")
    body.refuse(
        "guided_json", "guided_choice", "guided_regex", "structured_outputs", reason=NO_FORMATS
    )
    if body.part("response_format").get("type", str, "text") != "text":
        raise body.error("response_format", NO_FORMATS)
    if body.get("modalities", list, ["text"]) != ["text"]:
        raise body.error("modalities", "the model writes only text")
    limits = [body.count("max_completion_tokens"), body.count("max_tokens")]
    request = ChatRequest(
        messages=[read_message(each) for each in body.parts("messages")],
        tools=[function_of(each).tool("parameters") for each in body.parts("tools", [])],
        max_tokens=min(filter(None, limits), default=None),
        stop=body.stop_strings("stop"),
        choices=body.count("n", MAX_CHOICES) or 1,
    )
    if any(m.get("name") and m["role"] != "tool" for m in body.value["messages"]):
        request.ignored.append("messages.name")
    if body.value.get("reasoning_effort") == "none":
        request.thinks = False
        body.read.add("reasoning_effort")
    read_openai_tool_choice(body, request, is_nested=True)
    return body.finish(request, "messages")


def function_of(tool: Fields) -> Fields:
    tool.one_of("type", ("function",), "function")
    return tool.part("function")


def read_message(message: Fields) -> Message:
    role, text = message.one_of("role", ROLES), message.text("content")
    if role == "tool":
        return tool_result(message.get("tool_call_id", str, ""), text)
    if role != "assistant":
        return {"role": "user" if role == "user" else "system", "content": text}
    calls = []
    for call in message.parts("tool_calls", []):
        function = function_of(call)
        calls.append(
            tool_call(call.get("id", str, ""), function.get("name", str), function.arguments())
        )
    return assistant_message(text, message.get("reasoning_content", str, ""), calls)


def reply(
    body: Fields, request: ChatRequest, answers: list[Answer], stored: Recent[str, Any]
) -> Json:
    prompt, completion = answers[0].prompt_tokens, sum(len(each.ids) for each in answers)
    return {
        "id": new_id("chatcmpl-"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": body.get("model", str, ""),
        "choices": [
            {
                "index": index,
                "message": message_of(answer),
                "finish_reason": FINISH_REASONS.get(answer.finish, "stop"),
                "logprobs": None,
            }
            for index, answer in enumerate(answers)
        ],
        "usage": {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "completion_tokens_details": {
                "reasoning_tokens": sum(each.reasoning_tokens for each in answers)
            },
        },
    }


def message_of(answer: Answer) -> Json:
    calls = [
        tool_call(call["id"], call["function"]["name"], arguments_text(call))
        for call in answer.tool_calls
    ]
    message = assistant_message(answer.text, answer.reasoning, calls)
    return message | {"content": None} if calls and not answer.text else message


def events(body: Fields, reply: Json) -> Iterator[Event]:
    head = {key: reply[key] for key in ("id", "created", "model")}
    head["object"] = "chat.completion.chunk"
    for choice in reply["choices"]:
        message = choice["message"]
        deltas = [{"role": "assistant", "content": ""}]
        deltas += [
            {key: message[key]} for key in ("reasoning_content", "content") if message.get(key)
        ]
        calls: list[Json] = [
            {"tool_calls": [{"index": index, **call}]}
            for index, call in enumerate(message.get("tool_calls", []))
        ]
        for delta in [*deltas, *calls, {}]:
            finish = None if delta else choice["finish_reason"]
            part = {"index": choice["index"], "delta": delta, "finish_reason": finish}
            yield "", head | {"choices": [part]}
    if body.part("stream_options").get("include_usage", bool, False):
        yield "", head | {"choices": [], "usage": reply["usage"]}
    yield "", "[DONE]"


def error_event(cause: ApiError) -> Event:
    return "", error(cause)
