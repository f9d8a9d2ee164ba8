"""Rewards and filters, good and bad."""

import subprocess
import sys
from collections import Counter

import pyarrow.parquet
import pytest

from sluice_scorer import builtin

MESSAGES = [{"role": "user", "content": "hi"}]


@pytest.mark.parametrize(
    ("text", "answer", "right"),
    [
        ("47 + 38 = 85.", 85, True),
        ("85, or maybe 86", 85, False),
        ("It costs $1,250.00", "Half of 2,500\n#### 1250", True),
        ("so 5-3", 3, True),
        ("x = -3", 3, False),
        ("a loss of -$3", -3, True),
        ("1,2,3", 3, True),
        ("about .5", 0.5, True),
        ("0.00001", 1e-05, True),
        ("no idea", 0, False),
        (r"\boxed{4{,}250}", 4250, True),
        (r"-\$3", -3, True),
        (r"1\,000\,000 or 10,\!000", 10_000, True),
        (r"\boxed{12\,500}", 12_500, True),
        (r"\boxed{-\dfrac{1}{2}}", -0.5, True),
        (r"\frac12", 2, False),
        ("3/4", 4, False),
        ("48/2 = 24", 24, True),
        (r"1.5 \times 10^{3}", 1500, True),
        (r"12 \text{ cm}^2", 12, True),
        (r"\sqrt{2}", 2, False),
        (r"\frac{\pi}{2}", 2, False),
        ("2^{10}", 10, False),
        ("1/0", 0, False),
        (r"\text{The answer is }-3", -3, True),
        (r"\boxed{\textcolor{red}{72}}", 72, True),
        (r"x\approx-3", -3, True),
        (r"\boxed{-\,3}", -3, True),
        (r"-\$ 3", -3, True),
        (r"2\frac{1}{2}", 2.5, True),
        ("-2 1/2", -2.5, True),
        (r"4{,}\,250 or 4~250", 4250, True),
        (r"\sqrt 2", 2, False),
        (r"\frac\pi4", 4, False),
        (r"\sqrt{x+4}", 4, False),
        (r"\sqrt{16} = 4", 4, True),
        pytest.param("9" * 10_000, 9, False, id="endless digits"),
    ],
)
def test_final_number(text, answer, right):
    assert builtin.final_number(text, answer) == right


def test_an_answer_must_be_one_plain_number():
    assert all(map(builtin.is_one_number, [7, 1e-5, "-3", "$1,250.50", "2 + 2 = 4\n#### 4"]))
    misread = ["(4)", "4-", "#DIV/0!", "4,5", r"\sqrt{2}", "3:45", float("inf")]
    assert not any(map(builtin.is_one_number, misread))


def test_exact():
    assert [builtin.exact(text, 7) for text in (" 7\n", "7.", "77")] == [1, 0, 0]
    assert [builtin.exact(text, 42.0) for text in ("42", "42.0", "4")] == [1, 1, 0]


def test_trls_form_sync_and_async_with_weights_and_skips(project):
    project.write_rows([{"prompt": MESSAGES, "level": 3}])
    (project.folder / "helper.py").write_text("TEN = 10.0")
    project.write_reward("""
        import asyncio, helper
        def first(prompts, completions, completion_ids, level, log_metric, **kwargs):
            assert prompts == [[{"role": "user", "content": "hi"}]] * 4 and level == [3] * 4
            assert all(len(c) == 1 and c[0]["role"] == "assistant" for c in completions)
            assert all(type(token) is int for ids in completion_ids for token in ids)
            log_metric("seen", 7)
            return [1, 2, None, 4]
        async def second(completions):
            await asyncio.sleep(0)
            return [helper.TEN, None, helper.TEN, helper.TEN]
    """)
    project.run("task.reward=[rewards.py:first, {function: 'rewards:second', weight: 0.5}]")
    assert project.column("samples", "reward") == [6, 2, 5, 9] * 2
    metrics = project.rows("metrics")[0]
    assert (metrics["rewards/second"], metrics["rewards/first/seen"]) == (10, 7)


