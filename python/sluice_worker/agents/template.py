"""Writes an API's request as text for the model, with the tokenizer's chat template."""

import json
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

from ..api.chat_request import ApiError, ChatRequest
from ..chat.prompts import template_variables
from ..chat.turn_codec import MARK, Message, TurnCodec
from ..errors import UserError, brief

PROBE_TOOL = {
    "type": "function",
    "function": {
        "name": "f",
        "description": "F.",
        "parameters": {"type": "object", "properties": {}},
    },
}
CALL_OPENING = '<tool_call>\n{"name": "'
TOOLS_IN_WORDS = """You can call these tools:
{tools}

To call one, write:
<tool_call>
{{"name": "the tool's name", "arguments": {{"an argument's name": "its value"}}}}
</tool_call>"""


class Template:
    def __init__(self, tokenizer: Any, task: dict[str, Any], end_tokens: Collection[int]) -> None:
        if tokenizer.chat_template is None:
            raise UserError("model.path: the APIs need a chat template, and the model has none")
        self.tokenizer = tokenizer
        self.codec = TurnCodec(tokenizer, template_variables(task, tokenizer), end_tokens)
        self.codec.check("user")
        self.has_tools = self.codec.shows_tools([PROBE_TOOL])

    def codec_for(self, request: ChatRequest) -> TurnCodec:
        """Returns a codec with the request's template variables. The config's own come first."""
        if request.tools and self.tools_fault:
            raise ApiError(self.tools_fault, "tools")
        thinking = {} if request.thinks is None else {"enable_thinking": request.thinks}
        tools = self.escaped(request.tools) or None
        return self.codec.given(**(thinking | self.codec.variables | {"tools": tools}))

    @cached_property
    def tools_fault(self) -> str:
        try:
            if self.has_tools:
                self.codec.given(tools=[PROBE_TOOL]).check("tool")
        except UserError as error:
            return str(error).partition(": ")[2]
        return ""

    def encode(self, text: str) -> list[int]:
        ids: list[int] = self.tokenizer.encode(text, add_special_tokens=False, verbose=False)
        return ids

    def whole(self, codec: TurnCodec, messages: list[Message]) -> list[int]:
        """Returns the tokens of a conversation, up to where the model's next turn begins."""
        if (tools := codec.variables["tools"]) and not self.has_tools:
            listed = "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools)
            place = 1 if messages[0]["role"] == "system" else 0
            described = {"role": "system", "content": TOOLS_IN_WORDS.format(tools=listed)}
            messages = [*messages[:place], described, *messages[place:]]

        def render(fitted: list[Message]) -> str:
            text: str = self.tokenizer.apply_chat_template(
                fitted, tokenize=False, add_generation_prompt=True, **codec.variables
            )
            return text

        return self.encode(self.rendered(messages, render, is_start=True))

    def after_turn(self, codec: TurnCodec, messages: list[Message], last_token: int) -> list[int]:
        """Does the same for the messages that follow a turn whose sampled tokens are known."""
        return codec.after_turn(self.rendered(messages, codec.text_after_turn), last_token)

    def rendered(
        self,
        messages: list[Message],
        render: Callable[[list[Message]], str],
        *,
        is_start: bool = False,
    ) -> str:
        """APIs allow any order of roles. If the template does not, the messages are merged."""
        messages = self.escaped(with_tool_names(messages))
        if not self.has_tools:
            messages = list(map(tools_as_text, messages))
        messages = joined(messages, {"system"})
        try:
            return render(messages)
        except Exception:
            start = 1 if is_start else 0
            as_user = [
                m | {"role": "user"} if m["role"] == "system" else m for m in messages[start:]
            ]
        try:
            return render(joined(messages[:start] + as_user, {"user", "assistant"}))
        except Exception as error:
            raise ApiError(
                f"the model's chat template refuses them: {brief(error)}", "messages"
            ) from None

    def escaped(self, value: Any) -> Any:
        """Keeps a client's text from ending its message or starting another."""
        if isinstance(value, str):
            return self.codec.as_text(value, keeps_tags=True)
        if isinstance(value, dict):
            return {self.escaped(key): self.escaped(each) for key, each in value.items()}
        return [self.escaped(each) for each in value] if isinstance(value, list) else value

    def opening_of_a_call(self, codec: TurnCodec, name: str) -> str:
        """Returns the text that commits the model to calling the tool `name`, or else any tool."""
        before, found, after = codec.turn_with_a_call().partition(MARK)
        if not (found and self.has_tools):
            before, after = CALL_OPENING, '"'
        return f"{before}{self.escaped(name)}{after[0]}" if name else before


def with_tool_names(messages: list[Message]) -> list[Message]:
    """Gives each tool result its tool's name, if the call is among the messages."""
    names = {
        call["id"]: call["function"]["name"] for m in messages for call in m.get("tool_calls", [])
    }
    return [
        m | {"name": names.get(m["tool_call_id"], "")} if m["role"] == "tool" else m
        for m in messages
    ]


def tools_as_text(message: Message) -> Message:
    """Writes calls and results in words, for a template that knows nothing of tools."""
    if message["role"] == "tool":
        return {
            "role": "user",
            "content": f"<tool_response>\n{message['content']}\n</tool_response>",
        }
    calls = [
        f"<tool_call>\n{json.dumps(call['function'], ensure_ascii=False)}\n</tool_call>"
        for call in message.get("tool_calls", [])
    ]
    rest = {key: value for key, value in message.items() if key != "tool_calls"}
    return rest | {"content": "\n".join(filter(None, [message["content"], *calls]))}


def joined(messages: list[Message], roles: set[str]) -> list[Message]:
    """Makes one message of neighbours that have the same one of these roles."""
    result: list[Message] = []
    for message in messages:
        last = result[-1] if result else {}
        if (
            message["role"] in roles
            and last.get("role") == message["role"]
            and "tool_calls" not in last
        ):
            result[-1] = message | {"content": f"{last['content']}\n\n{message['content']}"}
        else:
            result.append(message)
    return result
