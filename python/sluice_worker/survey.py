"""For `sluice doctor`: prints Python's version, and each package's version or import error."""

import importlib
import json
import platform
from importlib import metadata

from sluice_scorer.guard import private_pipes

from .errors import brief

# Maps each package to a module whose import shows that the package works.
MODULES = {
    "transformers": "transformers.models.auto.tokenization_auto",
    "tokenizers": "tokenizers",
    "huggingface-hub": "huggingface_hub",
    "jinja2": "jinja2",
    "msgpack": "msgpack",
    "pyzmq": "zmq",
    "datasets": "datasets",
    "pyarrow": "pyarrow.parquet",
    "gymnasium": "gymnasium",
    "wandb": "wandb",
}
OPTIONAL = {"wandb"}


def main() -> None:
    _, output = private_pipes()
    versions, errors = {}, {}
    for package, module in MODULES.items():
        try:
            importlib.import_module(module)
            versions[package] = metadata.version(package)
        except Exception as error:
            errors[package] = f"{package}: {brief(error)}"
    answer = {
        "python": platform.python_version(),
        "versions": versions,
        "optional": {name: text for name, text in errors.items() if name in OPTIONAL},
        "errors": [text for name, text in errors.items() if name not in OPTIONAL],
    }
    with output:
        output.write(json.dumps(answer).encode())
