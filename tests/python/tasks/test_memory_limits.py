"""The processes of a user's code stay within the memory that there is."""

import re

import pytest

from harness import ENDLESS

GAME = """
import os
class Game:
    def reset(self):
        open(f"process-{os.getpid()}", "w").close()
    def step(self, text):
        return "", len(text), True
"""
PLAYING = ["task.environment=game.py:Game", "task.reward=null"]


def test_more_environments_than_any_host_holds_are_bounded_or_refused(project):
    (project.folder / "game.py").write_text(GAME)
    many = [*PLAYING, "train.groups_per_step=512", "sampling.group_size=8", "train.max_staleness=4"]
    output = project.check(*many, "cluster.memory=16GB")
    groups, megabytes = map(int, re.search(r"max_concurrent is (\d+).* (\d+) MB", output).groups())
    assert groups * 8 * megabytes == pytest.approx(8000, rel=0.15)
    refusal = project.check(*many, "cluster.memory=16GB", "rollout.max_concurrent=2560", status=2)
    assert "Lower rollout.max_concurrent" in refusal
    assert "Lower sampling.group_size" in project.check(*many, "rollout.memory=20MB", status=2)


def test_a_trial_keeps_to_the_environments_that_fit(project):
    (project.folder / "game.py").write_text(
        GAME.replace("(self):", "(self):\n        Game.held = b'x' * 10**8")
    )
    launcher = project.start(ENDLESS, *PLAYING, "rollout.memory=600MB")
    project.train_on()
    assert "would take" in project.sluice("set", "e/t", "rollout.max_concurrent=2", status=2)
    assert "rollout.max_concurrent is 1," in project.stop(launcher)
    assert len(list(project.folder.glob("process-*"))) == 1 + 4  # The first is measured.


@pytest.mark.parametrize("loading", ["model()", ""], ids=["on import", "in the first call"])
def test_a_reward_that_loads_a_model_gets_the_processes_that_fit(project, loading):
    project.write_reward(f"""
        import functools, os, time
        @functools.cache
        def model():
            open(f"process-{{os.getpid()}}", "w").close()
            return b"x" * 200_000_000
        {loading}
        def reward(completions, **_):
            model()
            time.sleep(0.5)
            return [len(c) for c in completions]
    """)
    project.run("train.groups_per_step=8", "rollout.memory=500MB")
    checked_at_launch = 1 if loading else 0
    assert 1 <= len(list(project.folder.glob("process-*"))) - checked_at_launch <= 2
