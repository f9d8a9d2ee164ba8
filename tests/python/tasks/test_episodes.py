"""Episodes of several turns, against an environment or with tools."""

import json
from textwrap import dedent
from typing import Literal

import pytest
import torch
from transformers.utils import get_json_schema
from trl.chat_template_utils import (
    gemma3_chat_template,
    qwen3_5_template,
    qwen3_5_think_chat_template,
)

import tiny
from harness import ROOT, wait_until
from outcomes import RECORDING_REWARD, recorded_groups, trained_model
from sluice_scorer.tool_schemas import schema_of
from sluice_worker.chat.thoughts import split_thought
from sluice_worker.chat.tool_calls import find_known_calls
from sluice_worker.chat.turn_codec import TurnCodec
from sluice_worker.errors import UserError

TEMPLATE = "{% for tool in tools or [] %}{{ tool.function.name }};{% endfor %}" + tiny.TEMPLATE
RESULTS = {
    '{"name": "add", "arguments": {"a": 1, "b": 2}}': "3",
    '{"name": "add", "arguments": {"a": 1, "b": "x"}}': "Error: ValueError: no",
    '{"name": "sub", "arguments": {}}': "Error: there is no tool 'sub', only add",
}
CALLS = {f"<tool_call>{call}</tool_call>": result for call, result in RESULTS.items()}
TOOL = """
def add(a: int, b: int):
    "Adds."
    if b == "x":
        raise ValueError("no")
    return a + b
"""
# Each row says what its environment does at its second step.
GAME = """
import os, time
class Game:
    def reset(self, answer, second="", **_):
        self.steps, self.second = 0, second or ""
        return f"game {answer}"
    async def step(self, text):
        self.steps += 1
        if self.steps == 2:
            exec(self.second)
        return f"step {self.steps}", len(text) % 3, self.steps == 3
    def close(self):
        with open("closed", "a") as file:
            file.write(".")
"""
PLAY = [
    "task.environment=game.py:Game",
    "sampling.max_turn_tokens=3",
    "sampling.max_new_tokens=100",
]


@pytest.fixture
def game(project):
    (project.folder / "game.py").write_text(GAME)


def tool_user(project):
    """A model for which each call is one token, and which nearly always writes one or stops."""
    tokenizer = tiny.tokenizer(template=TEMPLATE)
    tokenizer.add_tokens(list(CALLS), special_tokens=True)
    model = tiny.model(attention_bias=True, vocab_size=len(tokenizer))
    with torch.no_grad():
        model.model.layers[-1].self_attn.o_proj.bias[0] = 20
        model.lm_head.weight[[tiny.END, -1, -2, -3], 0] = 2
    for part in (model, tokenizer):
        part.save_pretrained(project.folder / "m")
    return model, tokenizer


