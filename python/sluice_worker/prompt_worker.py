"""The worker's answers to its rollout actor, if the data has the prompts."""

import asyncio
import itertools
from array import array
from dataclasses import dataclass
from typing import Any

from .chat.examples import Examples
from .chat.turn_codec import TurnCodec
from .completions import read_samples
from .episodes import Episode
from .errors import UserError
from .link import Link
from .shown import SAMPLES_SHOWN, shown_episode, shown_sample, shown_text
from .task import Task, max_new_tokens


@dataclass
class Lease:
    """The episodes of one lease (a prompt that the manager handed out) in a multi-turn task."""

    episodes: list[Episode]
    observation: str = ""


class PromptWorker:
    def __init__(
        self, request: dict[str, Any], inputs: dict[str, Any], task: Task, link: Link
    ) -> None:
        config = request["config"]
        self.task = task
        self.first_step = inputs["evaluated_step"]
        self.end_tokens = inputs["end_tokens"]
        # For a small data set, the launcher has tokenized all the training prompts, end to end.
        self.pretokenized_ids = memoryview(inputs["prompt_ids"]).cast("i")
        lengths = inputs["prompt_tokens"] if self.pretokenized_ids else []
        self.starts = [0, *itertools.accumulate(lengths)]
        # This list, like task.prompts, is indexed by `held_out`: training first, then evaluation.
        self.samples = [config["sampling"]["group_size"], config["eval"]["samples"]]
        self.max_tokens = [max_new_tokens(config, held_out=each) for each in (False, True)]
        self.has_stop_strings = bool(config["sampling"]["stop"])
        self.leases: dict[int, Lease] = {}
        self.link = link

    async def run(self) -> None:
        await self.link.run(
            {
                "fetch_prompt": self.fetch,
                "play_turn": self.play,
                "drop_episodes": self.drop,
                "score": self.score,
                "call_quota": self.task.scorings.limits.take_quota,
            },
            self.task.scorings.limits.report_demand(self.link),
        )

    async def fetch(self, recovery: int, body: dict[str, Any], _arrays: list[bytes]) -> None:
        held_out = body["held_out"]
        if self.pretokenized_ids and not held_out:
            known = self.pretokenized_ids[self.starts[body["row"]] : self.starts[body["row"] + 1]]
            return self.link.send("prompt", recovery, {"lease": body["lease"]}, known)
        prompts, lease = (await self.task.prompts)[held_out], Lease([])
        if isinstance(prompts, Examples):
            return self.send_example(recovery, body, prompts)
        try:
            if self.task.episodes:
                arguments = prompts.template_arguments(body["row"])
                codec = TurnCodec(prompts.tokenizer, arguments, self.end_tokens)
                lease.episodes = [
                    Episode(codec, self.max_tokens[held_out]) for _ in range(self.samples[held_out])
                ]
                earlier = self.leases.get(body["lease"])
                self.leases[body["lease"]] = lease
                try:
                    lease.observation = await self.task.episodes.begin(
                        lease.episodes, prompts.table.row(body["row"])
                    )
                finally:
                    await self.end(earlier)
            for episode in lease.episodes:
                episode.in_thought = prompts.is_in_thought(body["row"], lease.observation)
            [ids], error = prompts.encode([body["row"]], lease.observation), ""
        except UserError as cause:
            ids, error = [], str(cause)
        self.link.send(
            "prompt", recovery, {"lease": body["lease"], "error": error}, array("i", ids)
        )

    def send_example(self, recovery: int, body: dict[str, Any], examples: Examples) -> None:
        row, decode = body["row"], examples.tokenizer.decode
        paths = examples.paths(row)
        is_sampled = body["held_out"] and self.task.scorings.of(row, held_out=True).names
        last, start = paths[-1].ids, paths[-1].targets[-1][0]
        example = {
            "lease": body["lease"],
            "paths": [
                {
                    "length": len(path.ids),
                    "targets": [{"begin": b, "end": e} for b, e in path.targets],
                }
                for path in paths
            ],
            "shown": shown_text(decode(last[:start]), decode(last[start:])),
        }
        tokens = array("i", itertools.chain.from_iterable(path.ids for path in paths))
        prompt = array("i", examples.encode([row])[0] if is_sampled else [])
        self.link.send("example", recovery, example, tokens, prompt)

    async def play(self, recovery: int, body: dict[str, Any], _arrays: list[bytes]) -> None:
        assert self.task.episodes
        turn = body["turn"]
        episode = self.leases[turn["request"]["group"]].episodes[turn["sample"]]
        reply = turn | {"tokens": await self.task.episodes.play(episode, turn["tokens"])}
        self.link.send("turn_played", recovery, {"round": body["round"], "reply": reply})

    async def drop(self, _recovery: int, body: dict[str, Any], _arrays: list[bytes]) -> None:
        await self.end(self.leases.pop(body["lease"], None))

    async def end(self, lease: Lease | None) -> None:
        if lease and self.task.episodes:
            await asyncio.gather(*map(self.task.episodes.end, lease.episodes))

    async def score(self, recovery: int, body: dict[str, Any], arrays: list[bytes]) -> None:
        held_out = body["held_out"]
        prompts, lease = (
            (await self.task.prompts)[held_out],
            self.leases.get(body["lease"], Lease([])),
        )
        tokens = iter(memoryview(arrays[0]).cast("i"))
        ids = [list(itertools.islice(tokens, length)) for length in body["completions"]["lengths"]]
        for episode, generated in zip(lease.episodes, ids, strict=False):
            if episode.ids != generated:
                episode.error = (
                    "the server did not take a reply. Is a token of it outside the model's?"
                )
        prompt, _ = prompts.render(body["row"], lease.observation)
        in_thought = prompts.is_in_thought(body["row"], lease.observation)
        samples = read_samples(prompts, body["row"], ids, lease.episodes, in_thought=in_thought)
        step = self.first_step + body["version"]
        row = prompts.table.row(body["row"])
        scoring = self.task.scorings.of(body["row"], held_out=held_out)
        group = scoring.group_of(row, prompts.given(body["row"]), samples, step)
        scores = await scoring.score(group, lease.episodes, held_out=held_out)
        texts = prompts.tokenizer.batch_decode(
            ids[:SAMPLES_SHOWN], skip_special_tokens=not lease.episodes
        )
        for episode in lease.episodes[:SAMPLES_SHOWN]:
            episode.conversations = [
                prompts.messages(body["row"], lease.observation) + episode.messages
            ]
        shown = [
            shown_episode(shown_text(prompt, text), scores, i, lease.episodes[i])
            if lease.episodes
            else shown_sample(shown_text(prompt, text), scores, i, self.finish_reason(ids[i]))
            for i, text in enumerate(texts)
        ]
        self.link.send(
            "scored", recovery, {"lease": body["lease"], **scores.message(), "shown": shown}
        )

    def finish_reason(self, ids: list[int]) -> str:
        return (
            "stop_string"
            if self.has_stop_strings and ids[-1] not in self.end_tokens
            else "end_token"
        )
