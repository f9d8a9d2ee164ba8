"""PPO on the built-in CartPole and on Gymnasium's environments."""

import json
import re
import shutil
import subprocess
from statistics import fmean
from textwrap import dedent

import gymnasium
import numpy
import pytest
import torch
from safetensors.torch import load_file

from harness import BIN, ROOT, wait_until

CARTPOLE = ROOT / "configs" / "cartpole.yaml"
# It logs each transition. An episode is truncated at its third step, unless the action ends it.
WALK = """
import json, os, time
import gymnasium, numpy
from gymnasium import spaces

class Walk(gymnasium.Env):
    observation_space = spaces.Box(-100, 100, (2,))
    action_space = ACTIONS

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.normal(3, 2, 2).astype("float32"), 0
        return self.place, {}

    def step(self, action):
        if os.path.exists("fault"):
            exec(open("fault").read())
        assert self.action_space.contains(action)
        before, push = self.place, float(numpy.sum(action))
        self.place, self.steps = before[::-1] + push, self.steps + 1
        result = self.place, push - float(before[0]), bool(push > 0.9), self.steps == 3
        with open("steps.jsonl", "a") as log:
            row = [before.tolist(), numpy.array(action).tolist(), self.place.tolist(), *result[1:]]
            log.write(json.dumps(row) + "\\n")
        return *result, {}
"""


def run(project, *overrides, config=CARTPOLE, **options):
    return project.run("experiment=e", "trial=t", *overrides, config=config, **options)


def walk(project, actions="spaces.Discrete(3, start=-1)"):
    (project.folder / "walk.py").write_text(WALK.replace("ACTIONS", actions))
    project.config.write_text(
        dedent("""
        experiment: e
        trial: t
        task: {gymnasium: "walk.py:Walk"}
        control: {environments: 2, steps: 10, hidden: 8}
        train: {steps: 2, groups_per_step: 1, max_staleness: 0, minibatches: 1, passes: 3}
    """)
    )


def rebuild(folder):
    """By the manual's own lines."""
    [code] = re.findall(
        r"```python\n(import json.*?)```", (ROOT / "docs/control.md").read_text(), re.DOTALL
    )
    names = {}
    exec(code.replace("runs/cartpole/first/model", str(folder)), names)
    return names["act"]


def weights(project):
    return load_file(project.trial / "model" / "model.safetensors")


def test_the_native_cartpole_matches_gymnasiums_step_for_step():
    played = json.loads(subprocess.check_output(BIN / "probe", input=b'{"cartpole_steps": 1200}'))
    endings = set()
    for cart in range(3):
        rows = numpy.array(played["rows"], "float32").reshape(-1, 3, 11)[:, cart]
        twin, ended = gymnasium.make("CartPole-v1"), True
        for before, row, actions in zip(rows, rows[1:], played["actions"], strict=False):
            if ended:
                assert abs(before[7:]).max() <= 0.05
                twin.reset()
                twin.unwrapped.state = before[7:].astype("float64")
            observation, reward, terminated, truncated, _ = twin.step(int(actions[cart]))
            ended = terminated or truncated
            assert row[:7].tolist() == [reward, terminated, ended, *observation]
            if ended:
                endings.add("time" if truncated else "track" if abs(row[3]) > 2.4 else "angle")
    assert endings == {"time", "track", "angle"}


def test_cartpole_stops_at_its_target_and_pytorch_rebuilds_the_policy(project):
    assert "has reached train.stop_at_reward" in run(project, "eval.every=10")
    *earlier, last = project.rows("metrics")
    assert last["reward"] >= 475 > max(row["reward"] for row in earlier)
    assert last["env_steps"] == last["step"] * last["transitions"]
    assert project.status()["state"] == "finished"
    assert sorted(project.column("ledger", "prompt")) == list(range(2 * last["step"]))
    assert "reached train.stop_at_reward at step" in project.resume()

    first, *_, final = project.rows("eval")
    assert (first["step"], final["step"]) == (0, last["step"])
    assert final["reward"] > max(400, first["reward"])
    again = json.loads(project.sluice("eval", "e/t"))
    assert again | {"seconds": 0} == final | {"seconds": 0}

    act, twin = rebuild(project.trial / "model"), gymnasium.make("CartPole-v1")
    observation, _ = twin.reset(seed=1)
    for _ in range(200):
        observation, _, terminated, _, _ = twin.step(act(observation))
        assert not terminated

    project.resume("train.stop_at_reward=null", f"train.steps={last['step'] + 1}")
    assert project.rows("metrics")[-1]["reward"] > 440  # The last 100 episodes were kept.