def test_tools_answer_through_the_template_and_their_tokens_get_no_gradient(project):
    model, tokenizer = tool_user(project)
    project.write_reward(RECORDING_REWARD + TOOL)
    project.run(
        *["model.path=m", "task.tools=rewards.py:add", "task.max_turns=3", "train.steps=1"],
        *["sampling.max_turn_tokens=1", "sampling.max_new_tokens=200", "train.max_grad_norm=0"],
        *["train.lr=0.01", "train.adam_epsilon=0.01", "learner.micro_batch_tokens=150"],
    )
    losses, results = [], set()
    for group in recorded_groups(project):
        chat = [{"role": "user", "content": group["text"]}]
        text = tokenizer.apply_chat_template(
            chat, tools=[{"function": {"name": "add"}}], tokenize=False, add_generation_prompt=True
        )
        prompt = tokenizer.encode(text, add_special_tokens=False)
        rewards = torch.tensor(group["rewards"])
        advantages = (rewards - rewards.mean()) / (rewards.std() + 1e-6)
        for ids, messages, advantage in zip(
            group["samples"], group["completions"], advantages, strict=True
        ):
            turns = [0]
            for message in messages[1::2]:
                assert message["content"] == CALLS[tokenizer.decode(ids[turns[-1]])]
                results.add(message["content"])
                reply = tokenizer.encode(
                    f"\ntool: {message['content']}\nassistant:", add_special_tokens=False
                )
                assert ids[turns[-1] + 1 :][: len(reply)] == reply
                turns.append(turns[-1] + 1 + len(reply))
            assert len(ids) == turns[-1] + 1 and len(turns) <= 3
            losses.append(-advantage * tiny.logprobs(model, prompt, ids, 1)[turns])
    assert results == set(RESULTS.values())
    torch.cat(losses).mean().backward()
    torch.optim.AdamW(model.parameters(), lr=0.01, eps=0.01, weight_decay=0).step()
    torch.testing.assert_close(
        trained_model(project).state_dict(), model.state_dict(), rtol=0, atol=2e-5
    )
    [metrics] = project.rows("metrics")
    assert metrics["tokens"] == len(torch.cat(losses)) == 16 * metrics["episodes/turns"]
    assert metrics["logprob_gap"] < 1e-4
    assert 0 < metrics["episodes/tool_errors"] < metrics["episodes/tool_calls"]
    assert metrics["episodes/cut_short"] > 0


COUNTER = """
class Counter:
    def reset(self, answer, **_):
        self.total, self.lock = answer, __import__("threading").Lock()
        return f"start at {answer}"
    def add(self, a: int, b: int) -> int:
        "Adds to the total."
        self.total += a + b
        return self.total
    def get_reward(self):
        return self.total
def reward(environments, **_):
    return [100 * environment.total for environment in environments]
"""


def test_a_class_in_trls_style_has_its_methods_as_tools_and_its_own_state(project):
    tool_user(project)
    project.write_reward(COUNTER)
    settings = ["model.path=m", "task.environment=rewards.py:Counter", "train.steps=1"]
    project.run(
        *settings, "sampling.max_turn_tokens=1", "sampling.max_new_tokens=200", "task.max_turns=3"
    )
    [metrics] = project.rows("metrics")
    assert metrics["rewards/reward"] == 100 * metrics["rewards/environment"]
    assert metrics["logprob_gap"] < 1e-4 and metrics["failed_samples"] == 0
    assert metrics["episodes/tool_calls"] > metrics["episodes/tool_errors"]
    for sample in project.rows("samples"):
        [messages] = sample["conversations"]
        assert sample["prompt_text"].startswith("add;")
        assert messages[0]["content"].endswith(f"\nstart at {sample['prompt']}")
        totals = [
            int(m["content"]) for m in messages if m["role"] == "tool" and m["content"].isdigit()
        ]
        assert totals == [sample["prompt"] + 3 * count for count in range(1, len(totals) + 1)]
        assert sample["reward"] == 101 * (sample["prompt"] + 3 * len(totals))

    project.write_reward(COUNTER.replace("get_reward", "_hidden"))
    assert "task.reward is required" in project.check(*settings, "task.reward=null", status=2)
    project.write_reward(GAME + TOOL)
    both = ["task.environment=rewards.py:Game", "task.tools=rewards.py:add", "task.reward=null"]
    assert "its step answers every turn" in project.check(*both, status=2)


def test_a_tool_that_hangs_is_an_error_that_the_model_reads(project):
    tool_user(project)
    project.write_reward(RECORDING_REWARD + "def add(a, b):\n 'Hangs.'\n while True: pass")
    project.run(
        *["model.path=m", "task.tools=rewards.py:add", "task.reward_timeout=1s", "train.steps=1"],
        *[
            "sampling.max_turn_tokens=1",
            "sampling.max_new_tokens=200",
            "task.max_turns=2",
            "train.groups_per_step=1",
        ],
    )
    assert "Error: it was killed after 1s" in json.dumps(recorded_groups(project))


