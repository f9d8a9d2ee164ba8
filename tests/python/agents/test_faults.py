"""Agents that crash, hang and misbehave, and trials whose processes die under their agents."""

import sys

import pytest

from agent_support import AGENT, notes, write_plain_agent
from harness import ENDLESS, wait_until

# In each group, the episode that first claims its row's fault commits it, also if it is run again.
FAULTY = """
import subprocess
def solve(prompt, fault{endpoint}):
    said = ask(prompt{passed})["content"]
    try:
        os.symlink(said.encode().hex() or "-", prompt)
    except FileExistsError:
        pass
    if os.readlink(prompt) == (said.encode().hex() or "-"):
        if fault:
            child = subprocess.Popen(["sleep", "1000"], start_new_session=True)
            open(f"child-{{prompt}}", "w").write(str(child.pid))
        exec(fault)
    ask([user(prompt), {{"role": "assistant", "content": said}}, user("more")]{passed})
    return len(said)
"""
FAULTS = {
    "raise KeyError('oops')": "KeyError: 'oops'",
    "os._exit(3)": "its process ended with status 3",
    "time.sleep(1000)": "it was stopped after 3s (task.episode_timeout)",
}
SHARED = {"endpoint": ", base_url, api_key", "passed": ", api_key, base_url"}
ALONE = {"endpoint": "", "passed": ""}


@pytest.mark.parametrize("kind", ["alone", "threads", "async"])
def test_a_crash_or_a_hang_costs_one_episode_and_its_children_are_killed(project, kind):
    source = FAULTY.format(**ALONE if kind == "alone" else SHARED)
    # The async agent's hang blocks the event loop, and with it every other episode.
    write_plain_agent(
        project, source.replace("def solve", "async def solve") if kind == "async" else source
    )
    for fault, message in FAULTS.items():
        project.write_rows(
            [{"prompt": f"{len(fault)}-{i}", "fault": "" if i else fault} for i in (0, 1)]
        )
        project.trial = project.trial.with_name(str(len(fault)))
        project.write_reward(
            """
            # The trial goes on only once the faulty episode's child is gone.
            import os, time
            def reward(prompts, fault, completions, **_):
                while fault[0] and os.path.exists(f"/proc/{open(f'child-{prompts[0]}').read()}"):
                    time.sleep(0.05)
                return [0] * len(completions)
            """
        )
        output = project.run(
            *[AGENT[0], "task.episode_timeout=3s", "train.steps=1", "train.groups_per_step=2"],
            f"trial={len(fault)}",
        )
        assert f"the agent failed: {message}" in output
        [metrics] = project.rows("metrics")
        assert (metrics["failed_samples"], metrics["failed_groups"]) == (1, 0)
        assert metrics["logprob_gap"] < 1e-4


def test_an_error_after_an_agent_has_recovered_from_a_limit_fails_its_episode(project):
    write_plain_agent(
        project,
        """
        def solve(prompt):
            assert post({"messages": [user("x" * 300)]})[0] == 400
            ask(prompt)
            if prompt == "say 0":
                raise ConnectionError("the sandbox is down")
        """,
    )
    assert "the sandbox is down" in project.run(AGENT[0], "task.shuffle=false", "train.steps=1")
    assert project.column("metrics", "failed_groups") == [1]


@pytest.mark.parametrize("kind", [ALONE, SHARED])
def test_an_agents_file_runs_once_in_a_process_as_a_script_would(project, kind):
    write_plain_agent(
        project,
        """
        import asyncio, atexit, multiprocessing, torch
        multiprocessing.set_start_method("spawn")
        asyncio.run(asyncio.sleep(0))
        torch.set_num_threads(2)
        index = torch.randn(2000, 512).norm(dim=1)  # A fork would lack its threads.
        log = open("log", "a")
        atexit.register(note, "exit")
        def solve(prompt{endpoint}):
            log.write("1")
            return len(ask(prompt{passed})["content"]) + torch.randn(2000, 512).norm().item()
        """.format(**kind),
    )
    project.run(
        *AGENT,
        f"task.python={sys.executable}",
        "train.steps=1",
        "train.groups_per_step=1",
        "sampling.group_size=2",
    )
    assert project.column("metrics", "failed_samples") == [0]
    if kind is ALONE:
        assert (project.folder / "log").read_text() == "11" and notes(project) == ["exit"] * 2


