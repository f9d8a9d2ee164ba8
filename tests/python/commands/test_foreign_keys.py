"""The keys of TRL and verl, as a config of theirs has them."""

import dataclasses
import re

import yaml
from trl import GRPOConfig, ModelConfig, SFTConfig

from harness import QUICKSTART, ROOT

VERL = """
data: {train_batch_size: 1024, return_raw_chat: true}
actor_rollout_ref:
  model: {path: Qwen/Qwen3-8B}
  actor:
    optim: {lr: 1.0e-6, optimizer: AdamW}
    fsdp_config: {optimizer_offload: true}
  rollout: {n: 5, temperature: 1, val_kwargs: {n: 1, temperature: 0}, enforce_eager: true}
algorithm: {adv_estimator: grpo, gamma: 1, kl_ctrl: {kl_coef: 0.001}}
critic: {optim: {lr: 1.0e-5}}
trainer: {test_freq: 5}
"""


def answers(project, text):
    """Returns Sluice's key for each key of the text, or None if it is not supported."""
    project.config.write_text(text)
    output = project.check(status=2)
    named = dict(
        re.findall(r": Sluice's key for (\S+) is ([\w.]+?)\.?(?: |$)", output, re.MULTILINE)
    )
    named |= dict(re.findall(r"unknown key '(\S+)'. Did you mean '(\S+\.\1)'", output))
    return named | dict.fromkeys(re.findall(r": (\S+) is not supported", output))


def test_every_key_of_trl_gets_an_answer(project):
    kinds = (GRPOConfig, SFTConfig, ModelConfig)
    keys = {each.name for kind in kinds for each in dataclasses.fields(kind) if each.init}
    found = answers(project, yaml.safe_dump(dict.fromkeys(keys - {"seed"}, 1)))
    assert found.keys() == keys - {"seed"}
    assert found["beta"] == "train.kl_coef" and found["epsilon"] == "train.clip_low"
    assert found["temperature"] == "sampling.temperature" and found["min_p"] is None


def test_a_config_of_verl_gets_all_its_answers_at_once(project):
    found = {
        key.removeprefix("actor_rollout_ref."): ours for key, ours in answers(project, VERL).items()
    }
    assert found == {
        "data.train_batch_size": "train.groups_per_step",
        "data.return_raw_chat": None,
        "model.path": "model.path",
        "actor.optim.lr": "train.lr",
        "actor.optim.optimizer": None,
        "actor.fsdp_config.optimizer_offload": "learner.offload",
        "rollout.n": "sampling.group_size",
        "rollout.temperature": "sampling.temperature",
        "rollout.val_kwargs.n": "eval.samples",
        "rollout.val_kwargs.temperature": "eval.temperature",
        "rollout.enforce_eager": None,
        "algorithm.adv_estimator": "train.algorithm",
        "algorithm.gamma": None,
        "algorithm.kl_ctrl.kl_coef": None,
        "critic.optim.lr": None,
        "trainer.test_freq": "eval.every",
    }


def test_every_key_that_an_answer_names_exists(project):
    keys = set(re.findall(r"^\| `(\S+)`", project.sluice("keys"), re.MULTILINE))
    table = (ROOT / "actors" / "config" / "foreign_keys.cpp").read_text()
    named = set(re.findall(r'",\s+"([\w.]+)"[,}]', table))
    assert len(named) > 50 and named <= keys


def test_only_a_near_miss_gets_a_guess(project):
    words = ["train.stpes=1", "train.banana=1", "sampling.temprature=1", "train.xy=1"]
    output = project.check(*words, config=QUICKSTART, status=2)
    assert re.findall("Did you mean '(.*)'", output) == ["train.steps", "sampling.temperature"]
    assert output.count("`sluice keys` lists the keys") == 2


def test_the_section_counts(project):
    found = answers(project, "eval: {dataset: a, batch_size: 1}\nsampling: {max_length: 1}")
    assert list(found.values()) == ["task.eval_data", "sampling.max_new_tokens", None]
