"""The HTTP endpoint. It checks a request's key and size, and speaks the API that its path names."""

import asyncio
import contextlib
import hashlib
import json
import re
import socket
import traceback
from collections.abc import AsyncIterator, Callable
from typing import Any, Protocol

from aiohttp import web

from ..logs import log
from ..recent import Recent
from . import chat_completions, messages, responses
from .chat_request import Answer, ApiError, ChatRequest
from .fields import Fields, parse_json
from .protocol import Api, Event, Json, Work

MAX_BODY_BYTES = 8 << 20
KEEP_ALIVE_SECONDS = 5
BACKLOG = 4096
# Anthropic's clients add /v1 to a base URL and OpenAI's do not, so either URL works for both.
VERSION_PREFIX = re.compile("^(/v1)+")
COUNT_TOKENS = "/messages/count_tokens"
APIS: dict[str, Api] = {
    "/chat/completions": chat_completions,
    "/responses": responses,
    "/messages": messages,
    COUNT_TOKENS: messages,
}


class Client(Protocol):
    """Whoever holds one key, which in training is one episode."""

    stored: Recent[str, Any]

    def count_tokens(self, request: ChatRequest) -> int: ...

    async def answer(self, request: ChatRequest, has_client: asyncio.Event) -> list[Answer]: ...

    async def once(self, digest: bytes, work: Work, *, is_retry: bool) -> Json:
        """Returns what `work` returns. A retry gets the result of the request that it repeats."""

    def note_refusal(self, error: ApiError) -> None: ...


class Endpoint:
    def __init__(self, client_of: Callable[[str, web.Request], Client], model: str) -> None:
        """`client_of` takes a request's key and the request, and may raise ApiError."""
        self.client_of = client_of
        self.model = model

    @contextlib.asynccontextmanager
    async def listening(self, listener: socket.socket) -> AsyncIterator[None]:
        application = web.Application(client_max_size=MAX_BODY_BYTES)
        application.router.add_route("*", "/{path:.*}", self.handle)
        runner = web.AppRunner(
            application, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await runner.setup()
        await web.SockSite(runner, listener, backlog=BACKLOG).start()
        try:
            yield
        finally:
            await runner.cleanup()

    async def handle(self, http: web.Request) -> web.StreamResponse:
        path, client = VERSION_PREFIX.sub("", http.path).rstrip("/"), None
        api = APIS.get(path, messages if "anthropic-version" in http.headers else chat_completions)
        try:
            bearer = http.headers.get("Authorization", "").partition(" ")[2].strip()
            client = self.client_of(http.headers.get("x-api-key") or bearer, http)
            if (http.method, path) == ("GET", "/models"):
                return web.json_response(self.models())
            if http.method == "GET" and path.startswith("/models/"):
                return web.json_response(self.models()["data"][0])
            if http.method != "POST" or path not in APIS:
                known = ", ".join([*(f"POST /v1{each}" for each in APIS), "GET /v1/models"])
                raise ApiError(
                    f"there is no {http.method} {http.path:.100}, only {known}", status=404
                )
            return await self.answer(http, api, client, path)
        except Exception as error:
            refusal = as_refusal(error)
            if client:
                client.note_refusal(refusal)
            return web.json_response(api.error(refusal), status=refusal.status)

    async def answer(
        self, http: web.Request, api: Api, client: Client, path: str
    ) -> web.StreamResponse:
        raw, body = await read_body(http)
        request = api.read(body, client.stored)
        if path == COUNT_TOKENS:
            return web.json_response({"input_tokens": client.count_tokens(request)})
        body.get("model", str, "")  # These are checked before a token is sampled.
        body.part("stream_options").get("include_usage", bool, False)

        async def work(has_client: asyncio.Event) -> Json:
            return api.reply(body, request, await client.answer(request, has_client), client.stored)

        is_streamed = body.get("stream", bool, False)
        is_retry = http.headers.get("x-stainless-retry-count", "0") != "0"
        reply = client.once(hashlib.sha256(path.encode() + raw).digest(), work, is_retry=is_retry)
        if not is_streamed:
            return web.json_response(await reply)
        return await stream(http, api, body, asyncio.ensure_future(reply))

    def models(self) -> Json:
        """Returns a list that has the fields of both OpenAI's form and Anthropic's."""
        model = {"id": self.model, "object": "model", "created": 0, "owned_by": "sluice"}
        model |= {"type": "model", "display_name": self.model, "created_at": "1970-01-01T00:00:00Z"}
        return {"object": "list", "data": [model], "has_more": False}


async def read_body(http: web.Request) -> tuple[bytes, Fields]:
    too_large = ApiError(f"the body is over the limit of {MAX_BODY_BYTES >> 20} MiB", status=413)
    if (http.content_length or 0) > MAX_BODY_BYTES:
        raise too_large
    try:
        raw = await http.read()
        return raw, Fields(parse_json(raw))
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except (ValueError, web.RequestPayloadError) as error:
        raise ApiError(f"the body is not valid JSON: {error!s:.200}") from None


def as_refusal(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, RecursionError):
        return ApiError("the body is nested too deeply")
    log("error", traceback.format_exc())
    return ApiError(f"Sluice failed on this request: {error!r:.200}", status=500)


async def stream(
    http: web.Request, api: Api, body: Fields, reply: asyncio.Future[Json]
) -> web.StreamResponse:
    """Sends the finished reply as events, and comments until then to keep the connection alive.

    The stream opens only when there is something to send, so a quick refusal still has its status.
    """
    response = web.StreamResponse(
        headers={"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}
    )
    try:
        with contextlib.suppress(ConnectionError):
            while not (await asyncio.wait([reply], timeout=KEEP_ALIVE_SECONDS))[0]:
                await response.prepare(http)
                await response.write(b": waiting\n\n")
            try:
                events = list(api.events(body, reply.result()))
            except Exception as error:
                if not response.prepared:
                    raise
                events = [api.error_event(as_refusal(error))]
            await response.prepare(http)
            await response.write_eof("".join(map(text_of, events)).encode())
    finally:
        reply.cancel()
    return response


def text_of(event: Event) -> str:
    name, data = event
    line = f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n"
    return f"event: {name}\n{line}" if name else line