def test_a_package_that_reads_the_key_on_import_gets_each_episodes_own(project):
    (packages := project.folder / "site-packages").mkdir()
    (packages / "client.py").write_text("import os\nKEY = os.environ['OPENAI_API_KEY']")
    project.environment["PYTHONPATH"] = str(packages)
    write_plain_agent(
        project, "import client\ndef solve(): return len(ask('a', client.KEY)['content'])"
    )
    project.run(*AGENT)
    assert project.column("metrics", "failed_samples") == [0, 0]


def test_processes_that_shared_episodes_leave_behind_do_not_pile_up(project):
    write_plain_agent(
        project,
        """
        import subprocess
        def solve(prompt, base_url, api_key):
            pids = [json.loads(line) for line in open("notes")] if os.path.exists("notes") else []
            note(sum(os.path.exists(f"/proc/{pid}") for pid in pids), "alive")
            note(subprocess.Popen(["sleep", "1000"]).pid)
            time.sleep(0.2)
            return len(ask(prompt, api_key, base_url)["content"])
        """,
    )
    project.run(*AGENT, "train.steps=10", "train.groups_per_step=1", "train.max_staleness=0")
    assert len(notes(project)) == 40 and max(notes(project, "alive")) < 24


def test_bad_requests_get_clear_refusals_and_no_secret_reaches_the_agent(project):
    write_plain_agent(
        project,
        """
        def solve(prompt):
            good = {"messages": [user(prompt)], "max_tokens": 5}
            ended = open("key").read() if os.path.exists("key") else "never"
            note({
                "wrong key": post(good, key="sk-guess"),
                "ended": post(good, key=ended),
                "anthropic": post(good, "/messages", key=ended),
                "broken": post(b'{"messages": [', "/responses"),
                "deep": post(b"[" * 100_000),
                "declared": post(b"{}", **{"Content-Length": str(1 << 40)}),
                "huge": post({"messages": [user("x " * 3_000_000)]}),
                "long": post({"messages": [user("x" * 300)]}),
                "path": post(good, "/embeddings"),
                "key": os.environ["OPENAI_API_KEY"],
                "variables": json.dumps(dict(os.environ)),
            })
            if prompt == "say 0":
                open("key", "w").write(os.environ["OPENAI_API_KEY"])
            return len(ask(prompt)["content"])
        """,
    )
    secrets = ("OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "HF_TOKEN", "https_proxy")
    project.environment |= dict.fromkeys(secrets, "hush") | {"SEARCH_KEY": "shown"}
    project.run(
        *AGENT,
        "task.pass_env=SEARCH_KEY",
        "task.shuffle=false",
        "train.groups_per_step=1",
        "sampling.group_size=2",
    )
    seen = notes(project)
    assert len({each["key"] for each in seen}) == 4
    last = seen[-1]
    assert "hush" not in last["variables"] and "shown" in last["variables"]
    for name, status, words in [
        ("wrong key", 401, "the API key is wrong"),
        ("ended", 401, "its episode has ended"),
        ("anthropic", 401, "its episode has ended"),
        ("broken", 400, "not valid JSON"),
        ("deep", 400, "nested too deeply"),
        ("declared", 413, "over the limit of 8 MiB"),
        ("huge", 400, "prompt is too long"),
        ("long", 400, "tokens > 250 tokens, the maximum context length (task.max_prompt_tokens)"),
        ("path", 404, "only POST /v1/chat/completions"),
    ]:
        assert last[name][0] == status and words in last[name][1]["error"]["message"], name
    assert last["anthropic"][1]["error"]["type"] == "authentication_error"
    assert last["long"][1]["error"]["code"] == "context_length_exceeded"
    assert project.column("metrics", "failed_samples") == [0, 0]


# Each episode makes a call, waits until the file "go" exists, and makes two more.
PAUSING = """
def solve(prompt, base_url, api_key):
    note(api_key, "begun")
    messages = [user(prompt)]
    for turn in range(3):
        if turn:
            note(api_key, "calling")
        messages += [ask(messages, api_key, base_url), user("more")]
        if not os.path.exists("go"):
            note(api_key, "paused")
        while not os.path.exists("go"):
            time.sleep(0.02)
    note(api_key, "ended")
    return len(messages[-2]["content"])
"""


def test_agents_notice_neither_a_servers_deaths_nor_new_weights(project):
    write_plain_agent(project, PAUSING)
    launcher = project.start(
        *AGENT, "train.steps=8", "train.max_staleness=2", "train.groups_per_step=2"
    )
    wait_until(lambda: len(notes(project, "paused")) == 24)
    wait_until(lambda: "in the agent's own code" in project.sluice("status", "e/t"))
    # This server dies between calls, and the next during them.
    project.actor("generation-0").kill()
    wait_until(lambda: project.log("generation-0").count("serving version") == 2)
    server = project.actor("generation-0")
    server.suspend()
    (project.folder / "go").touch()
    wait_until(lambda: notes(project, "calling"))
    server.kill()
    project.finish(launcher)
    project.check_history(16)
    assert sorted(notes(project, "begun")) == sorted(notes(project, "ended"))
    assert len(notes(project, "ended")) == 8 * 2 * 4
    assert set(project.column("metrics", "failed_samples")) == {0}
    assert any(row["min_version"] < row["max_version"] for row in project.rows("ledger"))


def test_kills_of_each_role_in_mid_episode_leave_each_prompt_once(project):
    write_plain_agent(project, PAUSING)
    go, paused = project.folder / "go", project.folder / "paused"
    go.touch()
    launcher = project.start(
        *AGENT, ENDLESS, "train.max_staleness=1", "train.groups_per_step=2", "checkpoint.every=1"
    )

    def pause():
        project.train_on(1)
        paused.unlink(missing_ok=True)
        go.unlink()
        wait_until(paused.exists)

    def process_of(name):
        if name == "runner":
            guards = process_of("worker-0").children()
            runners = (each for guard in guards for each in guard.children())
            return max(runners, key=lambda each: each.num_threads())
        if name == "worker-0":
            return project.actor("rollout-0").children()[0]
        return project.actor(name)

    for name in ("generation-0", "learner-0", "manager", "worker-0", "rollout-0", "runner"):
        pause()
        process_of(name).kill()
        go.touch()
    pause()
    launcher.kill()
    wait_until(lambda: not project.processes())
    go.touch()
    project.finish_history(16)
    assert set(project.column("ledger", "outcome")) == {"trained"}
    assert set(project.column("metrics", "failed_samples")) == {0}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def solve(question): pass", "missing a required argument: 'question'"),
        ("def solve(base_url): pass", "it must take both base_url and api_key"),
        ("def solve(): return 1", "it made no call to the model"),
        ("def solve(): ask('a')", "it gave no reward, and there is no task.reward"),
        ("def solve(): return ask('a')['content']", "it returned '42', not a finite number"),
        ("def solve(base_url, api_key): ask('a')", "must pass both to every client"),
    ],
)
def test_check_finds_an_agents_mistakes(project, source, message):
    write_plain_agent(project, source)
    assert message in project.check(*AGENT, status=2)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("task.agent=python agent.py", "or a command as a list"),
        ("task.agent=[no-such-program]", "there is no such program on the PATH"),
        ("task.agent=[sh, -c, 'echo why >&2; exit 4']", "it exited with status 4: why"),
        ("task.tools=rewards.py:reward", "task.agent brings its own tools"),
        ("task.system_prompt=Hello", "task.agent writes its own prompts"),
        ("task.pass_env=OPENAI_API_KEY", "Sluice sets OPENAI_API_KEY for each episode"),
    ],
)
def test_settings_that_do_not_suit_an_agent_are_refused(project, setting, message):
    write_plain_agent(project, "def solve(): pass")
    assert message in project.check(*AGENT, setting, status=2)
