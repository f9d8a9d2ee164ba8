"""Trains Stable-Baselines3's PPO on CartPole-v1, and prints the time when it met the target."""

import sys
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
import yaml
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

MOST_STEPS = 1_000_000
ZOO_STEPS = 100_000  # Over which the zoo's rate and clip fall.


def zoo_share(left: float) -> float:
    return max(0.01, 1 - (1 - left) * MOST_STEPS / ZOO_STEPS)


def make(settings: str, seed: int) -> PPO:
    """With its own defaults but 8 environments, RL Baselines3 Zoo's settings, or Sluice's."""
    config = yaml.safe_load((Path(__file__).parents[2] / "configs/cartpole.yaml").read_text())
    control, train = config["control"], config["train"]
    steps = control["steps"] * train["groups_per_step"]
    options: dict[str, Any] = {
        "defaults": {"n_steps": 256},
        "zoo": {
            "n_steps": 32,
            "batch_size": 256,
            "gae_lambda": 0.8,
            "gamma": 0.98,
            "n_epochs": 20,
            "learning_rate": lambda left: 1e-3 * zoo_share(left),
            "clip_range": lambda left: 0.2 * zoo_share(left),
        },
        "sluice": {
            "n_steps": steps,
            "batch_size": steps * control["environments"] // train["minibatches"],
            "n_epochs": train["passes"],
            "learning_rate": train["lr"],
        },
    }[settings]
    count = control["environments"] if settings == "sluice" else 8
    environments = make_vec_env("CartPole-v1", n_envs=count, seed=seed)
    if settings == "sluice":
        environments = VecNormalize(environments, norm_reward=False)
    return PPO("MlpPolicy", environments, seed=seed, device="cpu", **options)


def main() -> None:
    torch.set_num_threads(1)
    model, target = make(sys.argv[1], int(sys.argv[2])), float(sys.argv[3])

    def goes_on(names: dict[str, Any], _globals: dict[str, Any]) -> bool:
        episodes = model.ep_info_buffer
        if len(episodes) < 100 or not names["dones"].any():
            return True
        return fmean(episode["r"] for episode in episodes) < target

    model.learn(MOST_STEPS, callback=goes_on)
    print(time.time())


if __name__ == "__main__":
    main()
