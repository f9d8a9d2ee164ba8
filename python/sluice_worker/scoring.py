"""Scores a group (one prompt's samples): every reward, their weighted sum, then the filter."""

import asyncio
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from sluice_scorer import builtin
from sluice_scorer.calling import Group, Outcome, Sample

from .call_limits import CallLimits, name_of
from .chat.prompts import has_turns
from .data.table import Row
from .episode_record import EpisodeRecord
from .errors import UserError
from .processes import variables
from .processes.pool import Pool
from .reward_calls import Result, RewardCalls

FEWEST_SCORED_SAMPLES = 2  # Fewer rewards than this cannot be compared, so the filter is skipped.
MAX_METRICS = 256
NO_SCORE = "every reward returned None for a sample"


@dataclass
class Scores:
    rewards: list[float | None]  # A failed sample has None, since a failure is never a zero.
    error: str = ""
    filtered: str = ""  # This says why the filter rejected the group, and is empty if it did not.
    metrics: dict[str, float] = field(default_factory=dict)
    # The scores from the reward that decides whether a sample passes.
    judged: list[float | None] = field(default_factory=list)
    broken: list[int] = field(default_factory=list)  # The samples whose episodes failed.
    # What samples.jsonl adds for each sample: the answer, each reward, any extras and any error.
    details: list[dict[str, Any]] = field(default_factory=list)

    def message(self) -> dict[str, Any]:
        """Returns the fields that the rollout actor reads."""
        return {key: value for key, value in vars(self).items() if key != "details"}


class Scoring:
    def __init__(
        self,
        request: dict[str, Any],
        columns: list[str],
        rows: int,
        sources: dict[str, bytes],
        limits: CallLimits,
    ) -> None:
        task, train = request["config"]["task"], request["config"]["train"]
        steps_per_epoch = Fraction(rows, train["groups_per_step"])
        self.task = task
        self.limits = limits
        # The checks before a run report a failure at once.
        self.rewards = [
            each | ({} if "inputs" in request else {"retries": 0}) for each in task["reward"]
        ]
        # This names the part of the reward that episodes may bring with them.
        self.own_part = "agent" if task["agent"] else "environment" if task["environment"] else ""
        self.weights = [reward["weight"] for reward in task["reward"]]
        rewards = [reward["function"] for reward in task["reward"]]
        self.names = short_names(rewards)
        self.parts = [*self.names, *([self.own_part] if self.own_part else [])]
        pass_by = request["config"]["eval"]["pass_by"]
        self.pass_by = pass_by if pass_by in self.parts else None
        self.needs_scores = train["algorithm"] != "distill"  # Distillation only logs them.
        self.filter = task["filter"]
        setup = {
            "rewards": rewards,
            "kwargs": [reward.get("kwargs", {}) for reward in task["reward"]],
            "filters": [self.filter] if self.filter else [],
            "files": sources,
            "answer_field": task["answer_field"],
            "columns": columns,
            "has_environment": bool(task["environment"]),
            "steps": train["steps"] or math.ceil(train["epochs"] * steps_per_epoch),
            "steps_per_epoch": steps_per_epoch,
        }
        self.pool = Pool(request, setup, "task.reward", variables.for_rewards(task["pass_env"]))

    def group_of(self, row: Row, prompt: Any, samples: list[Sample], version: int) -> Group:
        system = self.task["system_prompt"]
        if self.task["conversational"]:
            prompt = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
            if system and prompt[0]["role"] != "system":
                prompt = [{"role": "system", "content": system}, *prompt]
        return Group(
            row=row,
            prompt=prompt,
            has_messages=has_turns(self.task)
            or bool(self.task["agent"])
            or not isinstance(prompt, str),
            samples=samples,
            rewards=[],
            version=version,
        )

    async def score(
        self, group: Group, episodes: Sequence[EpisodeRecord], *, held_out: bool = False
    ) -> Scores:
        """`episodes` is empty unless the samples have turns."""
        count = len(group["samples"])
        calls = (
            RewardCalls(self.pool, self.limits, *each, group) for each in enumerate(self.rewards)
        )
        results = await asyncio.gather(*(each.run() for each in calls))
        scores = self.combine(results, episodes, count, is_needed=self.needs_scores or held_out)
        if (answer := self.answer_of(group["row"])) is not None:
            scores.details = [{"answer": answer} | each for each in scores.details]
        if held_out:
            scores.judged = self.judge(scores.rewards, results, episodes)
        else:
            self.apply_failure_reward(scores)
        scored = count - scores.rewards.count(None)
        if self.filter and not held_out and scored >= FEWEST_SCORED_SAMPLES:
            group["rewards"] = scores.rewards
            reply = await self.pool.call({"function": len(self.names), "group": group})
            name = self.filter.rpartition("/")[2]
            if "error" in reply:
                error = f"the filter {name} failed: {reply['error']}"
                return Scores(
                    [None] * count, error, broken=list(range(count)), details=scores.details
                )
            scores.filtered = "" if reply["result"] else f"rejected by {name}"
        return scores

    def answer_of(self, row: Row) -> Any:
        """Returns the value that the built-in rewards, or else those in verl's form, would get."""
        is_builtin = any(each["function"] in builtin.REWARDS for each in self.rewards)
        read = builtin.answer_of if is_builtin else builtin.ground_truth_of
        return read(row, self.task["answer_field"])

    def judge(
        self, totals: list[float | None], results: list[Result], episodes: Sequence[EpisodeRecord]
    ) -> list[float | None]:
        """Returns the scores that decide whether each held-out sample passes, for pass@k.

        A sum of rewards cannot decide that, since a well-formed wrong answer may reach 1.
        """
        if not self.pass_by:
            has_own = any(episode.reward is not None for episode in episodes)
            return totals if len(self.names) + has_own <= 1 else []
        own = Result([episode.reward for episode in episodes])
        outcomes = [*results, own][self.parts.index(self.pass_by)].outcomes
        return [
            outcome if isinstance(outcome, float) and total is not None else None
            for outcome, total in zip(outcomes, totals, strict=True)
        ]

    def apply_failure_reward(self, scores: Scores) -> None:
        """Gives task.failure_reward to failed samples, unless all of them have failed.

        In that case the fault is more likely in the reward's code, and the group fails.
        """
        instead, failed = self.task["failure_reward"], scores.rewards.count(None)
        if instead is not None and failed < len(scores.rewards):
            scores.metrics["rewards/failures"] = failed / len(scores.rewards)
            scores.rewards = [float(instead) if each is None else each for each in scores.rewards]

    def combine(
        self,
        results: list[Result],
        episodes: Sequence[EpisodeRecord],
        count: int,
        *,
        is_needed: bool,
    ) -> Scores:
        scores = Scores([], metrics=episode_metrics(episodes))
        scores.broken = [sample for sample, each in enumerate(episodes) if each.error]
        for sample in range(count):
            error, earned = (
                (episodes[sample].error, episodes[sample].reward) if episodes else ("", None)
            )
            outcomes = [result.outcomes[sample] for result in results]
            error = error or self.failure(outcomes, earned)
            weighted = zip(self.weights, outcomes, strict=True)
            total = sum(
                (w * value for w, value in weighted if isinstance(value, float)), earned or 0.0
            )
            scores.rewards.append(None if error else total)
            reported = error if is_needed or error != NO_SCORE else ""
            scores.error = scores.error or reported
            parts = {
                name: value if isinstance(value, float) else None
                for name, value in zip(self.names, outcomes, strict=True)
            }
            if earned is not None and not episodes[sample].error:
                parts[self.own_part] = earned
            extra = {key: value for each in results for key, value in each.extras[sample].items()}
            details = {"rewards": parts, "extra": extra, "error": reported}
            scores.details.append({key: value for key, value in details.items() if value})
        scores.metrics |= part_metrics(
            [each.get("rewards", {}) for each in scores.details],
            dict(zip(self.names, self.weights, strict=True)),
        )
        for name, reward, result in zip(self.names, self.rewards, results, strict=True):
            if reward.get("retries"):
                scores.metrics[f"retries/{name}"] = result.retries
            for key, logged in itertools.islice(result.logged.items(), MAX_METRICS):
                scores.metrics[f"rewards/{name}/{key:.100}"] = fmean(logged)
        return scores

    def failure(self, outcomes: list[Outcome], earned: float | None) -> str:
        """Returns why a sample has no reward, or an empty string if the sample has one."""
        for name, outcome in zip(self.names, outcomes, strict=True):
            if isinstance(outcome, str):
                return f"the reward {name} failed: {outcome}"
        is_scored = any(outcome is not None for outcome in [*outcomes, earned])
        return "" if is_scored else NO_SCORE