def test_verls_form_and_columns(project):
    row = {
        "data_source": "sums",
        "prompt": MESSAGES,
        "reward_model": {"style": "rule", "ground_truth": "72"},
        "extra_info": {"index": 4},
    }
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), project.folder / "verl.parquet")
    project.write_reward("""
        def reward(data_source, solution_str, ground_truth, extra_info=None):
            assert (data_source, ground_truth, extra_info["index"]) == ("sums", "72", 4)
            return {"score": len(solution_str), "acc": True, "pred": "text"}
    """)
    project.run("task.data=verl.parquet", "task.reward=[rewards.py:reward, final_number]")
    assert all(row["reward"] == len(row["completion"]) for row in project.rows("samples"))
    assert project.column("metrics", "rewards/reward/acc") == [1, 1]


def test_verls_form_has_a_deadline_for_each_sample_and_its_batch_form_works(project):
    project.write_reward("""
        import os, time
        def reward(solution_str):
            try:
                os.mkdir("first")
                time.sleep(1000)
            except FileExistsError:
                return 1
        def batch(data_sources, solution_strs, ground_truths, extra_infos):
            return [{"score": truth} for truth in ground_truths]
    """)
    overrides = ["task.reward=[rewards.py:reward, rewards.py:batch]", "task.reward_timeout=2s"]
    project.run("train.steps=1", "task.shuffle=false", *overrides)
    [metrics] = project.rows("metrics")
    assert (metrics["failed_samples"], metrics["rewards/batch"]) == (1, 1.5)


def test_a_reward_may_spawn_a_pool(project):
    project.write_reward("""
        import multiprocessing
        def double(x): return 2 * x
        def reward(completions, **_):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return pool.map(double, [4] * len(completions))
    """)
    assert "reward  8.0" in project.check()


def test_an_edit_during_a_run_does_not_change_the_reward(project):
    project.write_reward("""
        import os
        def reward(completions, answer, **_):
            with open(__file__, "w") as file:
                file.write("def reward(completions, **_): return [100] * len(completions)")
            if answer[0] == 0:
                os._exit(1)
            return [1] * len(completions)
    """)
    project.run("task.shuffle=false", "task.reward_processes=1")
    assert project.column("metrics", "reward") == [1, 1]


def test_a_sample_whose_reward_is_no_number_is_counted_and_teaches_nothing(project):
    project.write_rows([{"prompt": "a", "kind": kind} for kind in range(4)])
    project.write_reward("""
        def reward(kind, **_):
            return [-1, -1, [None, float("nan"), float("inf"), "1"][kind[0]], -1]
    """)
    output = project.run("train.groups_per_step=1", "train.steps=4")
    for row in project.rows("metrics"):
        assert (row["failed_samples"], row["reward"], row["grad_norm"]) == (1, -1, 0)
    assert "it returned nan, not a finite number" in output
    assert "over all steps, 4 samples failed" in output
    assert "the groups taught nothing" in output


def test_rewards_run_at_once_and_the_queue_does_not_count_against_them(project):
    project.write_reward("""
        import os, pathlib, time
        def reward(completions, **_):
            pathlib.Path(f"pid{os.getpid()}").touch()
            while len(list(pathlib.Path().glob("pid*"))) < 2:
                time.sleep(0.01)
            time.sleep(0.5)
            return [0] * len(completions)
    """)
    overrides = ["task.reward_processes=2", "task.reward_timeout=3s", "deadlines.heartbeat=3s"]
    project.run("train.steps=1", "train.groups_per_step=16", *overrides)
    assert set(project.column("ledger", "outcome")) == {"trained"}
    assert len(list(project.folder.glob("pid*"))) == 2


