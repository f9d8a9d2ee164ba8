"""What the C++ side needs to know of a tokenizer's tokens, and whether two tokenizers agree."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .errors import UserError
from .model_files import load_tokenizer

BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")


def tokenizer_facts(
    tokenizer: Any, request: dict[str, Any], further_ends: Iterable[int] = ()
) -> dict[str, Any]:
    """Returns the inputs that follow from the tokenizer, and checks any teacher's."""
    ends = [tokenizer.eos_token_id, *further_ends]
    if request["teacher"]:
        ends.append(teachers_tokenizer(tokenizer, Path(request["teacher"])).eos_token_id)
    return {
        "end_tokens": [token for token in dict.fromkeys(ends) if token is not None],
        "token_bytes": token_bytes(tokenizer) if request["config"]["sampling"]["stop"] else [],
    }


def token_bytes(tokenizer: Any) -> list[bytes]:
    """Returns the bytes that each token adds to a text.

    Each is decoded after another token, since a decoder may drop the space at a text's start.
    """
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    first = tokenizer.encode("a", add_special_tokens=False)[-1]
    ids = range(max(tokenizer.get_vocab().values()) + 1)
    start, *texts = tokenizer.batch_decode(
        [[first], *([first, token] for token in ids)], clean_up_tokenization_spaces=False
    )

    def bytes_of(token: int, text: str) -> bytes:
        if "\ufffd" in text:  # The token has only a part of some character.
            name = tokenizer.convert_ids_to_tokens(token)
            if found := BYTE_TOKEN.fullmatch(name):
                return bytes.fromhex(found[1])
            if byte_of.keys() >= set(name):
                return bytes(map(byte_of.__getitem__, name))
        return text.removeprefix(start).encode()

    return list(map(bytes_of, ids, texts))


def teachers_tokenizer(students: Any, folder: Path) -> Any:
    """The divergence compares the two models id by id, so each id must mean the same to both."""
    try:
        tokenizer = load_tokenizer(folder)
    except UserError as error:
        raise UserError(str(error).replace("model.path", "teacher.path", 1)) from None
    ours, theirs = students.get_vocab(), tokenizer.get_vocab()
    if differences := ours.items() ^ theirs.items():
        token = min(differences, key=lambda item: (item[1], item[0]))[0]
        raise UserError(
            f"teacher.path: its tokenizer is not that of model.path. The token {token!r} is"
            f" {ours.get(token, 'missing')} for the model, and {theirs.get(token, 'missing')} for"
            " the teacher"
        )
    return tokenizer