def test_the_guessing_example_learns_from_its_replies(project):
    project.run("experiment=e", "trial=t", config=ROOT / "configs" / "guess.yaml")
    rewards = project.column("eval", "reward")
    assert rewards[0] <= 3 / 7 < rewards[-1]
    project.check_history(7)


def test_an_environments_rewards_add_up_and_its_failure_is_never_a_zero(project, game):
    faults = ["", "1 / 0", "os._exit(1)", "time.sleep(1000)"]
    rows = [
        {"prompt": "play", "answer": i, "second": second} for i, second in enumerate([*faults, ""])
    ]
    project.write_rows(rows)
    project.write_reward(RECORDING_REWARD.replace("return rewards", "return [10] * len(rewards)"))
    output = project.run(
        *PLAY,
        "task.shuffle=false",
        "task.reward_timeout=2s",
        "train.steps=1",
        "train.groups_per_step=2",
    )
    assert "row 1: the environment's step failed: ZeroDivisionError" in output
    outcomes = {row["prompt"]: row["outcome"] for row in project.rows("ledger")}
    assert outcomes == {0: "trained", 1: "failed", 2: "failed", 3: "failed", 4: "trained"}
    whole = [
        each
        for group in recorded_groups(project)
        for each in group["completions"]
        if len(each) == 5
    ]
    assert [message["content"] for message in whole[0][1::2]] == ["step 1", "step 2"]
    total = sum(len(message["content"]) % 3 for each in whole for message in each[::2])
    [metrics] = project.rows("metrics")
    assert metrics["reward"] == 10 + metrics["rewards/environment"] == 10 + total / 8
    assert "play\ngame" in project.rows("samples")[0]["prompt_text"]
    assert len((project.folder / "closed").read_text()) == 12  # Those whose process lived.


@pytest.mark.parametrize(
    "limit", ["task.max_turns=2", "sampling.max_new_tokens=40", "task.episode_timeout=500ms"]
)
def test_a_limit_ends_an_episode_which_is_trained_as_it_stands(project, game, limit):
    project.write_rows([{"prompt": "play", "answer": 0, "second": "time.sleep(0.5)"}])
    project.run(*PLAY, limit, "task.reward=null", "train.steps=1", "train.groups_per_step=1")
    [metrics] = project.rows("metrics")
    assert (
        metrics["episodes/turns"],
        metrics["episodes/cut_short"],
        metrics["failed_samples"],
    ) == (2, 1, 0)


def test_an_episode_spans_versions_and_a_kill_in_it_loses_no_prompt(project, game):
    wait = "open('waiting', 'w')\nwhile os.path.exists('hold'): time.sleep(0.01)"
    rows = [{"prompt": "play", "answer": i, "second": "" if i else wait} for i in range(20)]
    project.write_rows(rows)
    hold, waiting = project.folder / "hold", project.folder / "waiting"
    hold.touch()
    settings = [
        "task.shuffle=false",
        "sampling.group_size=2",
        "train.groups_per_step=2",
        "rollout.max_concurrent=2",
    ]
    launcher = project.start(
        *PLAY, *settings, "train.steps=10", "train.max_staleness=9", "task.reward_timeout=10m"
    )
    for name in ("rollout-0", "generation-0"):
        wait_until(waiting.exists)
        project.actor(name).kill()
        wait_until(lambda name=name: f"Replacing {name}" in project.log("supervisor"))
        waiting.unlink()
    wait_until(waiting.exists)
    project.train_on()
    hold.unlink()
    project.finish(launcher)
    project.check_history(20)
    assert set(project.column("ledger", "outcome")) == {"trained"}
    [slow] = [row for row in project.rows("ledger") if row["prompt"] == 0]
    assert slow["max_version"] > slow["min_version"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('f"game {answer}"', "str(os.getpid())", "must return the same for all samples"),
        ("answer, second", "level, second", "missing 1 required positional argument: 'level'"),
        (", self.steps == 3", "", "not (text, a finite reward, True or False)"),
    ],
)
def test_check_tries_the_environment(project, old, new, message):
    (project.folder / "game.py").write_text(GAME.replace(old, new))
    assert message in project.check(*PLAY, status=2)


