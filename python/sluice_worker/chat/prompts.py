"""Turns rows into token ids, as transformers would."""

import contextlib
import json
import re
from collections.abc import Iterable
from typing import Any

from ..data.table import Table
from ..errors import UserError, brief
from .thoughts import leaves_thought_open, opens_thought
from .turn_codec import Message, TurnCodec

MAX_PROMPT_CHARACTERS = 4_000_000
FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# These marks appear if a template prints a list of parts or a null.
PRINTED = ("'text': ", '"text": ', "None")
MESSAGES_AS_TEXT = re.compile(r"""\s*\[\s*\{\s*["'](role|content)["']\s*:""")


class Prompts:
    """Renders and tokenizes the prompts of one table of rows."""

    def __init__(
        self, table: Table, tokenizer: Any, task: dict[str, Any], tools: list[Any]
    ) -> None:
        self.tools = tools  # The tools' JSON schemas.
        self.has_turns = has_turns(task)
        self.table = table
        self.tokenizer = tokenizer
        self.field = task["prompt_field"]
        self.chat = task["chat"]
        self.system_prompt = task["system_prompt"]
        self.variables = template_variables(task, tokenizer)
        self.special_tokens = tuple(tokenizer.all_special_tokens)
        if (
            tools
            and not self.system_prompt
            and not TurnCodec(tokenizer, self.variables).shows_tools(tools)
        ):
            raise UserError(
                "task.tools: the model's chat template has no place for them."
                " Describe them, and how to call them, in task.system_prompt"
            )

    def encode(self, rows: Iterable[int], observation: str = "") -> list[list[int]]:
        rendered = {row: self.render(row, observation) for row in rows}
        ids: dict[int, list[int]] = {}
        for templated in (False, True):  # A template writes its own special tokens.
            texts = {row: text for row, (text, kind) in rendered.items() if kind == templated}
            if texts:
                batch = self.tokenizer(
                    list(texts.values()),
                    add_special_tokens=not templated,
                    verbose=False,
                    return_special_tokens_mask=True,
                )
                kept = map(without_appended, batch["input_ids"], batch["special_tokens_mask"])
                ids.update(zip(texts, kept, strict=True))
        for row, tokens in ids.items():
            if tokens[:2] == [self.tokenizer.bos_token_id] * 2:
                del tokens[0]
            if not tokens:
                raise self.error(row, "has no tokens")
        return [ids[row] for row in rendered]

    def render(self, row: int, observation: str = "") -> tuple[str, bool]:
        """Returns the text that the model sees, and whether it came from the chat template."""
        templated = self.is_templated(row)
        text = self.apply_template(row, observation) if templated else self.checked(row)
        if len(text) > MAX_PROMPT_CHARACTERS:
            raise self.error(row, f"is over the limit of {MAX_PROMPT_CHARACTERS:,} characters")
        try:
            text.encode()
        except UnicodeEncodeError:
            raise self.error(row, "has half of a surrogate pair, which is not Unicode") from None
        return text, templated

    def is_templated(self, row: int) -> bool:
        is_text = isinstance(self.checked(row), str)
        has_template = self.tokenizer.chat_template is not None
        if is_text and not (self.chat == "true" or self.system_prompt or self.has_turns):
            return self.chat == "auto" and has_template
        if self.chat == "false":
            raise self.error(row, "is chat messages, but task.chat is false")
        if not has_template:
            raise self.error(
                row,
                "needs a chat template, as messages, episodes, task.chat and task.system_prompt do,"
                " but the model has none",
            )
        return True

    def is_in_thought(self, row: int, observation: str = "") -> bool:
        """Returns whether the template, or an answer begun in the prompt, leaves <think> open."""
        prompt = self.checked(row)
        begun = (
            "" if isinstance(prompt, str) or not has_begun_answer(prompt) else text_of(prompt[-1])
        )
        return leaves_thought_open(begun) or opens_thought(self.render(row, observation)[0])

    def template_arguments(self, row: int) -> dict[str, Any]:
        """Returns the template's variables for a row. The task's tools override the row's tools."""
        tools = from_json_text(self.table.cell(row, "tools"))
        tools = list(map(from_json_text, tools)) if isinstance(tools, list) else tools
        if not (isinstance(tools, list) and all(isinstance(tool, dict) for tool in tools)):
            tools = []  # Such a column is for the reward alone.
        variables = from_json_text(self.table.cell(row, "chat_template_kwargs")) or {}
        if not isinstance(variables, dict):
            place = self.table.place(row)
            raise UserError(f"{place}: 'chat_template_kwargs' is {variables!r:.60}, not an object")
        return {"tools": self.tools or tools or None} | self.variables | variables

    def given(self, row: int) -> Any:
        """Returns the prompt as a reward gets it."""
        return self.table.row(row)[self.field]

    def prompt_of(self, row: int) -> Any:
        return self.table.cell(row, self.field)

    def checked(self, row: int) -> Any:
        prompt = self.prompt_of(row)
        if isinstance(prompt, str) and prompt.strip():
            if MESSAGES_AS_TEXT.match(prompt):
                raise self.error(row, "holds chat messages as text. Save them as JSONL or Parquet")
            return prompt
        if isinstance(prompt, list) and prompt and all(map(is_message, prompt)):
            return [
                {"content": None} | {k: v for k, v in message.items() if v is not None}
                for message in prompt
            ]
        found = "is missing or null" if prompt is None else f"is {prompt!r:.80}"
        raise self.error(
            row,
            f"{found}, but must be text, or a list of messages with a role and text as content."
            f" {self.table.columns_found()}",
        )

    def messages(self, row: int, observation: str) -> list[Message]:
        """Returns the messages that the chat template gets for a row."""
        prompt = self.checked(row)
        if isinstance(prompt, str):
            if self.chat == "auto" and prompt.startswith(self.special_tokens):
                raise self.error(
                    row,
                    "starts with a special token, as if it had been through the chat template."
                    " Set task.chat to false to take it as it is, or to true",
                )
            prompt = [{"role": "user", "content": prompt}]
        if observation:
            asking = prompt[-2 if has_begun_answer(prompt) and len(prompt) > 1 else -1]
            asking["content"] = f"{text_of(asking)}\n{observation}"
        if self.system_prompt and prompt[0]["role"] != "system":
            prompt = [{"role": "system", "content": self.system_prompt}, *prompt]
        return list(prompt)

    def apply_template(self, row: int, observation: str) -> str:
        prompt = self.messages(row, observation)
        as_text = [message | {"content": text_of(message)} for message in prompt]
        if as_text == prompt:
            return self.fill_template(row, prompt)
        # A template that knows only text fails on a list of parts, prints the list, or leaves it
        # out.
        try:
            flattened = self.fill_template(row, as_text)
        except UserError:
            return self.fill_template(row, prompt)
        with contextlib.suppress(UserError):
            text = self.fill_template(row, prompt)
            is_whole = len("".join(text.split())) >= len("".join(flattened.split()))
            if is_whole and all(text.count(mark) == flattened.count(mark) for mark in PRINTED):
                return text
        return flattened

    def fill_template(self, row: int, prompt: list[dict[str, Any]]) -> str:
        arguments = self.template_arguments(row)
        try:
            text: str = self.tokenizer.apply_chat_template(
                prompt,
                tokenize=False,
                add_generation_prompt=not has_begun_answer(prompt),
                continue_final_message=has_begun_answer(prompt),
                **arguments,
            )
        except Exception as error:
            raise self.error(row, f"does not suit the chat template: {brief(error)}") from None
        return text

    def error(self, row: int, what: str) -> UserError:
        return UserError(f"{self.table.place(row)}: {self.field!r} {what}")