def test_pendulum_reaches_its_target(project):
    run(project, "eval.every=null", config=CARTPOLE.with_name("pendulum.yaml"))
    assert project.rows("metrics")[-1]["reward"] >= -250
    assert abs(rebuild(project.trial / "model")([1, 0, 0])).max() <= 2


def mlp(tensors, name, x):
    x = (x - tensors["observation_mean"]) / (tensors["observation_variance"] + 1e-8).sqrt()
    x = x.clamp(-10, 10)
    for layer in (0, 2, 4):
        x = x @ tensors[f"{name}.{layer}.weight"].T + tensors[f"{name}.{layer}.bias"]
        x = x.tanh() if layer < 4 else x
    return x


@pytest.mark.parametrize(
    "actions", ["spaces.Discrete(3, start=-1)", "spaces.Box(-numpy.inf, numpy.inf, (2,))"]
)
def test_a_step_is_plain_pytorchs_ppo(project, actions):
    walk(project, actions)
    settings = [
        "control.reward_scale=0.5",
        "train.lr=0.01",
        "train.adam_epsilon=0.01",
        "train.entropy_coef=0.1",
    ]
    project.run(*settings, "checkpoint.every=1", "train.clip_high=0.01")
    log = [json.loads(line) for line in (project.folder / "steps.jsonl").read_text().splitlines()]
    seen, taken, reached, rewards, terminated, truncated = map(
        torch.tensor, zip(*log[-20:], strict=True)
    )
    assert terminated.any() and (truncated & ~terminated).any()
    before = project.trial / "checkpoints" / "step-1"
    tensors = load_file(before / "model.safetensors")

    def policy():
        outputs = mlp(tensors, "policy", seen)
        if "log_std" not in tensors:
            choice = torch.distributions.Categorical(logits=outputs)
            return choice.log_prob(taken + 1), choice.entropy()
        normal = torch.distributions.Normal(outputs, tensors["log_std"].exp())
        return normal.log_prob(taken).sum(1), normal.entropy().sum(1)

    old, values = policy()[0], mlp(tensors, "value", seen)[:, 0]
    advantages = rewards / 2 + 0.99 * mlp(tensors, "value", reached)[:, 0] * ~terminated - values
    for i in reversed(range(18)):
        advantages[i] += 0.99 * 0.95 * advantages[i + 2] * ~(terminated[i] | truncated[i])
    targets = advantages + values
    advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
    trained = {name: t.requires_grad_() for name, t in tensors.items() if "observation" not in name}
    optimizer = torch.optim.Adam(trained.values(), lr=0.01, eps=0.01)
    first, second = (load_file(before / f"{n}_moment.safetensors") for n in ("first", "second"))
    for name, tensor in trained.items():
        optimizer.state[tensor] = {
            "step": torch.tensor(3.0),
            "exp_avg": first[name],
            "exp_avg_sq": second[name],
        }
    losses = []
    for _ in range(3):
        current, entropy = policy()
        ratio = (current - old).exp()
        loss = torch.maximum(-advantages * ratio, -advantages * ratio.clamp(0.8, 1.01))
        loss = (
            loss - 0.1 * entropy + 0.5 * (mlp(tensors, "value", seen)[:, 0] - targets) ** 2
        ).mean()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained.values(), 0.5)
        optimizer.step()
        losses.append(loss.item())

    everything = torch.tensor([row[0] for row in log[-40:]])
    tensors["observation_variance"], tensors["observation_mean"] = torch.var_mean(
        everything, 0, correction=0
    )
    torch.testing.assert_close(weights(project), tensors, rtol=0, atol=1e-5)
    metrics = project.rows("metrics")[1]
    assert metrics["loss"] == pytest.approx(fmean(losses), rel=1e-4)
    assert metrics["logprob_gap"] < 1e-5 < metrics["clipped"]