def test_what_reset_adds_to_a_prompt_has_room_and_is_held_to_the_limit(project):
    (project.folder / "game.py").write_text(GAME.replace('f"game {answer}"', '"x" * answer'))
    project.write_rows([{"prompt": "play", "answer": length} for length in (300, 200)])
    settings = [PLAY[0], "sampling.group_size=2", "train.groups_per_step=1", "train.steps=1"]
    assert "row 0 has 3" in project.check(*settings, status=2)
    project.run(
        *settings, "task.long_prompts=skip", "task.shuffle=false", "task.eval_data=data.jsonl"
    )
    assert {(row["skipped_prompts"], row["failed_samples"]) for row in project.rows("eval")} == {
        (1, 0)
    }
    assert project.column("ledger", "outcome") == ["filtered", "trained"]


def test_a_template_whose_calls_cannot_be_read_is_refused():
    def check(call):
        calls = "{% for c in m.tool_calls or [] %}" + call + "{% endfor %}"
        template = tiny.TEMPLATE.replace("{{ m.content }}", "{{ m.content }}" + calls)
        TurnCodec(tiny.tokenizer(template=template), {}).check("tool")

    check("<tool_call>{{ c.function | tojson }}</tool_call>")
    check("{{ c.function | tojson }}</s>")
    with pytest.raises(UserError, match="not a form that Sluice reads"):
        check("[TOOL_CALLS][{{ c.function | tojson }}]")


def test_tools_need_a_description_that_reaches_the_model(project):
    project.write_reward(RECORDING_REWARD + TOOL)
    assert "in task.system_prompt" in project.check("task.tools=rewards.py:add", status=2)
    # Phi-4-mini's template has `tools` only as a message's field, and Gemma's has no tool role.
    phis = "{% for m in messages %}{{ m.tools }}{% endfor %}" + tiny.TEMPLATE
    for template, settings, advice in (
        (phis, [], "in task.system_prompt"),
        (gemma3_chat_template, ["task.system_prompt=Add"], "task.environment can parse calls"),
    ):
        for part in (tiny.model(), tiny.tokenizer(template=template)):
            part.save_pretrained(project.folder / "m")
        tools = ["task.tools=rewards.py:add", "model.path=m"]
        assert advice in project.check(*tools, *settings, status=2)
    assert "needs a docstring" in project.check("task.tools=rewards.py:reward", status=2)
    assert "needs task.environment, task.tools" in project.check("task.max_turns=2", status=2)


def test_a_tools_schema_is_the_one_that_transformers_makes():
    def find(text: str, kinds: list[int], order: Literal["up", "down"], limit: float | None = None):
        """Finds things.

        Args:
            text: What to look
                for.
            kinds: Which.
            order: Of the results.
            limit: If any.
        """

    assert schema_of("find", find) == get_json_schema(find)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"name": "f", "parameters": {', ("", [None])),
        ('<tool_call>{"name": "now"}', ("", [{"name": "now", "arguments": {}}])),
        ("<think><tool_call>", ("", [])),
        (
            '<tool_call>{"name": "f", "arguments": {"a": "<think>"}}</tool_call>',
            ("", [{"name": "f", "arguments": {"a": "<think>"}}]),
        ),
        ("No call.", ("No call.", [])),
        ('{"name": "Ada"}', ('{"name": "Ada"}', [])),
        ('{"name": "f", "parameters": {"a": 1}}', ("", [{"name": "f", "arguments": {"a": 1}}])),
        (
            'Hm.\n<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call><tool_call>{"na',
            ("Hm.", [{"name": "f", "arguments": {}}, None]),
        ),
        ("<think><tool_call></think>No.", ("No.", [])),
    ],
)
def test_calls_are_found_in_both_forms(text, expected):
    assert find_known_calls(split_thought(text)[1]) == expected


