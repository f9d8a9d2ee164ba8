"""Makes the tokens that go between two of the model's turns. Earlier ones are never made again."""

from typing import Any

from .errors import UserError, brief

Message = dict[str, Any]
MARK = "SLUICE0TURN0END"


class Replies:
    def __init__(self, tokenizer: Any, variables: dict[str, Any]) -> None:
        self.tokenizer = tokenizer
        self.variables = variables
        added = tokenizer.added_tokens_decoder.values()
        self.special = [token.content for token in added if token.special]

    def encode(self, messages: list[Message], last_token: int) -> list[int]:
        """All that the template writes after the turn's text, but an end token that was sampled."""
        ids: list[int] = self.tokenizer.encode(
            self.render(messages), add_special_tokens=False, verbose=False
        )
        is_closed = ids[:1] == [last_token] and self.tokenizer.decode(ids[:1]) in self.special
        return ids[1:] if is_closed else ids

    def render(self, messages: list[Message]) -> str:
        earlier = [{"role": "user", "content": "?"}, {"role": "assistant", "content": MARK}]
        later = [message | {"content": self.as_text(message["content"])} for message in messages]
        try:
            text: str = self.tokenizer.apply_chat_template(
                earlier + later, tokenize=False, add_generation_prompt=True, **self.variables
            )
        except Exception as error:
            raise UserError(f"the chat template refuses a reply: {brief(error)}") from None
        return text.partition(MARK)[2]

    def check(self, role: str) -> None:
        if "REPLY" not in self.render([{"role": role, "name": "name", "content": "REPLY"}]):
            raise UserError(f"model.path: the chat template leaves out a {role}'s reply to a turn")

    def as_text(self, content: str) -> str:
        """A space inside a special token keeps a reply from ending its own message."""
        for token in self.special:
            content = content.replace(token, f"{token[:1]} {token[1:]}")
        return content.encode(errors="replace").decode()