def test_the_result_does_not_depend_on_the_number_of_learners(project):
    settings = ["train.steps=2", "train.max_staleness=0", "train.adam_epsilon=0.01"]
    run(project, *settings)
    expected = {name: tensor.clone() for name, tensor in weights(project).items()}
    shutil.rmtree(project.trial)
    run(project, *settings, "learner.count=3")  # One of them has no group.
    torch.testing.assert_close(weights(project), expected, rtol=0, atol=1e-4)


def test_each_actor_may_be_killed(project):
    settings = [
        "train.stop_at_reward=null",
        "train.steps=1000000",
        "checkpoint.every=2",
        "control.steps=16",
    ]
    launcher = project.start(
        "experiment=e",
        "trial=t",
        *settings,
        "rollout.count=2",
        "eval.every=3",
        config=CARTPOLE,
        stdout=subprocess.DEVNULL,
    )
    for name in ("rollout-0", "learner-0", "manager", "rollout-1"):
        project.train_on(4)
        project.actor(name).kill()
        wait_until(lambda name=name: f"Replacing {name}" in project.log("supervisor"))
    assert "has no generation servers" in project.sluice("scale", "e/t", "generation=2", status=2)
    project.scale(rollout=1)
    project.train_on()
    project.stop(launcher)
    project.finish_history(None)
    steps = project.column("eval", "step")
    assert steps[:-1] == list(range(0, steps[-1], 3))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("1 / 0", "rollout-0: its environment failed: ZeroDivisionError"),
        (
            "time.sleep(1000)",
            "rollout-0: its environment did not answer within 1s (control.step_timeout)",
        ),
        ("os._exit(3)", "rollout-0: its environment's process exited with status 3"),
        (
            "self.place[0] = numpy.nan",
            "rollout-0: its environment failed: a reward or an observation",
        ),
    ],
)
def test_an_environment_that_throws_or_hangs_is_named_and_replaced(project, fault, message):
    walk(project)
    launcher = project.start(
        "train.steps=1000000", "control.step_timeout=1s", stdout=subprocess.DEVNULL
    )
    project.train_on()
    (project.folder / "next").write_text(f"os.remove('fault'); {fault}")
    (project.folder / "next").rename(project.folder / "fault")
    wait_until(lambda: message in project.log("supervisor"))
    project.train_on()
    project.stop(launcher)
    assert set(project.column("ledger", "outcome")) == {"trained"}


def test_a_continuous_policy_starts_across_its_bounds(project):
    walk(project, "spaces.Box(10, 20, (1,))")
    project.run("eval.every=1", "eval.max_steps=1")
    log = (project.folder / "steps.jsonl").read_text().splitlines()
    taken = [json.loads(line)[1][0] for line in log]
    assert min(taken) < 12 and max(taken) > 18
    assert rebuild(project.trial / "model")([3, 3]) == pytest.approx(15, abs=1)
    walk(project, "spaces.Box(0, 20, (1,))")
    assert "trial's had 2 observed values, actions from [10]" in project.resume(
        "train.steps=3", status=2
    )


