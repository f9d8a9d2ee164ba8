"""Turns rows into token ids, as transformers would."""

import json
import re
from collections.abc import Iterable
from typing import Any

from .data import Table
from .errors import UserError, brief

MAX_PROMPT_CHARACTERS = 4_000_000
FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
MESSAGES_AS_TEXT = re.compile(r"""\s*\[\s*\{\s*["'](role|content)["']\s*:""")


class Prompts:
    def __init__(
        self, table: Table, tokenizer: Any, task: dict[str, Any], tools: list[Any]
    ) -> None:
        self.tools = tools or None  # Their schemas.
        self.has_turns = has_turns(task)
        self.table = table
        self.tokenizer = tokenizer
        self.field = task["prompt_field"]
        self.chat = task["chat"]
        self.system_prompt = task["system_prompt"]
        self.variables = template_variables(task)
        self.special_tokens = tuple(tokenizer.all_special_tokens)
        template = "" if self.chat == "false" else str(tokenizer.chat_template)
        if unused := self.variables.keys() - set(re.findall(r"\w+", template)):
            raise UserError(
                f"task.chat_template_kwargs: no chat template in use has {min(unused)!r}"
            )
        if tools and "tools" not in template and not self.system_prompt:
            raise UserError(
                "task.tools: the model's chat template has no place for them."
                " Describe them, and how to call them, in task.system_prompt"
            )
        if self.field not in table.columns:
            raise UserError(
                f"{table.place(0)} has no column {self.field!r}, nor has any other."
                f" {table.columns_found()}. task.prompt_field names the one with the prompts"
            )

    def encode(self, rows: Iterable[int], observation: str = "") -> list[list[int]]:
        rendered = {row: self.render(row, observation) for row in rows}
        ids: dict[int, list[int]] = {}
        for templated in (False, True):  # A template writes its own special tokens.
            texts = {row: text for row, (text, kind) in rendered.items() if kind == templated}
            if texts:
                batch = self.tokenizer(
                    list(texts.values()), add_special_tokens=not templated, verbose=False
                )
                ids.update(zip(texts, batch["input_ids"], strict=True))
        for row, tokens in ids.items():
            if tokens[:2] == [self.tokenizer.bos_token_id] * 2:
                del tokens[0]
            if not tokens:
                raise self.error(row, "has no tokens")
        return [ids[row] for row in rendered]

    def render(self, row: int, observation: str = "") -> tuple[str, bool]:
        """The text that the model sees, and whether it came from the chat template."""
        prompt = self.checked(row)
        has_template = self.tokenizer.chat_template is not None
        wants_template = self.chat == "true" or self.system_prompt or not isinstance(prompt, str)
        templated = bool(wants_template or self.has_turns or (self.chat == "auto" and has_template))
        text = self.apply_template(row, prompt, observation) if templated else prompt
        if len(text) > MAX_PROMPT_CHARACTERS:
            raise self.error(row, f"is over the limit of {MAX_PROMPT_CHARACTERS:,} characters")
        try:
            text.encode()
        except UnicodeEncodeError:
            raise self.error(row, "has half of a surrogate pair, which is not Unicode") from None
        return text, templated

    def checked(self, row: int) -> Any:
        prompt = self.table.rows[row].get(self.field)
        if isinstance(prompt, str) and prompt.strip():
            if MESSAGES_AS_TEXT.match(prompt):
                raise self.error(row, "holds chat messages as text. Save them as JSONL or Parquet")
            return prompt
        if isinstance(prompt, list) and prompt and all(map(is_message, prompt)):
            return prompt
        found = "is missing or null" if prompt is None else f"is {prompt!r:.80}"
        raise self.error(
            row,
            f"{found}, but must be text, or a list of messages with a role and text as content."
            f" {self.table.columns_found()}",
        )

    def apply_template(self, row: int, prompt: Any, observation: str) -> str:
        if self.chat == "false":
            raise self.error(row, "is chat messages, but task.chat is false")
        if self.tokenizer.chat_template is None:
            raise self.error(
                row,
                "needs a chat template, as messages, episodes, task.chat and task.system_prompt do,"
                " but the model has none",
            )
        if isinstance(prompt, str):
            if self.chat == "auto" and prompt.startswith(self.special_tokens):
                raise self.error(
                    row,
                    "starts with a special token, as if it had been through the chat template."
                    " Set task.chat to false to take it as it is, or to true",
                )
            prompt = [{"role": "user", "content": prompt}]
        if observation:
            prompt = [
                *prompt[:-1],
                prompt[-1] | {"content": f"{prompt[-1]['content']}\n{observation}"},
            ]
        if self.system_prompt and prompt[0]["role"] != "system":
            prompt = [{"role": "system", "content": self.system_prompt}, *prompt]
        try:
            text: str = self.tokenizer.apply_chat_template(
                prompt,
                tools=self.tools,
                tokenize=False,
                add_generation_prompt=True,
                **self.variables,
            )
        except Exception as error:
            raise self.error(row, f"does not suit the chat template: {brief(error)}") from None
        return text

    def error(self, row: int, what: str) -> UserError:
        return UserError(f"{self.table.place(row)}: {self.field!r} {what}")


def has_turns(task: dict[str, Any]) -> bool:
    return bool(task["environment"] or task["tools"])


def template_variables(task: dict[str, Any]) -> dict[str, Any]:
    return {name: parse_scalar(text) for name, text in task["chat_template_kwargs"].items()}


def is_message(message: Any) -> bool:
    keys = ("role", "content")
    return isinstance(message, dict) and all(isinstance(message.get(key), str) for key in keys)


def parse_scalar(text: str) -> Any:
    """A config's scalars reach the worker as text."""
    try:
        return FLAGS[text.lower()] if text.lower() in FLAGS else json.loads(text)
    except ValueError:
        return text
