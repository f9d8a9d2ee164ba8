"""Chooses the environment variables that a user's code gets."""

import os
from fnmatch import fnmatchcase

from ..errors import UserError

SLUICES_SECRETS = {
    "SGLANG_ADMIN_API_KEY",
    "SGLANG_API_KEY",
    "SLUICE_REDIS_PASSWORD",
    "WANDB_API_KEY",
}
# A name does not show whether a variable holds a secret, so this lists the variables that are known
# to hold none.
HARMLESS = [
    *["HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "LANG", "LANGUAGE", "LC_*", "TMPDIR"],
    *["PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONHASHSEED", "PYTHONUTF8"],
    *["VIRTUAL_ENV", "CONDA_PREFIX", "XDG_CACHE_HOME", "SSL_CERT_DIR", "SSL_CERT_FILE"],
    *["PYTHONUSERBASE", "CUDA_VISIBLE_DEVICES", "*_NUM_THREADS", "SLUICE_RUNS", "DO_NOT_TRACK"],
    *["HF_HOME", "HF_*_CACHE", "HF_*_OFFLINE", "HF_HUB_DISABLE_*", "TRANSFORMERS_OFFLINE"],
]


def for_rewards(passed: list[str]) -> dict[str, str]:
    """Returns all variables but Sluice's own secrets, since a reward may call a service."""
    kept = {name: value for name, value in os.environ.items() if name not in SLUICES_SECRETS}
    return kept | values_of(passed)


def for_episodes(passed: list[str]) -> dict[str, str]:
    """Returns only harmless and listed variables, since the model may get a tool to print them."""
    harmless = [name for name in os.environ if any(fnmatchcase(name, each) for each in HARMLESS)]
    return values_of([*harmless, *passed])


def for_agents(passed: list[str], endpoint: dict[str, str]) -> dict[str, str]:
    """Adds the variables that lead to the endpoint, and keeps any proxy out of the way."""
    if taken := [name for name in passed if name in endpoint]:
        raise UserError(
            f"task.pass_env: Sluice sets {taken[0]} for each episode. Pass yours under another name"
        )
    own = for_episodes(passed)
    direct = ",".join(filter(None, [own.get("no_proxy") or own.get("NO_PROXY"), "127.0.0.1"]))
    # openai-agents would send every conversation to OpenAI as a trace.
    return (
        {"OPENAI_AGENTS_DISABLE_TRACING": "1"}
        | own
        | endpoint
        | {"no_proxy": direct, "NO_PROXY": direct}
    )


def values_of(names: list[str]) -> dict[str, str]:
    if unset := [name for name in names if name not in os.environ]:
        raise UserError(f"task.pass_env: {unset[0]} is not set in this host's environment")
    return {name: os.environ[name] for name in names}
