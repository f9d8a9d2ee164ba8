"""A reward belongs to its own sample, and gets what its author's library would give it."""

import json
import signal
import sys
from textwrap import dedent

import pytest
import transformers
from trl.chat_template_utils import parse_response

import tiny
from harness import ROOT, wait_until
from sluice_scorer import builtin

MESSAGES = [{"role": "user", "content": "hi"}]
RECORD = """
import json
def record(value):
    with open("seen.jsonl", "a") as file:
        print(json.dumps(value), file=file)
"""
ONE_GROUP = ["train.steps=1", "train.groups_per_step=1"]
OPENS_A_THOUGHT = tiny.TEMPLATE.replace("assistant:", "assistant:<think>\n")


def seen(project):
    return [json.loads(line) for line in (project.folder / "seen.jsonl").read_text().splitlines()]


def saying(project, text, **options):
    """Saves a model that answers every turn with `text`, and returns the setting that names it."""
    for part in tiny.model_that_says(text, **options):
        part.save_pretrained(project.folder / "m")
    return "model.path=m"


@pytest.mark.parametrize(
    ("in_child", "status"),
    [("1 / 0", 1), ("sys.exit(0)", 0), ("sys.exit(3)", 3), ("return [-50] * 4", 0)],
)
def test_a_forked_child_never_answers_and_ends_as_a_script_would(project, in_child, status):
    project.write_reward(f"""
        import os, sys
        def reward(answer, **_):
            if (child := os.fork()) == 0:
                {in_child}
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == {status}
            return answer
    """)
    project.run("task.reward_processes=1", "task.shuffle=false")
    assert project.column("metrics", "reward") == [1.5, 5.5]
    assert project.column("metrics", "failed_samples") == [0, 0]


def test_a_child_forked_by_an_import_or_an_environment_never_answers(project):
    (project.folder / "game.py").write_text(
        dedent("""
        import os
        def fork():
            if child := os.fork():
                os.waitpid(child, 0)
            return child
        fork()
        class Game:
            def reset(self): ...
            def step(self, text): return "", 1 if fork() else -50, True
    """)
    )
    project.run("task.environment=game.py:Game", "task.reward=null")
    assert project.column("metrics", "reward") == [1, 1]


def test_a_python_that_prints_before_it_starts_works(project):
    wrapper = project.folder / "python"
    wrapper.write_text(
        f'#!/bin/sh\necho "Loading modules"\nprintf "..."\nexec "{sys.executable}" "$@"'
    )
    wrapper.chmod(0o755)
    project.run("task.python=./python")
    assert "Loading modules" in project.log("worker-0")


# The first sample that it meets is the bad one. Each other one scores the size of its call.
ONE_BAD_SAMPLE = """
import os, pathlib, time
def reward(completion_ids, **_):
    mark = pathlib.Path("bad")
    if not mark.exists():
        mark.write_text(str(completion_ids[0]))
    if mark.read_text() in map(str, completion_ids):
        {}
    return [len(completion_ids)] * len(completion_ids)
"""


@pytest.mark.parametrize("fault", ["1 / 0", "time.sleep(1000)", "os._exit(1)"])
def test_one_sample_fails_alone_and_the_others_are_scored_together(project, fault):
    project.write_reward(ONE_BAD_SAMPLE.format(fault))
    project.run(*ONE_GROUP, "sampling.group_size=8", "task.reward_timeout=3s")
    [metrics] = project.rows("metrics")
    assert (metrics["failed_samples"], metrics["failed_groups"], metrics["reward"]) == (1, 0, 7)


def test_scores_of_samples_alone_are_never_trained_in_the_place_of_a_groups(project):
    project.write_reward("def reward(completions): return [1 / (len(completions) == 1)]")
    assert "ZeroDivisionError" in project.run("train.max_failed_in_a_row=2", status=1)
    assert not project.rows("metrics")


def test_a_failure_may_be_given_a_reward_unless_the_whole_group_has_failed(project):
    project.write_reward(ONE_BAD_SAMPLE.format("1 / 0"))
    assert "ZeroDivisionError" in project.run(*ONE_GROUP, "task.failure_reward=-1")
    assert project.column("samples", "reward") == [-1, 3, 3, 3]
    assert project.column("metrics", "rewards/failures") == [0.25]
    project.write_reward("def reward(**_): 1 / 0")
    project.resume("train.steps=2", "train.max_failed_in_a_row=2", status=1)


