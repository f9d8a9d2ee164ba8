"""The worker of `sluice serve`, which answers any client. Nothing is trained."""

import asyncio
import contextlib
import hmac
import ipaddress
import os
import secrets
import socket
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from aiohttp import web

from ..api.chat_request import ApiError, ChatRequest
from ..api.protocol import Json, Work
from ..api.server import Endpoint
from ..errors import UserError
from ..link import Link
from ..task import tokenizer_within
from .history import Prompt
from .model import Call, LeasedModel, OpenCalls
from .session import Session, stream_of
from .template import Template

KEY_VARIABLE = "SLUICE_API_KEY"
CALLS_KEPT = 1024
LEAST_TEMPERATURE = 0.01  # Anything lower counts as 0.


def listen(serving: dict[str, Any]) -> socket.socket:
    host, port = serving["host"], serving["port"]
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not is_loopback(str(address[0])) and not os.environ.get(KEY_VARIABLE):
            raise UserError(
                f"--host {host} can be reached from other machines. Set {KEY_VARIABLE} to the key"
                " that clients must send"
            )
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise UserError(f"cannot listen on {host}, port {port} (--host, --port): {error}") from None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Clients(Session):
    """All clients share one history, and each chooses its own sampling settings."""

    def __init__(
        self,
        template: Template,
        model: LeasedModel,
        request: dict[str, Any],
        inputs: dict[str, Any],
    ) -> None:
        super().__init__(template, model, inputs["max_prompt_tokens"], CALLS_KEPT)
        self.default_max_tokens = inputs["serving"]["max_new_tokens"]
        # The server's memory was planned for this many sequences. Further calls wait.
        self.slots = asyncio.Semaphore(request["config"]["sampling"]["group_size"])
        self.requests: set[asyncio.Future[Json]] = set()

    async def once(self, digest: bytes, work: Work, *, is_retry: bool) -> Json:
        """A call ends when its client hangs up, so a retry is a new call."""
        has_client = asyncio.Event()
        has_client.set()
        reply = asyncio.ensure_future(work(has_client))
        self.requests.add(reply)
        try:
            await asyncio.wait([reply])
        finally:
            self.requests.discard(reply)
            reply.cancel()
        if reply.cancelled():
            raise ApiError("the generation server was lost. Try again", status=503)
        return reply.result()

    @contextlib.asynccontextmanager
    async def sampled(self, calls: list[Call]) -> AsyncIterator[list[list[int]]]:
        yield await asyncio.gather(*map(self.tokens_of, calls))

    async def tokens_of(self, call: Call) -> list[int]:
        async with self.slots:
            with self.model.calling(call, self.sample):
                return await call.tokens

    def call_for(self, request: ChatRequest, prompt: Prompt, choice: int) -> Call:
        room = self.history.max_prompt_tokens + 1 - len(prompt.ids)
        max_tokens = min(room, request.max_tokens or self.default_max_tokens or room)
        seed = secrets.randbits(64) if request.seed is None else request.seed
        temperature = request.temperature
        if temperature is not None:
            temperature = float(temperature) if temperature >= LEAST_TEMPERATURE else 0.0
        return Call(prompt.ids, max_tokens, stream_of(seed, choice), temperature)

    def note_refusal(self, error: ApiError) -> None:
        """The client has been told, and nobody else needs to know."""


class ServeWorker:
    def __init__(
        self, request: dict[str, Any], inputs: dict[str, Any], template: Template, link: Link
    ) -> None:
        self.request, self.inputs, self.template, self.link = request, inputs, template, link
        self.key = os.environ.get(KEY_VARIABLE, "")
        self.calls = OpenCalls()
        self.clients: Clients | None = None  # This is set while the worker has the lease.

    async def run(self) -> None:
        serving = self.inputs["serving"]
        async with Endpoint(self.admit, serving["model"]).listening(listen(serving)):
            await self.link.run(
                {
                    "run_episodes": self.begin,
                    "drop_episodes": self.drop,
                    "call_answered": self.calls.answered,
                }
            )

    async def begin(self, recovery: int, body: dict[str, Any], _arrays: list[bytes]) -> None:
        model = LeasedModel(self.link, self.calls, recovery, body["lease"])
        self.clients = Clients(self.template, model, self.request, self.inputs)

    async def drop(self, _recovery: int, _body: dict[str, Any], _arrays: list[bytes]) -> None:
        for reply in self.clients.requests if self.clients else ():
            reply.cancel()
        self.clients = None

    def admit(self, key: str, http: web.Request) -> Clients:
        if self.key and not hmac.compare_digest(os.fsencode(key), os.fsencode(self.key)):
            raise ApiError("the API key is wrong", code="invalid_api_key", status=401)
        # Any web page can make a browser call loopback, also under a name of the page's own.
        if not self.key and ("Origin" in http.headers or not is_loopback(http.url.host or "")):
            raise ApiError(
                f"a browser or a proxy is served only if {KEY_VARIABLE} is set", status=403
            )
        if self.clients is None:
            raise ApiError("the model is not loaded yet. Try again", status=503)
        return self.clients


async def serve_clients(request: dict[str, Any], inputs: dict[str, Any]) -> None:
    tokenizer = await tokenizer_within(request["startup_seconds"], Path(request["base"]))
    template = Template(tokenizer, request["config"]["task"], inputs["end_tokens"])
    await ServeWorker(request, inputs, template, Link(request)).run()
