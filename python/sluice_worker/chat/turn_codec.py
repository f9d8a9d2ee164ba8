"""Converts between the tokens and the messages of an episode, one turn at a time.

Earlier tokens are never rendered or tokenized again.
"""

import copy
import os
from collections.abc import Collection
from typing import Any

from ..errors import UserError, brief
from .thoughts import split_thought
from .tool_calls import Call, find_calls

Message = dict[str, Any]
MARK = "SLUICE0TURN0END"
PROBE_CALL = {"name": MARK, "arguments": {"a": "b"}}


def is_tag(token: str) -> bool:
    """Returns whether a special token belongs to a message's text, and not to its frame."""
    return "tool_call>" in token or "think>" in token


class TurnCodec:
    def __init__(
        self, tokenizer: Any, variables: dict[str, Any], end_tokens: Collection[int] = ()
    ) -> None:
        """`variables` are the prompt's template variables, whose tools may choose the template."""
        self.tokenizer = tokenizer
        self.variables = variables
        self.end_tokens = end_tokens
        added = tokenizer.added_tokens_decoder.values()
        self.special = [token.content for token in added if token.special]

    def encode(self, messages: list[Message], last_token: int) -> list[int]:
        """Returns the tokens of everything that the template writes after the turn's text."""
        return self.after_turn(self.render(messages), last_token)

    def after_turn(self, text: str, last_token: int) -> list[int]:
        """An end token that was sampled stands in for the template's own, which may differ."""
        ids: list[int] = self.tokenizer.encode(text, add_special_tokens=False, verbose=False)
        for count, token in enumerate(ids[:2], 1):
            word = self.tokenizer.decode([token])
            if word in self.special and (
                token == last_token or (last_token in self.end_tokens and word in self.closing())
            ):
                return ids[count:]
            if word.strip():
                break
        return ids

    def closing(self) -> str:
        """Returns the text with which the template ends the model's turn if nothing follows."""
        return self.chat([{"role": "assistant", "content": MARK}], goes_on=False).partition(MARK)[2]

    def decode(self, ids: list[int]) -> str:
        """Returns a turn's text, keeping tool call and think tags even if they are special."""
        return self.without_special_tokens(self.tokenizer.decode(ids))

    def without_special_tokens(self, text: str) -> str:
        for token in self.special:
            text = text if is_tag(token) else text.replace(token, "")
        return text

    def find_calls(self, text: str) -> tuple[str, list[Call]]:
        return find_calls(text, self.tokenizer, self.variables.get("tools"))

    def render(self, messages: list[Message]) -> str:
        later = [message | {"content": self.as_text(message["content"])} for message in messages]
        return self.text_after_turn(later)

    def text_after_turn(self, messages: list[Message]) -> str:
        return self.chat([{"role": "assistant", "content": MARK}, *messages]).partition(MARK)[2]

    def shows_tools(self, tools: list[Any]) -> bool:
        """Returns whether the chat template writes these tools into a prompt."""
        try:
            return len({self.given(tools=each).chat([]) for each in (tools, None)}) == 2
        except UserError:  # Rendering a real prompt shows such an error, and says where it is.
            return "tools" in str(self.tokenizer.chat_template)

    def given(self, **variables: Any) -> "TurnCodec":
        """Returns a codec that has these template variables too."""
        other = copy.copy(self)
        other.variables = self.variables | variables
        return other

    def chat(self, messages: list[Message], *, goes_on: bool = True) -> str:
        try:
            text: str = self.tokenizer.apply_chat_template(
                [{"role": "user", "content": "?"}, *messages],
                tokenize=False,
                add_generation_prompt=goes_on,
                **self.variables,
            )
        except Exception as error:
            raise UserError(f"the chat template refuses a reply: {brief(error)}") from None
        return text

    def check(self, role: str, advice: str = "") -> None:
        """Raises UserError if the template drops this role, or has an unknown tool call format."""
        try:
            reply = self.render([{"role": role, "name": "name", "content": "REPLY"}])
        except UserError as error:
            raise UserError(f"{error}{advice}") from None
        if "REPLY" not in reply:
            raise UserError(
                f"model.path: the chat template leaves out a {role}'s reply to a turn{advice}"
            )
        if role != "tool":
            return
        turn = self.turn_with_a_call()
        _, said = split_thought(self.without_special_tokens(turn))
        if MARK in turn and self.find_calls(said)[1] != [PROBE_CALL]:
            raise UserError(
                f"task.tools: the model writes a call as {turn.replace(MARK, 'f')!r:.200}, which is"
                f" not a form that Sluice reads{advice}"
            )

    def turn_with_a_call(self) -> str:
        """Returns the text that the template writes for a turn that only makes PROBE_CALL."""
        calls = [{"type": "function", "function": PROBE_CALL}]
        whole = self.chat(
            [{"role": "assistant", "content": "", "tool_calls": calls}], goes_on=False
        )
        return whole[len(os.path.commonprefix([whole, self.chat([])])) :]  # noqa: RUF071

    def as_text(self, content: str, *, keeps_tags: bool = False) -> str:
        """Puts a space inside each special token, so that an observation cannot end its message."""
        for token in self.special:
            if token in content and not (keeps_tags and is_tag(token)):
                content = content.replace(token, f"{token[:1]} {token[1:]}")
        return content.encode(errors="replace").decode()