def test_a_pause_of_the_whole_job_does_not_count_against_a_reward(project):
    project.write_reward("""
        import os, pathlib, time
        def reward(completions, **_):
            with open("calls", "a") as file:
                file.write(".")
            while not os.path.exists("go on"):
                time.sleep(0.01)
            return [1] * len(completions)
    """)
    launcher = project.start(*ONE_GROUP, "task.reward_timeout=4s")
    wait_until((project.folder / "calls").exists)
    job = project.processes()
    for process in job:
        process.send_signal(signal.SIGSTOP)
    with pytest.raises(AssertionError):  # The pause is the input here, and so it is a time.
        wait_until(lambda: False, seconds=6)
    for process in job:
        process.send_signal(signal.SIGCONT)
    project.status()
    (project.folder / "go on").touch()
    project.finish(launcher)
    assert (project.folder / "calls").read_text() == "."


def test_verls_form_gets_the_ground_truth_unless_another_column_is_named(project):
    row = {"prompt": MESSAGES, "reward_model": {"ground_truth": "72"}}
    project.write_rows([row | {"answer": "Eight nines are 72. #### 72"}, row | {"answer": None}])
    project.write_reward(
        RECORD + "def reward(solution_str, ground_truth): record(ground_truth); return 1"
    )
    project.run("train.steps=1", "train.groups_per_step=2")
    assert set(seen(project)) == {"72"}
    project.resume("train.steps=2", "task.answer_field=answer")
    assert set(seen(project)[8:]) == {"72", "Eight nines are 72. #### 72"}


def test_a_null_answer_falls_through_for_the_built_in_rewards(project):
    project.write_rows([{"prompt": "a", "answer": None, "reward_model": {"ground_truth": "72"}}])
    project.run(*ONE_GROUP, saying(project, "72"), "task.reward=exact")
    assert project.column("metrics", "reward") == [1]


def test_numbers_as_latex_writes_them_are_scored(project):
    project.write_rows([{"prompt": "a", "answer": 4250}, {"prompt": "a", "answer": 250}])
    model = saying(project, r"\boxed{4{,}250}")
    project.run(model, "task.reward=final_number", "task.shuffle=false", "train.groups_per_step=1")
    assert project.column("metrics", "reward") == [1, 0]


@pytest.mark.parametrize(
    ("text", "options", "right"),
    [
        ("<think>hmm</think>7", {}, 1),
        ("<think>hmm</think>\n\n7", {"special": ["<think>", "</think>"]}, 1),
        ("or 8</think>7", {"template": OPENS_A_THOUGHT}, 1),
        ("7", {"template": OPENS_A_THOUGHT}, 0),
        ("<think>7", {}, 0),
    ],
    ids=["tags", "special tokens", "opened by the prompt", "never closed", "cut off"],
)
def test_the_text_after_the_thought_is_judged(project, text, options, right):
    project.write_rows([{"prompt": "a", "answer": 7, "secret": "7"}])
    game = f"task.environment={ROOT}/configs/guess/game.py:Guess"
    settings = [*ONE_GROUP, saying(project, text, **options), "task.reward=[exact, final_number]"]
    project.run(*settings)
    assert project.column("metrics", "reward") == [2 * right]
    project.trial = project.trial.with_name("game")
    project.run(*settings, game, "task.max_turns=1", "trial=game")
    assert project.column("metrics", "reward") == [3 * right]


def test_with_tools_the_thought_is_reasoning_content_and_makes_no_call(project):
    thought = 'Maybe <tool_call>{"name": "add", "arguments": {}}</tool_call> or not'
    project.write_reward(
        RECORD + "def add():\n 'Adds.'\n record('called')\n"
        "def reward(completions): record(completions[0]); return [0] * 4"
    )
    settings = [*ONE_GROUP, "task.tools=rewards.py:add", "task.system_prompt=Use add"]
    settings += ["sampling.max_new_tokens=100"]
    project.run(*settings, saying(project, f"<think>{thought}</think>7"))
    project.run(*settings, saying(project, thought, template=OPENS_A_THOUGHT), "trial=cut")
    message = {"role": "assistant", "reasoning_content": thought}
    assert seen(project) == [[message | {"content": "7"}], [message | {"content": ""}]]


