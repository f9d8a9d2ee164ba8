"""Downloads a model's files to this machine, and loads its tokenizer."""

import gc
import json
import sys
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .errors import UserError, brief

SMALL_FILES = ["*.json", "*.jinja", "*.txt", "tokenizer.model"]
CONFIGS = ["config.json", "adapter_config.json"]
WEIGHTS = ["model.safetensors", "model*-*.safetensors", "adapter_model.safetensors"]


def fetch(source: str, patterns: list[str], key: str = "model.path") -> Path:
    """Returns the folder of `source`, which is a local folder or a hub id to download."""
    if Path(source).is_dir():
        return Path(source)
    if Path(source).is_absolute():
        raise UserError(f"{key}: {source} is not a folder, nor a hub id such as owner/name")
    from huggingface_hub import snapshot_download, utils

    if not sys.stderr.isatty():
        utils.disable_progress_bars()
    try:
        return Path(snapshot_download(source, allow_patterns=patterns, ignore_patterns=["onnx/*"]))
    except Exception as error:
        # Offline, a cache that `transformers` filled has only the files that `transformers` needed.
        cached = getattr(error, "snapshot_path", None)
        if cached and any(Path(cached, name).exists() for name in CONFIGS):
            return Path(cached)
        raise UserError(
            f"{key}: {source} is not a folder or a trial, and the hub did not give it (a private"
            f" or gated model needs HF_TOKEN): {brief(error)}"
        ) from None


def has_type(folder: Path, model_types: list[str]) -> bool:
    try:
        return json.loads((folder / "config.json").read_bytes())["model_type"] in model_types
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return False


def load_tokenizer(folder: Path) -> Any:
    gc.disable()  # The import makes little garbage, but many objects for the collector to scan.
    from transformers import AutoTokenizer

    gc.freeze()
    gc.enable()

    # Without one of these files, transformers silently makes an empty tokenizer.
    if not any(
        (folder / name).exists() for name in ("tokenizer.json", "tokenizer.model", "vocab.json")
    ):
        raise UserError(f"model.path: {folder} has no tokenizer.json. Save the tokenizer there too")
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:
        raise UserError(
            f"model.path: cannot load the tokenizer in {folder}: {brief(error)}"
        ) from None
    check_spaces_survive(tokenizer, folder / "tokenizer.json")
    return tokenizer


def stop_template_clock(moment: str) -> None:
    """Freezes the date that some chat templates print, so that prompts never change overnight."""
    from transformers.utils import chat_template_utils

    clock = SimpleNamespace(now=lambda: datetime.fromisoformat(moment))
    vars(chat_template_utils)["datetime"] = clock


def check_spaces_survive(tokenizer: Any, saved: Path) -> None:
    """Raises UserError if transformers broke the tokenizer by rebuilding it as its named class."""
    import tokenizers
    import transformers

    text = "one two three"

    def read_back(encode: Callable[[str], list[int]], decode: Callable[[list[int]], str]) -> str:
        try:
            return decode(encode(text))
        except Exception:  # A small vocabulary may lack these letters, and an unknown token too.
            return ""

    loaded = read_back(
        tokenizer.encode, lambda ids: tokenizer.decode(ids, skip_special_tokens=True)
    )
    if text in loaded or not saved.exists():
        return
    as_saved = tokenizers.Tokenizer.from_file(str(saved))
    if text in read_back(lambda words: as_saved.encode(words).ids, as_saved.decode):
        raise UserError(
            f"model.path: transformers {transformers.__version__} loads {saved} as a"
            f" {type(tokenizer).__name__}, which turns {text!r} into {loaded!r}. Install"
            ' transformers 5.22 or newer, or set "tokenizer_class" to "PreTrainedTokenizerFast" in'
            " tokenizer_config.json"
        )
