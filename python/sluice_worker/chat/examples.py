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
from .thoughts import CLOSE, OPEN, opens_thought
from .turn_codec import MARK, Message, is_tag

Turn = tuple[list[int], list[int]]  # The tokens before an answer, and those up to its end.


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
        self.frame_tokens = {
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
        is_whole = isinstance(given, list) and any(map(is_answer, given))
        messages = given if is_whole else self.table.cell(row, "messages") or given
        if isinstance(messages, str) and not MESSAGES_AS_TEXT.match(messages):
            field = self.completion_field
            if messages is given and field in self.table.columns:
                raise self.fault(row, f"{field!r} is empty or missing")
        if isinstance(messages, str) and MESSAGES_AS_TEXT.match(messages):
            raise self.fault(row, "'messages' is text. Save the messages as JSONL or Parquet")
        if not (isinstance(messages, list) and all(map(is_message, messages))):
            raise self.fault(
                row,
                f"SFT needs a prompt with a {self.completion_field!r} (task.completion_field), or"
                " 'messages', each with a role and text as content."
                f" {self.table.columns_found()}",
            )
        answers = [i for i, each in enumerate(messages) if i and is_answer(each)]
        if not answers:
            raise self.fault(row, "no message with the role 'assistant' answers another")
        return messages[: answers[-1] + 1]

    def messages(self, row: int, observation: str) -> list[Message]:
        return list(map(plain, super().messages(row, observation)))

    def paths(self, row: int) -> list[TokenPath]:
        """There is one path, unless the chat template rewrites a turn once another follows it."""
        paths: list[TokenPath] = []
        turns = self.chat_turns(row) if self.is_templated(row) else [self.text_turn(row)]
        for prompt, ids in turns:
            # The prompt's last token may merge with the answer's first.
            start = len(os.path.commonprefix([prompt, ids]))  # noqa: RUF071
            if start == 0:
                raise self.fault(row, "the prompt does not end on a token of its own")
            if start == len(ids):
                raise self.fault(row, "the chat template writes no token for an answer")
            last = paths[-1] if paths else None
            if last and ids[: min(start, len(last.ids))] == last.ids:
                last.ids = ids
                last.targets.append((start, len(ids)))
            else:
                paths.append(TokenPath(ids, [(start, len(ids))]))
        return paths

    def text_turn(self, row: int) -> Turn:
        completion = self.completion_of(row)
        if not isinstance(completion, str):
            raise self.fault(row, "the completion is messages, so it needs the chat template")
        text = self.limited(row, self.render(row)[0] + completion)
        whole = self.tokenizer(text, verbose=False, return_special_tokens_mask=True)
        ids = without_appended(whole["input_ids"], whole["special_tokens_mask"])
        if ids[:2] == [self.tokenizer.bos_token_id] * 2:
            del ids[0]
        return self.encode([row])[0], self.with_eos(row, ids)

    def chat_turns(self, row: int) -> list[Turn]:
        completion, messages = self.completion_of(row), self.messages(row, "")
        if isinstance(completion, str) and has_begun_answer(messages):
            messages[-1]["content"] += completion
            return [self.chat_turn(row, self.render(row)[0], messages, completion)]
        first = len(messages)
        if completion is None:
            first, completion = 1, self.conversation(row)[-1:]
        elif isinstance(completion, str):
            completion = [{"role": "assistant", "content": completion}]
        messages += map(plain, completion)
        turns = [
            self.chat_turn(
                row,
                self.written(row, messages[:i], goes_on=True),
                messages[: i + 1],
                each["content"],
            )
            for i, each in enumerate(messages)
            if i >= first and is_answer(each) and each.get("weight") != 0
        ]
        if not turns:
            raise self.fault(row, "there is no message of the 'assistant' to train on")
        return turns

    def chat_turn(self, row: int, prompt: str, messages: list[Message], said: str) -> Turn:
        """The last message is the answer, and `said` is its text after the `prompt`.

        Some templates write a past answer in another form than the model would generate, as by
        dropping its thought. The answer is then put after the prompt without the template.
        """
        answer, whole = messages[-1], self.written(row, messages, goes_on=False)
        shown = whole[len(os.path.commonprefix([prompt, whole])) :]  # noqa: RUF071
        closing = self.closing(row)
        if calls := answer.get("tool_calls"):
            if not all(name_of(call) in shown for call in calls):
                raise self.fault(row, "the model's chat template leaves out its 'tool_calls'")
        elif not (whole.startswith(prompt) and squeezed(said) in squeezed(shown)):
            whole = prompt + after_opening(prompt, said, answer) + closing
        ids = self.ids_of(row, whole)
        return self.ids_of(row, prompt), self.closed(row, ids, self.ids_of(row, closing))

    def closing(self, row: int) -> str:
        """Returns the text with which the template ends an answer."""
        probe = [{"role": "user", "content": "?"}, {"role": "assistant", "content": MARK}]
        return self.written(row, probe, goes_on=False).partition(MARK)[2]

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

    def written(self, row: int, messages: list[Message], *, goes_on: bool) -> str:
        arguments = self.template_arguments(row)
        try:
            text: str = self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=goes_on, **arguments
            )
        except Exception as error:
            raise self.fault(row, f"it does not suit the chat template: {brief(error)}") from None
        return text

    def ids_of(self, row: int, text: str) -> list[int]:
        ids: list[int] = self.tokenizer.encode(
            self.limited(row, text), add_special_tokens=False, verbose=False
        )
        return ids

    def closed(self, row: int, ids: list[int], closing: list[int]) -> list[int]:
        """Ends an answer with the template's end token, after which a model writes nothing.

        The answer's own text may end with special tokens too, so the template's are counted from
        the end. A turn with a tool call may have another end token in the same place.
        """
        ends = [place for place, token in enumerate(closing) if token in self.frame_tokens]
        if not ends:
            return self.with_eos(row, ids)
        places = [place for place, token in enumerate(ids) if token in self.frame_tokens]
        return ids[: places[-len(ends)] + 1]

    def with_eos(self, row: int, ids: list[int]) -> list[int]:
        eos = self.tokenizer.eos_token_id
        if eos is None:
            raise self.fault(row, "the answer has no end token, and the tokenizer has no eos_token")
        return ids if ids[-1] == eos else [*ids, eos]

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


def is_answer(message: Any) -> bool:
    return is_message(message) and message["role"] == "assistant"


def after_opening(prompt: str, said: str, answer: Message) -> str:
    """Returns an answer as the model would write it, if the prompt has already opened a thought."""
    if not opens_thought(prompt):
        return said
    if CLOSE in said:
        return said.lstrip().removeprefix(OPEN).lstrip("\n")
    return f"{answer.get('reasoning_content', '')}\n{CLOSE}\n\n{said}"


def squeezed(text: str) -> str:
    """Drops what a template may change without loss."""
    return "".join(text.replace(OPEN, "").split())


def name_of(call: Any) -> str:
    function = call.get("function", call) if isinstance(call, dict) else None
    return str(function.get("name", "")) if isinstance(function, dict) else ""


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