def template_variables(task: dict[str, Any], tokenizer: Any) -> dict[str, Any]:
    variables = {name: parse_scalar(text) for name, text in task["chat_template_kwargs"].items()}
    template = "" if task["chat"] == "false" else str(tokenizer.chat_template)
    if unused := variables.keys() - set(re.findall(r"\w+", template)):
        raise UserError(f"task.chat_template_kwargs: no chat template in use has {min(unused)!r}")
    return variables


def has_turns(task: dict[str, Any]) -> bool:
    return bool(task["environment"] or task["tools"])


def from_json_text(value: Any) -> Any:
    """Decodes `value` if it is JSON text, which is how data sets often hold nested values."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(value) if isinstance(value, str) else value
    return value


def is_message(message: Any) -> bool:
    if not (isinstance(message, dict) and isinstance(message.get("role"), str)):
        return False
    content = message.get("content")
    if isinstance(content, list):
        return all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content)
    return isinstance(content, str) or (content is None and bool(message.get("tool_calls")))


def text_of(message: dict[str, Any]) -> str:
    content = message["content"] or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def has_begun_answer(messages: list[dict[str, Any]]) -> bool:
    return messages[-1]["role"] == "assistant" and not messages[-1].get("tool_calls")


def without_appended(ids: list[int], is_added: list[int]) -> list[int]:
    """Drops the special tokens that a tokenizer appends, after which a model has nothing to say."""
    end = len(ids)
    while end > 0 and is_added[end - 1]:
        end -= 1
    return ids[:end]


def parse_scalar(text: str) -> Any:
    """Parses one of the config's scalars, which reach the worker as text."""
    try:
        return FLAGS[text.lower()] if text.lower() in FLAGS else json.loads(text)
    except ValueError:
        return text