def test_a_tokenizer_that_parses_responses_gives_trls_messages(project):
    model = saying(project, "<think>hmm</think>7")
    tokenizer = transformers.AutoTokenizer.from_pretrained(project.folder / "m")
    thought = {"open": "<think>", "close": "</think>", "content": "text"}
    fields = {"reasoning_content": thought, "content": {"close": "</s>", "content": "text"}}
    tokenizer.response_template = {
        "defaults": {"role": "assistant"},
        "start_anchor": "assistant:",
        "fields": fields,
    }
    tokenizer.save_pretrained(project.folder / "m")
    project.write_rows([{"prompt": MESSAGES}])
    project.write_reward(
        RECORD + "def reward(completions, completion_ids):\n"
        " record([completions[0], completion_ids[0]]); return [0] * 4"
    )
    project.run(*ONE_GROUP, model)
    [[completion, ids]] = seen(project)
    prefix = tokenizer.apply_chat_template(MESSAGES, add_generation_prompt=True).input_ids
    assert completion == [parse_response(tokenizer, ids, prefix=prefix)]
    assert completion[0]["reasoning_content"] == "hmm"


def test_verls_form_gets_a_whole_episode_its_turns_and_its_kwargs(project):
    project.write_rows([{"prompt": "a", "secret": "1", "extra_info": {"index": 4}}])
    project.write_reward(
        RECORD + "def reward(solution_str, extra_info, scale, words):\n"
        " record([solution_str, extra_info, scale, words]); return 0"
    )
    game = [f"task.environment={ROOT}/configs/guess/game.py:Guess", "task.max_turns=2"]
    settings = [*ONE_GROUP, *game, saying(project, "7"), "sampling.max_new_tokens=100"]
    assert "kwargs: {name: value}" in project.check(*settings, status=2)
    kwargs = "{scale: .5, words: [n, '42', 'no', 7, {b: true}]}"
    project.run(*settings, f"task.reward={{function: rewards.py:reward, kwargs: {kwargs}}}")
    project.resume("train.steps=2")
    extra_info = {"index": 4, "num_turns": 4, "rollout_reward_scores": {}}
    assert (
        seen(project)
        == [["7\nuser: -\nassistant:7", extra_info, 0.5, ["n", "42", "no", 7, {"b": True}]]] * 8
    )


def test_the_trainers_state_has_the_epoch_and_the_steps_that_epochs_come_to(project):
    project.write_reward("""
        def reward(trainer_state, **_):
            assert (trainer_state.max_steps, trainer_state.num_train_epochs) == (4, 2)
            return [trainer_state.epoch] * 4
    """)
    settings = ["train.steps=null", "train.epochs=2", "train.groups_per_step=8"]
    project.check(*settings)
    project.run(*settings)
    assert project.column("metrics", "reward") == [0, 0.5, 1, 1.5]


def test_a_chat_reward_on_text_prompts_is_told_of_the_setting_that_gives_messages(project):
    project.write_reward("""
        def reward(prompts, completions):
            lengths = [len(completion[0]["content"]) for completion in completions]
            assert [message["role"] for message in prompts[0]] == ["system", "user"]
            return lengths
    """)
    output = project.check("task.system_prompt=Be brief", status=2)
    assert "prompts are text" in output
    assert "Set task.conversational to true" in output
    project.run("task.system_prompt=Be brief", "task.conversational=true")
    assert project.column("metrics", "failed_samples") == [0, 0]


@pytest.mark.parametrize(
    ("text", "answer", "right"),
    [
        (r"So it is $\boxed{\frac{\sqrt{2}}{2}}$.", r"1/\sqrt{2}", 1),
        (r"$\boxed{\sqrt{2}}$", r"1/\sqrt{2}", 0),
        (r"\boxed{0.5}", r"Halve $1$ to get $\boxed{\frac12}$.", 1),
        ("The answer is 1,250", "Half of 2,500\n#### 1250", 1),
        (r"\boxed{0.00001}", 1e-05, 1),
        ("I do not know", 3, 0),
    ],
)
def test_math_verify_compares_values_and_not_spellings(text, answer, right):
    assert builtin.math_verify(text, answer) == right


def test_math_verify_scores_a_trial(project):
    project.write_rows([{"prompt": "a", "answer": "2/4"}])
    project.run(*ONE_GROUP, saying(project, r"\boxed{0.5}"), "task.reward=math_verify")
    assert project.column("metrics", "reward") == [1]
