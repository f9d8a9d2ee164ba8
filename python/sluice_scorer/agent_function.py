"""Calls an agent that is a function, and turns its result or its error into a reply."""

from __future__ import annotations

import inspect
from typing import Any

from .calling import accepted, checked, describe
from .commands import CommandFailedError
from .loading import BadFunctionError, Function

ENDPOINT_ARGUMENTS = {"base_url", "api_key"}


def takes_endpoint(function: Function) -> bool:
    return inspect.signature(function).parameters.keys() >= ENDPOINT_ARGUMENTS


def check_signature(function: Function, columns: list[str]) -> None:
    signature = inspect.signature(function)
    if len(
        ENDPOINT_ARGUMENTS & (signature.parameters.keys() - set(columns))
    ) == 1 and not takes_endpoint(function):
        raise BadFunctionError("it must take both base_url and api_key, or neither")
    offered = dict.fromkeys([*columns, *(ENDPOINT_ARGUMENTS if takes_endpoint(function) else ())])
    try:
        signature.bind(**accepted(function, offered))
    except TypeError as error:
        raise BadFunctionError(
            f"{str(error).rpartition('() ')[2]}. It can take base_url with api_key, and the data's"
            f" columns: {', '.join(columns)}"
        ) from None


def call(function: Function, request: dict[str, Any]) -> Any:
    endpoint = {"base_url": f"{request['url']}/v1", "api_key": request["key"]}
    offered = request["row"] | (endpoint if takes_endpoint(function) else {})
    return function(**accepted(function, offered))


def reply_with(result: Any) -> dict[str, Any]:
    reward = checked(result)
    return {"error": f"{reward}, or None"} if isinstance(reward, str) else {"result": reward}


def failure_from(error: BaseException) -> dict[str, Any]:
    has_raised = isinstance(error, CommandFailedError) or not isinstance(error, BadFunctionError)
    return {"error": describe(error), "has_raised": has_raised}
