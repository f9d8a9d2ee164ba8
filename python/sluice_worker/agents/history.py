"""Finds the tokens for a conversation that a client sends back as text.

Encoding an answer's text may give other tokens than were sampled, and a template may drop its
thought. So if a conversation contains an earlier answer, with all that came before it, the prompt
starts with that call's exact tokens. Any other conversation is encoded anew, and becomes a branch.
"""

import hashlib
import json
from array import array
from dataclasses import dataclass
from typing import Any

from ..api.chat_request import Answer, ApiError, ChatRequest
from ..chat.thoughts import CLOSE, opens_thought
from ..chat.turn_codec import Message, TurnCodec
from ..recent import Recent
from .template import Template

# A request with more characters than this for each token allowed is refused without being encoded.
MOST_CHARACTERS_A_TOKEN = 64
MOST_ALIKE = 16  # This many earlier turns are kept that differ only in their reasoning or tokens.
THOUGHT_TAG_TOKENS = 16  # A prompt's last tokens show whether it leaves a thought open.


@dataclass(eq=False)
class Turn:
    """An answer, after the conversation that led to it."""

    messages: list[Message]
    ids: "array[int]"  # The prompt and the sampled tokens.
    is_continued: bool = False


@dataclass
class Prompt:
    codec: TurnCodec
    ids: list[int]
    forced: list[int]  # The end of `ids`, which begins the answer. These tokens are not trained.
    in_thought: bool  # Whether <think> is open before the forced tokens.
    digest: bytes  # This covers the tools and all messages.
    earlier: Turn | None


class History:
    def __init__(self, template: Template, max_prompt_tokens: int, turns_kept: int) -> None:
        self.template = template
        self.max_prompt_tokens = max_prompt_tokens
        self.turns: Recent[bytes, list[Turn]] = Recent(turns_kept)

    def prompt_for(self, request: ChatRequest) -> Prompt:
        messages = request.messages
        forms = [json.dumps([request.tools, request.thinks]), *map(form_of, messages)]
        characters = len(forms[0]) + sum(map(len, forms[1:])) + len(request.prefill)
        if characters > MOST_CHARACTERS_A_TOKEN * (self.max_prompt_tokens + 1000):
            raise self.too_long(f"{characters} characters")
        digests = [b""]
        for form in forms:
            digests.append(chained(digests[-1], form))

        codec = self.template.codec_for(request)
        found = (self.find(digests[count + 1], messages) for count in range(len(messages), 0, -1))
        if earlier := next(filter(None, found), None):
            later = messages[len(earlier.messages) :]
            ids = [*earlier.ids, *self.template.after_turn(codec, later, earlier.ids[-1])]
        else:
            ids = self.template.whole(codec, messages)
        in_thought = opens_thought(codec.decode(ids[-THOUGHT_TAG_TOKENS:]))

        begun = self.template.escaped(request.prefill)
        if request.tool_choice == "required":
            begun += self.template.opening_of_a_call(codec, request.required_tool)
        if begun and in_thought and CLOSE not in begun:
            begun = f"\n{CLOSE}\n\n{begun}"
        forced = self.template.encode(begun) if begun else []
        return Prompt(codec, ids + forced, forced, in_thought, digests[-1], earlier)

    def too_long(self, size: str) -> ApiError:
        """The words are those by which agents' frameworks know that they must shorten a history."""
        return ApiError(
            f"prompt is too long: {size} > {self.max_prompt_tokens} tokens, the maximum context"
            " length (task.max_prompt_tokens)",
            code="context_length_exceeded",
        )

    def find(self, digest: bytes, messages: list[Message]) -> Turn | None:
        """Clients often drop reasoning, so only reasoning that is sent back has to be the same."""

        def has_same_reasoning(turn: Turn) -> bool:
            pairs = zip(map(reasoning_of, messages), map(reasoning_of, turn.messages), strict=False)
            return all(sent in ("", known) for sent, known in pairs)

        return next(filter(has_same_reasoning, reversed(self.turns.get(digest) or [])), None)

    def add(self, request: ChatRequest, prompt: Prompt, answer: Answer, *, is_whole: bool) -> Turn:
        """Unless the client got the whole answer, a later prompt must not use its tokens."""
        message = answer.message() | {"content": request.prefill + answer.text}
        before = request.messages
        if prompt.earlier:  # Its messages still have their reasoning.
            prompt.earlier.is_continued = True
            before = prompt.earlier.messages + before[len(prompt.earlier.messages) :]
        turn = Turn([*before, message], array("i", prompt.ids + answer.ids))
        if is_whole:
            digest = chained(prompt.digest, form_of(message))
            others = self.turns.get(digest) or []
            self.turns.put(digest, [*others[-MOST_ALIKE:], turn])
        return turn


def form_of(message: Message) -> str:
    """Leaves out what clients rewrite: ids, the layout of JSON, and space around an answer."""
    content = message["content"].strip() if message["role"] == "assistant" else message["content"]
    calls: list[Any] = [call["function"] for call in message.get("tool_calls", [])]
    return json.dumps([message["role"], content, calls], sort_keys=True, ensure_ascii=False)


def reasoning_of(message: Message) -> str:
    return str(message.get("reasoning_content", "")).strip()


def chained(digest: bytes, form: str) -> bytes:
    return hashlib.sha256(digest + form.encode(errors="surrogatepass")).digest()
