"""Turns the rows of SFT into token ids, and finds the tokens that the loss covers."""

import os
from dataclasses import dataclass
from typing import Any

from ..data.table import Table
from ..errors import UserError, brief
from .prompts import (
    MAX_PROMPT_CHARACTERS,
    MESSAGES_AS_TEXT,
    Prompts,
    from_json_text,
    has_begun_answer,
    is_message,
    text_of,
    without_appended,
)
from .turn_codec import Message, is_tag


@dataclass
class TokenPath:
    ids: list[int]
    targets: list[tuple[int, int]]  # The ranges of `ids` that are trained.


class Examples(Prompts):
    """Each answer is trained after the very tokens that would be its prompt in generation.

    A row's prompt, from which an evaluation samples, is all that comes before its last answer.
    """

    def __init__(
        self, table: Table, tokenizer: Any, task: dict[str, Any], tools: list[Any]
    ) -> None:
        super().__init__(table, tokenizer, task, tools)
        self.completion_field = task["completion_field"]
        self.closing_tokens = {
            token
            for token, added in tokenizer.added_tokens_decoder.items()
            if added.special and not is_tag(added.content)
        }

    def given(self, row: int) -> Any:
        return self.prompt_of(row)

    def prompt_of(self, row: int) -> Any:
        if self.table.cell(row, self.completion_field) is not None:
            return super().prompt_of(row)
        return self.conversation(row)[:-1]

    def conversation(self, row: int) -> list[Message]:
        """Returns a row that has no completion, up to its last answer."""
        given = super().prompt_of(row)
        messages = given if isinstance(given, list) else self.table.cell(row, "messages")
        if isinstance(messages, str) and MESSAGES_AS_TEXT.match(messages):
            raise self.fault(row, "'messages' is text. Save the messages as JSONL or Parquet")
        if not (isinstance(messages, list) and all(map(is_message, messages))):
            raise self.fault(
                row,
                f"SFT needs a prompt with a {self.completion_field!r} (task.completion_field), or"
                " 'messages', each with a role and text as content."
                f" {self.table.columns_found()}",
            )
        answers = [i for i, each in enumerate(messages) if i and each["role"] == "assistant"]
        if not answers:
            raise self.fault(row, "no message with the role 'assistant' answers another")
        return messages[: answers[-1] + 1]

    def paths(self, row: int) -> list[TokenPath]:
        """There is one path, unless the chat template rewrites a turn once another follows it."""
        paths: list[TokenPath] = []
        for prompt, whole in self.turns(row):
            start = len(os.path.commonprefix([prompt, whole]))  # noqa: RUF071
            if start == 0:
                raise self.fault(row, "the prompt does not end on a token of its own")
            ids = self.closed(row, whole, start)
            last = paths[-1] if paths else None
            if last and ids[: min(start, len(last.ids))] == last.ids:
                last.ids = ids
                last.targets.append((start, len(ids)))
            else:
                paths.append(TokenPath(ids, [(start, len(ids))]))
        return paths

    def turns(self, row: int) -> list[tuple[list[int], list[int]]]:
        """Returns, for each answer, the tokens before it, and those with it."""
        completion = self.completion_of(row)
        text, is_templated = self.render(row)
        if not is_templated:
            if not isinstance(completion, str):
                raise self.fault(row, "the completion is messages, so it needs the chat template")
            whole = self.tokenizer(
                self.limited(row, text + completion), verbose=False, return_special_tokens_mask=True
            )
            ids = without_appended(whole["input_ids"], whole["special_tokens_mask"])
            doubled = ids[:2] == [self.tokenizer.bos_token_id] * 2
            return [(self.encode([row])[0], ids[doubled:])]

        messages = list(map(plain, self.messages(row, "")))
        first, before = len(messages), {}
        if completion is None:
            first, messages = 1, [*messages, plain(self.conversation(row)[-1])]
        elif isinstance(completion, list):
            messages += map(plain, completion)
        elif has_begun_answer(messages):
            first -= 1
            messages[-1]["content"] += completion
            before[first] = self.encode([row])[0]
        else:
            messages.append({"role": "assistant", "content": completion})
        answers = [i for i in range(first, len(messages)) if messages[i]["role"] == "assistant"]
        if not answers:
            raise self.fault(row, f"{self.completion_field!r} has no message of the 'assistant'")
        return [
            (
                before.get(i) or self.templated(row, messages[:i], goes_on=True),
                self.templated(row, messages[: i + 1], goes_on=False),
            )
            for i in answers
        ]

    def completion_of(self, row: int) -> str | list[Message] | None:
        completion = self.table.cell(row, self.completion_field)
        if (
            type(completion) in (int, float) and completion == completion
        ):  # NaN differs from itself.
            return str(completion)
        if isinstance(completion, str) and not MESSAGES_AS_TEXT.match(completion):
            return completion
        if completion is None or (
            isinstance(completion, list) and all(map(is_message, completion))
        ):
            return completion
        raise self.fault(
            row,
            f"{self.completion_field!r} is {completion!r:.80}, but must be text or a list of"
            " messages, which only JSONL and Parquet can hold",
        )

    def templated(self, row: int, messages: list[Message], *, goes_on: bool) -> list[int]:
        arguments = self.template_arguments(row)
        try:
            text = self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=goes_on, **arguments
            )
        except Exception as error:
            raise self.fault(row, f"it does not suit the chat template: {brief(error)}") from None
        ids: list[int] = self.tokenizer.encode(
            self.limited(row, text), add_special_tokens=False, verbose=False
        )
        return ids

    def closed(self, row: int, ids: list[int], start: int) -> list[int]:
        """Ends an answer with its end token, after which a model writes nothing."""
        end = None
        for place in range(len(ids) - 1, start - 1, -1):
            if ids[place] in self.closing_tokens:
                end = place + 1
            elif self.tokenizer.decode(ids[place : place + 1]).strip():
                break
        if end is not None:
            return ids[:end]
        if self.tokenizer.eos_token_id is None:
            raise self.fault(row, "the answer has no end token, and the tokenizer has no eos_token")
        return [*ids, self.tokenizer.eos_token_id]

    def limited(self, row: int, text: str) -> str:
        if len(text) > MAX_PROMPT_CHARACTERS:
            raise self.fault(row, f"it is over the limit of {MAX_PROMPT_CHARACTERS:,} characters")
        try:
            text.encode()
        except UnicodeEncodeError:
            raise self.fault(row, "it has half of a surrogate pair, which is not Unicode") from None
        return text

    def fault(self, row: int, what: str) -> UserError:
        return UserError(f"{self.table.place(row)}: {what}")


def plain(message: Message) -> Message:
    """Gives a message the form that templates take: text as content, and arguments as a dict."""
    result = {key: value for key, value in message.items() if value is not None}
    result["content"] = text_of({"content": None} | message)
    if isinstance(calls := result.get("tool_calls"), list):
        result["tool_calls"] = list(map(with_parsed_arguments, calls))
    return result


def with_parsed_arguments(call: Any) -> Any:
    if not (isinstance(call, dict) and isinstance(function := call.get("function"), dict)):
        return call
    return call | {"function": function | {"arguments": from_json_text(function.get("arguments"))}}