def part_metrics(
    samples: list[dict[str, float | None]], weights: dict[str, float]
) -> dict[str, float]:
    """Returns each reward's mean in a group, and if there are several, their deviations.

    A reward of weight 0 or less has no deviation, since it need never vary.
    """
    names = dict.fromkeys(name for parts in samples for name in parts)
    metrics = {}
    for name in names:
        numbers = [value for parts in samples if (value := parts.get(name)) is not None]
        if numbers:
            metrics[f"rewards/{name}"] = fmean(numbers)
        if len(samples) > 1 and len(names) > 1 and weights.get(name, 1) > 0:
            metrics[f"reward_stds/{name}"] = stdev(numbers) if len(numbers) > 1 else 0.0
    return metrics


def episode_metrics(episodes: Sequence[EpisodeRecord]) -> dict[str, float]:
    each = [episode.metrics() for episode in episodes]
    return {
        f"episodes/{name}": fmean(own[name] for own in each) for name in (each[0] if each else ())
    }


def all_rewards(task: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns the task's rewards, and those of its data sets."""
    mixes = [data for data in (task["data"], task["eval_data"]) if isinstance(data, list)]
    own = [reward for mix in mixes for entry in mix for reward in entry.get("reward", [])]
    return [*task["reward"], *own]


def is_reward_optional(config: dict[str, Any]) -> bool:
    """Returns whether an agent or an environment may leave an episode without a reward."""
    return bool(all_rewards(config["task"])) or config["train"]["algorithm"] == "distill"


def read_sources(task: dict[str, Any], imported: Iterable[str] = ()) -> dict[str, bytes]:
    """Reads the user's files once, so that a later edit does not reach new processes."""
    functions = [reward["function"] for reward in all_rewards(task)]
    functions += [task["filter"] or "", task["environment"] or "", *task["tools"]]
    functions += [task["agent"]] if isinstance(task["agent"], str) else []
    sources = [*(function.rpartition(":")[0] for function in functions), *imported]
    try:
        return {source: Path(source).read_bytes() for source in sources if source.endswith(".py")}
    except OSError as error:
        raise UserError(f"cannot read {error.filename}: {error.strerror}") from None


def short_names(functions: list[str]) -> list[str]:
    names = list(map(name_of, functions))
    return [name if names.count(name) == 1 else f"{name}_{i}" for i, name in enumerate(names)]