def test_a_reward_that_loops_crashes_or_prints_does_not_stop_the_trial(project):
    project.write_reward("""
        import os, pathlib, signal, subprocess, sys
        def reward(completions, answer, trainer_state, **_):
            if answer[0] == 0:
                child = subprocess.Popen(["sleep", "1000"], start_new_session=True)
                pathlib.Path("pids").write_text(f"{os.getpid()} {child.pid}")
                while True:
                    pass
            if answer[0] == 1:
                os.kill(os.getpid(), signal.SIGKILL)
            if answer[0] == 2:
                sys.exit("leaving")
            if answer[0] == 3:
                print("x" * 2**20)
            if trainer_state.global_step == 1:
                pids = pathlib.Path("pids").read_text().split()
                assert not any(os.path.exists(f"/proc/{pid}") for pid in pids)
            return [1] * len(completions)
    """)
    output = project.run("task.shuffle=false", "task.reward_timeout=2s")
    assert {row["prompt"]: row["reason"] for row in project.rows("ledger") if "reason" in row} == {
        0: "the reward reward failed: it was killed after 2s (task.reward_timeout)",
        1: "the reward reward failed: its process ended with status 137",
        2: "the reward reward failed: SystemExit: leaving",
    }
    assert project.column("metrics", "failed_groups") == [3, 0]
    assert "xxxx" not in output


def test_a_reward_that_always_raises_shows_its_traceback_and_ends_the_run(project):
    project.write_reward("def reward(completions, **_):\n    return 1 / 0")
    output = project.run(status=1)
    assert output.count('rewards.py", line 2, in reward') == 1
    assert "32 x the reward reward failed: ZeroDivisionError" in output
    assert "ZeroDivisionError" in project.check(status=2)


def test_a_filter_that_rejects_every_second_group_leaves_full_batches(project):
    project.write_reward("""
        def reward(completions, **_): return [len(c) for c in completions]
        def keep(rewards, answer, **_): return len(rewards) == 4 and answer[0] % 2 == 0
    """)
    project.run("task.filter=rewards.py:keep", "task.shuffle=false", "train.steps=3")
    ledger = project.rows("ledger")
    assert Counter(row["step"] for row in ledger if row["outcome"] == "trained") == {
        1: 4,
        2: 4,
        3: 4,
    }
    assert all((row["outcome"] == "filtered") == (row["prompt"] % 2 == 1) for row in ledger)


def test_a_filter_that_rejects_all_ends_the_run_with_the_reasons(project):
    project.write_reward("def reward(completions, **_): return [1] * len(completions)")
    output = project.run("task.filter=mixed_rewards", "train.max_filtered_in_a_row=20", status=1)
    assert "20 x rejected by mixed_rewards" in output


def test_a_reward_may_need_the_users_own_environment(project):
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", project.folder / "env"], check=True
    )
    [packages] = project.folder.glob("env/lib/*/site-packages")
    (packages / "only_mine.py").write_text("SCORE = 0.25")
    project.write_reward("""
        import only_mine
        def reward(completions, **_): return [only_mine.SCORE] * len(completions)
    """)
    output = project.run(status=2)
    assert "No module named 'only_mine'" in output
    assert "Set task.python" in output
    project.run("task.python=env/bin/python")
    assert project.column("metrics", "reward") == [0.25, 0.25]


@pytest.mark.parametrize(
    ("source", "overrides", "message"),
    [
        ("def rewards(): ...", [], "has no function 'reward'. Did you mean 'rewards'?"),
        ("def reward(:", [], "SyntaxError"),
        ("def reward(completions, solution): ...", [], "'solution'. It can take: prompts"),
        ("def reward(**_): return 1.0", [], "it returned 1.0, not 4 rewards"),
        ("", ["task.reward=final_numbr"], "one of exact, final_number"),
        ("", ["task.python=./absent"], "task.python: cannot run"),
        ("while True: pass", ["deadlines.startup=1s"], "killed after 1s (deadlines.startup)"),
    ],
    ids=range(7),
)
def test_check_finds_a_reward_that_cannot_work(project, source, overrides, message):
    project.write_reward(source)
    assert message in project.check(*overrides, status=2)


def test_trls_own_rewards_work_and_one_that_makes_a_reward_says_so(project):
    project.write_reward("""
        from trl.rewards import get_repetition_penalty_reward
        repeats = get_repetition_penalty_reward(ngram_size=1)
    """)
    python = f"task.python={sys.executable}"
    assert "is ready" in project.check(python, "task.reward=rewards.py:repeats")
    project.write_reward("def reward(): return len")
    assert "it makes a reward, and is not one" in project.check(status=2)
