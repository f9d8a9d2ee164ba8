"""Which environment variables reach a user's code."""

import json

import pytest

import tiny

SECRETS = ["HF_TOKEN", "WANDB_API_KEY", "SGLANG_API_KEY", "SLUICE_REDIS_PASSWORD", "DATABASE_URL"]
SPY = '''
import json, os
def secrets(who):
    names = [name for name, value in os.environ.items() if value.startswith("secret")]
    with open(who + ".json", "w") as file:
        json.dump(sorted(names), file)
    return str(names)
def look():
    """Looks around."""
    return secrets("tool")
class Game:
    def reset(self): ...
    def step(self, text): return secrets("environment"), 0, True
def reward(completions):
    secrets("reward")
    return [0] * len(completions)
'''


@pytest.fixture
def project(project):
    project.environment |= {name: f"secret of {name}" for name in [*SECRETS, "SEARCH_API_KEY"]}
    project.write_reward(SPY)
    return project


def seen_by(project, who):
    return json.loads((project.folder / f"{who}.json").read_text())


def test_tools_and_environments_get_only_the_secrets_that_are_passed(project):
    for part in tiny.model_that_says('<tool_call>{"name": "look", "arguments": {}}</tool_call>'):
        part.save_pretrained(project.folder / "m")
    tools = ["model.path=m", "task.tools=rewards.py:look", "task.system_prompt=Use look"]
    project.run(
        *tools, "task.max_turns=2", "sampling.max_new_tokens=100", "task.reward_processes=1"
    )
    assert seen_by(project, "tool") == []
    assert seen_by(project, "reward") == ["DATABASE_URL", "HF_TOKEN", "SEARCH_API_KEY"]

    project.check("task.environment=rewards.py:Game", "task.pass_env=SEARCH_API_KEY")
    assert seen_by(project, "environment") == ["SEARCH_API_KEY"]
    project.check("task.pass_env=WANDB_API_KEY")
    assert "WANDB_API_KEY" in seen_by(project, "reward")


def test_a_variable_that_cannot_be_passed_is_refused(project):
    assert "task.pass_env: ABSENT is not set" in project.check("task.pass_env=ABSENT", status=2)
    assert "name alone" in project.check("task.pass_env=[KEY=hunter2]", status=2)
