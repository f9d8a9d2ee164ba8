"""SFT through whole trials, against plain PyTorch and against TRL."""

import json

import datasets
import pytest
import torch
import trl
from trl.chat_template_utils import qwen3_5_think_chat_template

import tiny
from families import save_as_published
from harness import ENDLESS
from outcomes import assert_first_gradient_is, trained_model

ROWS = [
    {"prompt": f"say {i}:" * (i % 3 + 1), "completion": f" it is {i}" * (i % 4 + 1)}
    for i in range(12)
]
CLOSING = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}:{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content }}</s>{% endgeneration %}"
    "{% else %}{{ m.content }}</s>{% endif %}\n\n"
    "{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)
# Like Qwen3's, this template drops the thought of an answer once the user has spoken again.
FORGETFUL = CLOSING.replace(
    "{% generation %}{{ m.content }}",
    "{% generation %}{{ m.content if loop.last else m.content.split('|')[-1] }}",
)
CALL = {
    "role": "assistant",
    "tool_calls": [{"type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}],
}
UNCLIPPED = ["task.shuffle=false", "train.max_grad_norm=0"]


def chat(i):
    roles = ["user", "assistant"] * (i % 3 + 1) + ["user"] * (i % 2)
    return [{"role": role, "content": f"hm|{i} {turn}"} for turn, role in enumerate(roles)]


def save(project, template):
    model, tokenizer = tiny.model(), tiny.tokenizer(template=template)
    for part in (model, tokenizer):
        part.save_pretrained(project.folder / "m")
    return model, tokenizer


def mean_loss(model, pairs):
    return -torch.cat([tiny.logprobs(model, *pair, 1) for pair in pairs]).mean()


def text_pairs(rows):
    encode = tiny.tokenizer().encode
    return [(encode(row["prompt"]), [*encode(row["completion"])[1:], tiny.END]) for row in rows]


def chat_pairs(tokenizer, conversations):
    def encode(text):
        return tokenizer.encode(text, add_special_tokens=False)

    return [
        (
            encode(
                tokenizer.apply_chat_template(
                    messages[:i], tokenize=False, add_generation_prompt=True
                )
            ),
            [*encode(message["content"]), tiny.END],
        )
        for messages in conversations
        for i, message in enumerate(messages)
        if message["role"] == "assistant"
    ]


@pytest.mark.parametrize(
    "settings",
    [[], ["learner.micro_batch_tokens=20", "learner.count=2", "learner.shard=true"]],
    ids=["packed", "sharded"],
)
def test_the_gradient_is_that_of_the_completions_and_no_server_starts(project, settings):
    project.use_sft(ROWS)
    output = project.run(*UNCLIPPED, "task.chat=false", "train.steps=1", *settings)
    model = tiny.model()
    assert_first_gradient_is(project, model, mean_loss(model, text_pairs(ROWS[:4])))
    assert "step 1/1  loss " in output and not project.log("generation-0")
    assert not {"reward", "logprob_gap", "staleness"} & project.rows("metrics")[0].keys()
    assert project.rows("samples")[0]["completion"] == " it is 0</s>"


@pytest.mark.parametrize("template", [CLOSING, FORGETFUL], ids=["one path", "branches"])
def test_every_answer_is_trained_and_scored_after_its_own_prompt(project, template):
    model, tokenizer = save(project, template)
    conversations = [chat(i) for i in range(4)]
    project.use_sft([{"messages": each} for each in conversations])
    project.run(
        *UNCLIPPED,
        "model.path=m",
        "train.steps=1",
        "task.eval_data=data.jsonl",
        "generation.long_prompt_tokens=16",
    )
    pairs = chat_pairs(tokenizer, conversations)
    before, after = project.rows("eval")
    assert before["loss"] == pytest.approx(mean_loss(model, pairs).item(), abs=1e-5)
    assert after["loss"] == pytest.approx(mean_loss(trained_model(project), pairs).item(), abs=1e-5)
    assert before["tokens"] == sum(len(answer) for _, answer in pairs) and "reward" not in before
    assert_first_gradient_is(project, model, mean_loss(model, pairs))
    again = json.loads(project.sluice("eval", "e/t", "--step=best").splitlines()[-1])
    assert again["loss"] == pytest.approx(after["loss"], abs=1e-5)


@pytest.mark.parametrize("form", ["text", "messages"])
def test_three_updates_are_trls(project, form):
    model, tokenizer = save(project, CLOSING)
    rows = ROWS if form == "text" else [{"messages": chat(i)} for i in range(12)]
    project.use_sft(rows)
    chat_setting = f"task.chat={'false' if form == 'text' else 'auto'}"
    project.run(
        "model.path=m",
        "task.shuffle=false",
        "train.steps=3",
        "train.adam_epsilon=1e-4",
        chat_setting,
    )
    arguments = trl.SFTConfig(
        output_dir=project.folder / "trl",
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        report_to="none",
        save_strategy="no",
        per_device_train_batch_size=4,
        max_steps=3,
        learning_rate=0.001,
        lr_scheduler_type="constant",
        adam_epsilon=1e-4,
        train_sampling_strategy="sequential",
        assistant_only_loss=form == "messages",
    )
    data = datasets.Dataset.from_list(rows)
    trl.SFTTrainer(model, arguments, train_dataset=data, processing_class=tokenizer).train()
    torch.testing.assert_close(
        trained_model(project).state_dict(), model.state_dict(), rtol=0, atol=1e-5
    )


@pytest.mark.parametrize("family", ["qwen3_5_moe_text", "gemma3_text"])
def test_a_reward_scores_samples_beside_the_held_out_loss(project, family):
    model = save_as_published(family, project.folder / "m")
    project.use_sft(ROWS)
    project.write_reward(
        "def reward(completion_ids, **_): return [len(ids) for ids in completion_ids]"
    )
    project.run(
        *["model.path=m", "task.chat=false", "task.eval_data=data.jsonl", "train.steps=1"],
        *["task.reward=rewards.py:reward", "eval.max_new_tokens=3", "generation.token_budget=7"],
    )
    before = project.rows("eval")[0]
    assert before["loss"] == pytest.approx(mean_loss(model, text_pairs(ROWS)).item(), abs=1e-4)
    assert 1 < before["reward"] <= 3


def trained_texts(project, template, conversations, special=()):
    tokenizer = tiny.tokenizer(template=template)
    tokenizer.add_tokens(list(special), special_tokens=True)
    for part in (tiny.model(vocab_size=len(tokenizer), max_position_embeddings=1024), tokenizer):
        part.save_pretrained(project.folder / "m")
    project.use_sft([{"messages": each} for each in conversations])
    project.run(
        *UNCLIPPED, "model.path=m", "train.groups_per_step=1", f"train.steps={len(conversations)}"
    )
    return project.column("samples", "completion")


def answered(text, **more):
    return [{"role": "user", "content": "?"}, {"role": "assistant", "content": text} | more]


def test_an_answer_may_end_with_special_tokens_of_its_own(project):
    rows = [answered("<a><b>"), [*answered("bad", weight=0), *answered("go <b>")]]
    texts = trained_texts(project, CLOSING, rows, ["<a>", "<b>"])
    assert texts == ["<a><b></s>", "go <b></s>"]
    assert trained_model(project).generation_config.eos_token_id in (tiny.END, [tiny.END])
    assert project.column("metrics", "tokens") == [3, 5]


def test_a_thought_is_trained_although_the_template_drops_it(project):
    """DeepSeek-R1's template opens a thought in the prompt, and shows none in an answer."""
    template = (
        "{% for m in messages %}{{ m.role }}:{{ m.content.split('</think>')[-1] }}</s>{% endfor %}"
        "{% if add_generation_prompt %}assistant:<think>\n{% endif %}"
    )
    rows = [answered("<think>\nWhy\n</think>\n\nSo"), answered("So", reasoning_content="Why")]
    assert trained_texts(project, template, rows) == ["Why\n</think>\n\nSo</s>"] * 2


def test_a_tool_calls_arguments_may_be_json_text(project):
    rows = [[*chat(0)[:1], CALL, {"role": "tool", "content": "2"}, answered("Two")[1]]]
    special = ["<|im_start|>", "<|im_end|>"]
    [text] = trained_texts(project, qwen3_5_think_chat_template, rows, special)
    assert text.endswith("Two<|im_end|>")
    assert project.column("metrics", "tokens")[0] > len("<function=add><parameter=a>1</parameter>")


def test_kills_leave_each_row_once(project):
    project.use_sft(ROWS)
    launcher = project.start(ENDLESS, "checkpoint.every=3")
    for name in ("rollout-0", "learner-0", "manager"):
        project.train_on(4)
        project.actor(name).kill()
    project.train_on(8)
    assert "no generation servers" in project.sluice("scale", "e/t", "generation=2", status=2)
    project.stop(launcher)
    project.finish_history(len(ROWS))
    losses = project.column("metrics", "loss")
    assert losses[-1] < losses[0] - 1


@pytest.mark.parametrize(
    ("row", "settings", "message"),
    [
        ({"prompt": "a"}, [], "row 1 (line 2): 'completion' is empty or missing"),
        ({"messages": [*chat(0)[:1], CALL]}, [], "leaves out its 'tool_calls'"),
        ({"messages": chat(0)[:1]}, [], "no message with the role 'assistant'"),
        ({"prompt": "a", "completion": {"b": 1}}, [], "must be text or a list of messages"),
        ({"prompt": "a", "completion": "b" * 300}, [], "1 of 2 examples are over 256 tokens"),
        (ROWS[1], ["sampling.temperature=0.5"], "sampling.temperature has no part in"),
        (ROWS[1], ["task.reward=exact"], "task.reward has no part in"),
        (
            ROWS[1],
            ["task.reward=exact", "task.eval_data=data.jsonl"],
            "eval.max_new_tokens is required",
        ),
        (ROWS[1], ["generation.count=2"], "starts a server only to evaluate"),
    ],
)
def test_mistakes_are_named(project, row, settings, message):
    project.use_sft([ROWS[0], row])
    assert message in project.check(*settings, status=2)