def test_a_slow_start_is_not_a_hang(project):
    walk(project)
    with (project.folder / "walk.py").open("a") as file:
        file.write("time.sleep(3)")
    assert "Replacing" not in project.run("control.step_timeout=1s", "deadlines.heartbeat=2s")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("task.gymnasium=Pendulum-v9", "task.gymnasium: VersionNotFound"),
        ("task.gymnasium=walk.py:Wlak", "Did you mean 'Walk'?"),
        ("task.gymnasium=os:getcwd", "not a gymnasium.Env"),
        ("task.builtin=cartpole", "set task.builtin to none"),
        ("sampling.group_size=4", "sampling.group_size is for language models"),
        ("eval.episodes=3", "needs eval.every"),
        ("train.algorithm=grpo", "must be ppo"),
        ("train.minibatches=21", "is over control.environments times control.steps"),
        ("control.steps=1000000", "over the limit of 64"),
    ],
)
def test_a_mistake_is_found_before_the_run(project, setting, message):
    walk(project)
    assert message in project.check(setting, status=2)


def test_a_language_model_refuses_the_settings_of_control(project):
    assert "control.gamma needs task.gymnasium" in project.check("control.gamma=0.9", status=2)
    assert "ppo is for control tasks" in project.check("train.algorithm=ppo", status=2)


def test_a_resume_refuses_other_spaces(project):
    walk(project)
    project.run()
    walk(project, "spaces.Discrete(4)")
    assert "4 actions to choose from, but" in project.resume("train.steps=3", status=2)
    walk(project, "spaces.Text(4)")
    assert "not Discrete, MultiDiscrete" in project.resume("train.steps=3", status=2)


def test_the_keys_for_text_that_format_1_stored_with_a_control_trial_are_accepted(project):
    stored = ["learner.recompute=false", "task.answer_field=answer"]
    assert "is ready" in project.check(*stored, config=ROOT / "configs" / "cartpole.yaml")


LOCK = """
import gymnasium, numpy, scores
from gymnasium import spaces, wrappers

class Lock(gymnasium.Env):
    observation_space = spaces.Box(0, 1, (1,))
    action_space = ACTIONS

    def reset(self, seed=None, options=None):
        return numpy.ones(1, "float32"), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return numpy.ones(1, "float32"), scores.of(action), True, False, {}

scaling = wrappers.NormalizeReward.wrapper_spec()
gymnasium.register("Scaled-v0", Lock, additional_wrappers=(scaling,))
def scaled():
    return wrappers.TimeLimit(wrappers.NormalizeReward(Lock()), 10)
"""


def lock(project, actions, code):
    """Its reward is the number of right parts, in an array of one."""
    walk(project)
    (project.folder / "lock.py").write_text(LOCK.replace("ACTIONS", actions))
    (project.folder / "scores.py").write_text(
        f"def of(action): return (action == {code}).sum()[None]"
    )
    return ["task.gymnasium=lock.py:Lock", "train.lr=0.02", "control.steps=32", "eval.every=100"]


@pytest.mark.parametrize(
    ("actions", "code", "chosen"),
    [
        ("spaces.MultiDiscrete([3, 5, 2], start=[1, 0, -1])", [3, 1, -1], [2, 1, 0]),
        ("spaces.MultiBinary(3)", [1, 0, 1], [1, 0, 1]),
    ],
)
def test_an_action_of_several_choices_is_learned(project, actions, code, chosen):
    project.run(*lock(project, actions, code), "train.steps=30")
    assert project.column("eval", "reward")[-1] == 3
    assert max(project.column("metrics", "logprob_gap")) < 1e-5
    assert rebuild(project.trial / "model")([1]) == chosen


def test_a_module_that_an_environment_imports_is_kept_as_it_was(project):
    launcher = project.start(*lock(project, "spaces.MultiBinary(1)", [1]), "train.steps=1000000")
    project.train_on()
    (project.folder / "scores.py").write_text("def of(action): return -50")
    project.actor("rollout-0").kill()
    project.train_on(5)
    project.stop(launcher)
    assert min(project.column("metrics", "reward")) >= 0
    assert "changed the code" in project.resume(f"train.steps={project.checkpoints()[-1] + 1}")


@pytest.mark.parametrize("name", ["lock.py:scaled", "lock:Scaled-v0"])
def test_a_wrappers_running_statistics_are_refused(project, name):
    lock(project, "spaces.Discrete(2)", 1)
    assert "remove its NormalizeReward" in project.run(f"task.gymnasium={name}", status=2)
