"""The user's agent as a task: its endpoint, its keys, and the episodes of each row."""

import asyncio
import contextlib
import os
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from typing import Any

from aiohttp import web

from sluice_scorer.agents import endpoint_variables

from ..api.chat_request import ApiError
from ..api.server import Endpoint
from ..data.table import Row
from ..errors import UserError
from ..logs import log
from ..processes import variables
from ..processes.pool import ATTEMPTS
from ..scoring import is_reward_optional
from .episode import AgentEpisode
from .hosting import Hosting
from .runners import RunnerEndedError, Runners

NO_KEY = "outside-any-episode"  # A client that is made outside an episode gets this key.
NO_CALL = (
    "it made no call to the model. Its client must use the base URL and key that Sluice gives it"
)
NO_REWARD = "it gave no reward, and there is no task.reward"


class Agent:
    def __init__(
        self, request: dict[str, Any], columns: list[str], sources: dict[str, bytes]
    ) -> None:
        self.task = request["config"]["task"]
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        setup = {"agent": self.task["agent"], "files": sources, "columns": columns}
        self.is_reward_optional = setup["has_rewards"] = is_reward_optional(request["config"])
        own = variables.for_agents(self.task["pass_env"], endpoint_variables(self.url, NO_KEY))
        if os.sep in (python := self.task["python"] or ""):  # A command's `python` is this one.
            own["PATH"] = os.pathsep.join([os.path.dirname(python), own.get("PATH", os.defpath)])
        self.runners = Runners(request, setup, own)
        self.hosting = Hosting(self.runners, request)
        self.episodes: dict[str, AgentEpisode] = {}  # The running ones, by their keys.

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises UserError if the agent cannot be loaded."""
        endpoint = Endpoint(self.episode_of, "policy")
        async with endpoint.listening(self.listener), self.runners.running():
            clock = asyncio.create_task(self.hosting.keep_time())
            try:
                yield
            finally:
                clock.cancel()

    def episode_of(self, key: str, _http: web.Request) -> AgentEpisode:
        if episode := self.episodes.get(key):
            return episode
        reason = "the API key is wrong, or its episode has ended"
        if key == NO_KEY:
            reason = (
                "this client was made outside an episode. An agent that takes base_url and api_key"
                " must pass both to every client, and no agent can call the model while it is"
                " imported"
            )
        raise ApiError(reason, code="invalid_api_key", status=401)

    async def play_group(
        self,
        row: Row,
        samples: int,
        new_episode: Callable[[int], AgentEpisode],
        restart: Callable[[int], None],
    ) -> list[AgentEpisode]:
        """`new_episode` and `restart` take a sample's index. The second undoes a lost attempt."""
        async with asyncio.TaskGroup() as tasks:
            played = [
                tasks.create_task(self.play(row, each, new_episode, restart))
                for each in range(samples)
            ]
        group = [each.result() for each in played]
        # If only task.reward scores this group, an episode that a limit ended is scored as it
        # stands. Otherwise a model that never stops would never learn to.
        if self.is_reward_optional and all(each.record.reward is None for each in group):
            for episode in group:
                if episode.is_at_limit and episode.turns and episode.has_raised:
                    log("info", f"it is scored as it stands, though {episode.record.error}")
                    episode.record.error = ""
        return group

    async def play(
        self,
        row: Row,
        sample: int,
        new_episode: Callable[[int], AgentEpisode],
        restart: Callable[[int], None],
    ) -> AgentEpisode:
        """An episode whose process was lost, perhaps through another's fault, runs again alone."""
        for attempt in range(ATTEMPTS):
            episode, key = new_episode(sample), f"sk-sluice-{secrets.token_hex(16)}"
            is_shared = self.runners.can_share and attempt == 0
            play = self.hosting.play_shared if is_shared else self.hosting.play_alone
            self.episodes[key] = episode
            try:
                reply = await play(episode, {"row": row, "url": self.url, "key": key})
            except UserError as error:
                reply = {"error": str(error)}
            except RunnerEndedError as error:
                reply = {"error": str(error), "is_lost": not error.is_episodes_fault}
            finally:
                del self.episodes[key]
                await episode.end()
            if not reply.get("is_lost") or attempt + 1 == ATTEMPTS:
                break
            restart(sample)

        if warning := reply.get("warning"):
            episode.model.warn(warning)
        fault = reply.get("error", "")
        episode.has_raised = bool(fault) and reply.get("has_raised", False)
        if not fault and not episode.turns:
            fault = NO_CALL
        if not fault and reply["result"] is None and not self.is_reward_optional:
            fault = NO_REWARD
        episode.record.error = fault and f"the agent failed: {fault}"
        episode.record.reward = None if fault else reply["result"]
        return episode