def test_a_reply_closes_the_turn_once_and_cannot_close_its_own():
    template = dedent("""\
        {% for m in messages %}<s>{{ m.role }} {{ m.content }}</s>{% endfor %}<s>assistant """)
    tokenizer = tiny.tokenizer(template=template)
    codec, messages = TurnCodec(tokenizer, {}), [{"role": "tool", "content": "a</s>"}]
    rest = "<s>tool a< /s></s><s>assistant "
    assert tokenizer.decode(codec.encode(messages, tiny.END)) == rest
    assert tokenizer.decode(codec.encode(messages, 50)) == "</s>" + rest


def test_qwen3_5s_calls_get_their_types_from_the_tools_schema():
    def search(text: str, limit: int, exact: bool, tags: list[str], note: str | None, other=0):
        """Searches."""

    tools = [schema_of("search", search)]
    codec = TurnCodec(tiny.tokenizer(template=qwen3_5_think_chat_template), {"tools": tools})
    codec.check("tool")
    arguments = {"limit": 3, "exact": True, "tags": ["a", "1"], "note": None, "other": 0.5}
    for text in ("12", "true", "None", '"a"', "  two\nlines\n", ""):
        call = {"name": "search", "arguments": {"text": text, **arguments}}
        message = {"role": "assistant", "content": "Hm.", "tool_calls": [{"function": call}] * 2}
        turn = codec.chat([message], goes_on=False).rpartition("</think>")[2]
        assert codec.find_calls(turn.removesuffix("<|im_end|>\n")) == ("Hm.", [call, call])
    for broken in ("<parameter=text>\ncut", "stray</function>", "<parameter=a>1</function>"):
        assert codec.find_calls(f"<tool_call>\n<function=search>\n{broken}")[1] == [None]


def test_a_model_with_qwen3_5s_chat_template_calls_tools(project):
    arguments = "<parameter=a>\n1\n</parameter>\n<parameter=b>\n2\n</parameter>\n"
    turn = f"Hm.\n</think>\n\n<tool_call>\n<function=add>\n{arguments}</function>\n</tool_call>"
    for part in tiny.model_that_says(turn, template=qwen3_5_think_chat_template):
        part.save_pretrained(project.folder / "m")
    config = project.folder / "m" / "config.json"
    config.write_text(config.read_text().replace('embeddings": 256', 'embeddings": 4096'))
    (project.folder / "tools.py").write_text(TOOL)
    project.write_reward("""
        def reward(completions, **_):
            return [float(messages[1]["content"]) for messages in completions]
    """)
    project.write_rows([{"prompt": [{"role": "user", "content": "add"}]}])
    settings = ["task.max_turns=2", "sampling.max_new_tokens=150", "train.steps=1"]
    project.run("model.path=m", "task.tools=[tools.py:add]", "train.groups_per_step=1", *settings)
    assert project.column("metrics", "reward") == [3]


def test_a_response_template_says_how_calls_are_read(project):
    arguments = "<parameter=a>\n1\n</parameter><parameter=b>\n2\n</parameter>"
    call = f"<tool_call><function=add>{arguments}</tool_call>"
    model, tokenizer = tiny.model_that_says(call, template=TEMPLATE)
    tokenizer.response_template = qwen3_5_template
    for part in (model, tokenizer):
        part.save_pretrained(project.folder / "m")
    (project.folder / "tools.py").write_text(TOOL)
    project.write_reward("""
        def reward(completions, **_):
            return [float(messages[1]["content"]) for messages in completions]
    """)
    project.write_rows([{"prompt": [{"role": "user", "content": "add"}]}])
    settings = ["task.max_turns=2", "sampling.max_new_tokens=100", "train.steps=1"]
    project.run("model.path=m", "task.tools=[tools.py:add]", "train.groups_per_step=1", *settings)
    assert project.column("metrics", "reward") == [3]
