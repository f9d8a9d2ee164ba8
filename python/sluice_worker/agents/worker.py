"""The worker's answers to its rollout actor, if the task has an agent."""

import asyncio
from typing import Any

from ..link import Link
from ..shown import SAMPLES_SHOWN, shown_episode, shown_text
from ..task import max_new_tokens
from .episode import AgentEpisode
from .model import LeasedModel, OpenCalls
from .task import AgentTask


class AgentWorker:
    def __init__(
        self, request: dict[str, Any], inputs: dict[str, Any], task: AgentTask, link: Link
    ) -> None:
        self.config = request["config"]
        self.inputs = inputs
        self.task = task
        self.link = link
        self.calls = OpenCalls()
        self.leases: dict[int, asyncio.Task[Any]] = {}  # Those whose episodes are running.

    async def run(self) -> None:
        await self.link.run(
            {
                "run_episodes": self.play,
                "drop_episodes": self.drop,
                "call_answered": self.calls.answered,
                "call_quota": self.task.scorings.limits.take_quota,
            },
            self.task.scorings.limits.report_demand(self.link),
        )

    async def drop(self, _recovery: int, body: dict[str, Any], _arrays: list[bytes]) -> None:
        if playing := self.leases.pop(body["lease"], None):
            playing.cancel()

    async def play(self, recovery: int, body: dict[str, Any], _arrays: list[bytes]) -> None:
        held_out, this = body["held_out"], asyncio.current_task()
        assert this
        self.leases[body["lease"]] = this
        model = LeasedModel(self.link, self.calls, recovery, body["lease"])
        row = self.task.tables[held_out].row(body["row"])
        limit = self.inputs["max_prompt_tokens"]
        sampling = self.config["sampling"] | {
            "max_new_tokens": max_new_tokens(self.config, held_out=held_out)
        }
        config = self.config | {"sampling": sampling}
        group = await self.task.agent.play_group(
            row,
            self.config["eval"]["samples"] if held_out else self.config["sampling"]["group_size"],
            lambda sample: AgentEpisode(self.task.template, model, config, limit, sample),
            lambda sample: model.send("episode_restarted", {"sample": sample}),
        )
        del self.leases[body["lease"]]  # A reward's call must not be cancelled halfway.
        model.send("episodes_ended", {})

        step = self.inputs["evaluated_step"] + body["version"]
        scores = await self.task.score(body["row"], group, step, held_out=held_out)
        decode = self.task.template.tokenizer.decode
        shown = [
            shown_episode(
                shown_text(decode(each.first_prompt), decode(each.record.ids)),
                scores,
                i,
                each.record,
            )
            for i, each in enumerate(group[:SAMPLES_SHOWN])
        ]
        model.send("scored", {**scores.message(), "shown": shown})
