"""Describes a tool for a chat template, without transformers, which the user's Python may lack."""

from __future__ import annotations

import inspect
import re
import typing
from typing import Any

from .loading import BadFunctionError, Function

TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
}
SECTION = re.compile(r"^([A-Z]\w+):\s*$", re.MULTILINE)


def schema_of(name: str, function: Function) -> dict[str, Any]:
    """Builds a tool's JSON schema from its type hints and its Google-style docstring."""
    summary, *rest = SECTION.split(inspect.getdoc(function) or "")
    if not summary.strip():
        raise BadFunctionError("it needs a docstring, from which the model learns what it does")
    parameters = [
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    hints = typing.get_type_hints(function)
    properties = {each.name: type_of(hints.get(each.name)) for each in parameters}
    arguments = rest[rest.index("Args") + 1] if "Args" in rest else ""
    _, *parts = re.split(
        rf"^\s*({'|'.join(properties)})(?: \(.*?\))?:", arguments, flags=re.MULTILINE
    )
    for argument, text in zip(parts[::2], parts[1::2]):
        properties.get(argument, {})["description"] = " ".join(text.split())
    schema: dict[str, Any] = {"type": "object", "properties": properties}
    if required := [each.name for each in parameters if each.default is each.empty]:
        schema["required"] = required
    return {
        "type": "function",
        "function": {"name": name, "description": summary.strip(), "parameters": schema},
    }


def type_of(hint: Any) -> dict[str, Any]:
    """Returns a hint's JSON schema, or an empty schema, which allows anything, if it has none."""
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is typing.Literal:
        return {**type_of(type(arguments[0])), "enum": list(arguments)}
    if origin is list and arguments:
        return {"type": "array", "items": type_of(arguments[0])}
    if origin in TYPES:
        return {"type": TYPES[origin]}
    if len(arguments) == 2 and type(None) in arguments:
        return {**type_of(arguments[arguments[0] is type(None)]), "nullable": True}
    return {}
