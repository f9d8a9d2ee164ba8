"""Scores a group: every reward, their weighted sum, then the filter."""

import asyncio
import itertools
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from sluice_scorer.calling import Group, Outcome

from .data import Row
from .episodes import Episode
from .errors import UserError
from .pool import Pool

FEWEST_SCORED_SAMPLES = 2
MAX_METRICS = 256
NO_SCORE = "every reward returned None for a sample"


@dataclass
class Scores:
    rewards: list[float | None]  # None where it failed: a failure is never a zero.
    error: str = ""
    filtered: str = ""
    metrics: dict[str, float] = field(default_factory=dict)


@dataclass
class Result:
    """Of one reward, on one group."""

    outcomes: list[Outcome] = field(default_factory=list)
    logged: dict[str, list[float]] = field(default_factory=dict)


class Scoring:
    def __init__(
        self, request: dict[str, Any], columns: list[str], sources: dict[str, bytes]
    ) -> None:
        task = request["config"]["task"]
        self.has_environment = bool(task["environment"])
        self.prompt_field = task["prompt_field"]
        self.weights = [reward["weight"] for reward in task["reward"]]
        rewards = [reward["function"] for reward in task["reward"]]
        self.names = short_names(rewards)
        self.filter = task["filter"]
        setup = {
            "rewards": rewards,
            "filters": [self.filter] if self.filter else [],
            "files": sources,
            "answer_field": task["answer_field"],
            "columns": columns,
            "steps": request["config"]["train"]["steps"],
        }
        self.pool = Pool(request, setup, "task.reward")

    def group_of(
        self,
        row: Row,
        texts: list[str],
        ids: list[list[int]],
        version: int,
        episodes: list[Episode],
    ) -> Group:
        return Group(
            row=row,
            prompt=row[self.prompt_field],
            texts=[episode.last_turn for episode in episodes] or texts,
            episodes=[episode.messages for episode in episodes],
            completion_ids=ids,
            rewards=[],
            version=version,
        )

    async def score(
        self, group: Group, episodes: list[Episode], *, held_out: bool = False
    ) -> Scores:
        """`episodes` is empty unless the samples have turns."""
        texts = group["texts"]
        calls = (self.run_reward(index, group) for index in range(len(self.names)))
        scores = self.combine(await asyncio.gather(*calls), episodes)
        scored = len(texts) - scores.rewards.count(None)
        if self.filter and not held_out and scored >= FEWEST_SCORED_SAMPLES:
            group["rewards"] = scores.rewards
            reply = await self.pool.call({"function": len(self.names), "group": group})
            name = Path(self.filter).name
            if "error" in reply:
                return Scores([None] * len(texts), f"the filter {name} failed: {reply['error']}")
            scores.filtered = "" if reply["result"] else f"rejected by {name}"
        return scores

    async def run_reward(self, index: int, group: Group) -> Result:
        """verl's form gets a call, and so a deadline, for each sample."""
        parts = [group]
        if self.pool.loaded["per_sample"][index]:
            parts = [
                {**group, "texts": [text], "episodes": [], "completion_ids": []}
                for text in group["texts"]
            ]
        calls = (self.pool.call({"function": index, "group": part}) for part in parts)
        result = Result()
        for part, reply in zip(parts, await asyncio.gather(*calls), strict=True):
            result.outcomes += reply.get("result") or [reply["error"]] * len(part["texts"])
            for key, values in reply.get("metrics", {}).items():
                result.logged.setdefault(key, []).extend(values)
        return result

    def combine(self, results: list[Result], episodes: list[Episode]) -> Scores:
        scores = Scores([], metrics=episode_metrics(episodes))
        if self.has_environment and (played := [e.reward for e in episodes if not e.error]):
            scores.metrics["rewards/environment"] = fmean(played)
        for sample in range(len(episodes) or len(results[0].outcomes)):
            episode = episodes[sample] if episodes else Episode()
            outcomes = [result.outcomes[sample] for result in results]
            error = episode.error or self.failure(outcomes)
            weighted = zip(self.weights, outcomes, strict=True)
            total = sum(
                (w * value for w, value in weighted if isinstance(value, float)), episode.reward
            )
            scores.rewards.append(None if error else total)
            scores.error = scores.error or error

        for name, result in zip(self.names, results, strict=True):
            if numbers := [value for value in result.outcomes if isinstance(value, float)]:
                scores.metrics[f"rewards/{name}"] = fmean(numbers)
            for key, logged in itertools.islice(result.logged.items(), MAX_METRICS):
                scores.metrics[f"rewards/{name}/{key:.100}"] = fmean(logged)
        return scores

    def failure(self, outcomes: list[Outcome]) -> str:
        """Why a sample has no reward, given what each function made of it; empty if it has one."""
        for name, outcome in zip(self.names, outcomes, strict=True):
            if isinstance(outcome, str):
                return f"the reward {name} failed: {outcome}"
        is_scored = self.has_environment or any(outcome is not None for outcome in outcomes)
        return "" if is_scored else NO_SCORE


def episode_metrics(episodes: list[Episode]) -> dict[str, float]:
    names = ("turns", "tool_calls", "tool_errors", "cut_short") if episodes else ()
    return {f"episodes/{name}": fmean(getattr(each, name) for each in episodes) for name in names}


def read_sources(task: dict[str, Any]) -> dict[str, bytes]:
    """Once, so that an edit during the run does not reach processes that start later."""
    functions = [reward["function"] for reward in task["reward"]]
    functions += [task["filter"] or "", task["environment"] or "", *task["tools"]]
    sources = (function.rpartition(":")[0] for function in functions)
    try:
        return {source: Path(source).read_bytes() for source in sources if source.endswith(".py")}
    except OSError as error:
        raise UserError(f"cannot read {error.filename}: {error.strerror}") from None


def short_names(functions: list[str]) -> list[str]:
    names = [function.rpartition(":")[2] for function in functions]
    return [name if names.count(name) == 1 else f"{name}_{i}" for i, name in enumerate(names)]
