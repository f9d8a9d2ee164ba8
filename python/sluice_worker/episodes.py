"""Answers the model's turns in multi-turn episodes, from the user's environment or tools."""

import asyncio
import sys
from dataclasses import dataclass, field
from typing import Any

from .chat.thoughts import opens_thought, split_thought
from .chat.tool_calls import Call
from .chat.turn_codec import Message, TurnCodec
from .episode_record import EpisodeRecord
from .errors import UserError
from .processes import variables
from .processes.pool import LostError, Pool, Process
from .scoring import is_reward_optional

MALFORMED = "the call is malformed. Write it in exactly the form that was described"


@dataclass
class Episode(EpisodeRecord):
    """The state of one sample whose turns tools or an environment answer."""

    codec: TurnCodec
    max_tokens: int
    in_thought: bool = False  # Whether the template has opened <think> for the next turn.
    tool_errors: int = 0
    process: Process | None = None  # The process that hosts this episode's environment.
    busy: asyncio.Lock = field(default_factory=asyncio.Lock)

    def metrics(self) -> dict[str, float]:
        return super().metrics() | {"tool_errors": self.tool_errors}


class Episodes:
    """Plays episodes against a pool of processes that run the user's environment or tools."""

    def __init__(self, request: dict[str, Any], sources: dict[str, bytes]) -> None:
        task = request["config"]["task"]
        self.has_environment = bool(task["environment"])
        self.max_turns = task["max_turns"]
        self.max_seconds = request["episode_seconds"]
        setup = {"environment": task["environment"], "tools": task["tools"], "files": sources}
        setup |= {"has_rewards": is_reward_optional(request["config"]), "max_turns": self.max_turns}
        key = "task.environment" if self.has_environment else "task.tools"
        self.pool = Pool(request, setup, key, variables.for_episodes(task["pass_env"]))

    @property
    def has_step(self) -> bool:
        """Returns whether an environment answers every turn. Otherwise tools answer the calls."""
        return bool(self.pool.loaded["has_step"])

    async def begin(self, group: list[Episode], columns: dict[str, Any]) -> str:
        """Returns what the environments add to the prompt. Raises UserError."""
        if not self.has_environment:
            return ""
        observations = set(await asyncio.gather(*(self.reset(each, columns) for each in group)))
        if errors := [episode.error for episode in group if episode.error]:
            raise UserError(errors[0])
        if len(observations) > 1:
            raise UserError(
                "the environment's reset must return the same for all samples of a row, since they"
                " share one prompt. Seed it from a column"
            )
        return group[0].codec.as_text(observations.pop())

    async def reset(self, episode: Episode, columns: dict[str, Any]) -> str:
        async with episode.busy:
            try:
                episode.process = await self.pool.reserve()
            except UserError as error:
                episode.error = str(error)
            return await self.ask_environment(episode, "reset", columns) or ""

    async def play(self, episode: Episode, ids: list[int]) -> list[int]:
        """Returns the tokens of the observation after a turn, or none if the episode is over."""
        episode.ids += ids
        episode.turns += 1
        thought, episode.answer = split_thought(
            episode.codec.decode(ids), is_open=episode.in_thought
        )
        reasoning = {"reasoning_content": thought} if thought else {}
        episode.messages.append({"role": "assistant", **reasoning, "content": episode.answer})
        async with episode.busy:
            messages = await (self.step if self.has_step else self.call_tools)(episode)
        try:
            reply = episode.codec.encode(messages, ids[-1]) if messages else []
        except UserError as error:
            episode.error, reply = str(error), []
        if reply and (limit := self.limit_reached(episode, len(reply))):
            episode.limit, reply = limit, []
        if not reply:
            await self.conclude(episode)
            await self.end(episode)
            return []
        episode.ids += reply
        episode.in_thought = opens_thought(episode.codec.decode(reply))
        episode.messages += messages
        return reply

    def limit_reached(self, episode: Episode, reply_tokens: int = 0) -> str:
        """Returns the limit that keeps the episode from going on, or an empty string."""
        if len(episode.ids) + reply_tokens >= episode.max_tokens:
            return "length"
        if episode.turns >= self.max_turns:
            return "max_turns"
        return "timeout" if episode.seconds >= self.max_seconds else ""

    async def conclude(self, episode: Episode) -> None:
        """Gets the reward and the attributes of an environment in TRL's style."""
        if self.has_step or episode.error:
            return
        async with episode.busy:
            if result := await self.ask_environment(episode, "get_reward"):
                episode.reward, episode.attributes = result

    async def end(self, episode: Episode) -> None:
        async with episode.busy:
            if episode.process is None:
                return
            try:
                reply = await self.pool.ask(episode.process, {"method": "close", "arguments": []})
                self.pool.idle.put_nowait(episode.process)
            except LostError as error:
                reply = {"error": str(error)}
            episode.process = None
            if "error" in reply:  # The episode's result stands.
                print(f"the environment's close failed: {reply['error']}", file=sys.stderr)

    async def step(self, episode: Episode) -> list[Message]:
        if not (result := await self.ask_environment(episode, "step", episode.answer)):
            return []
        observation, reward, done = result
        episode.reward = (episode.reward or 0.0) + reward
        return [] if done else [{"role": "user", "content": observation}]

    async def ask_environment(self, episode: Episode, method: str, *arguments: Any) -> Any:
        if episode.process is None:
            return None
        try:
            reply = await self.pool.ask(episode.process, {"method": method, "arguments": arguments})
        except LostError as error:
            episode.process, reply = None, {"error": str(error)}
        if "error" in reply:
            episode.error = f"the environment's {method} failed: {reply['error']}"
        episode.seconds += reply.get("seconds", 0)
        return reply.get("result")

    async def call_tools(self, episode: Episode) -> list[Message]:
        """Runs the turn's tool calls, but stops once the model could no longer see a result."""
        message = episode.messages[-1]
        message["content"], calls = episode.codec.find_calls(episode.answer)
        if well_formed := [{"type": "function", "function": call} for call in calls if call]:
            message["tool_calls"] = well_formed
        results = []
        for call in calls:
            if limit := self.limit_reached(episode):
                episode.limit = limit
                return []
            results.append(await self.call_tool(episode, call))
            if episode.error:
                return []
        return results

    async def call_tool(self, episode: Episode, call: Call) -> Message:
        reply: dict[str, Any] = {"error": MALFORMED, "seconds": 0}
        if call:
            request = {"method": "call", "arguments": [call["name"], call["arguments"]]}
            # A call may have had side effects, so it is never retried.
            reply = await (
                self.call_method(episode, request)
                if self.has_environment
                else self.pool.call(request, attempts=1)
            )
        episode.seconds += reply.get("seconds", self.pool.call_seconds)
        episode.tool_calls += 1
        episode.tool_errors += "error" in reply
        text = (
            reply["result"] if "result" in reply else "Error: " + reply["error"].partition("\n")[0]
        )
        return {"role": "tool", "name": call["name"] if call else "", "content": text}

    async def call_method(self, episode: Episode, request: dict[str, Any]) -> dict[str, Any]:
        """An environment's state is lost with its process, so a timeout fails the sample."""
        try:
            if episode.process:
                return await self.pool.ask(episode.process, request)
        except LostError as error:
            episode.process = None
            episode.error = f"the environment's {request['arguments'][0]} failed: {error}"
        return {"error": episode.error}
