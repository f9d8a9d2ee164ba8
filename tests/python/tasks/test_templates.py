"""A prompt and the text between turns are what `transformers` and TRL make of them."""

import json
import re
from pathlib import Path

import pytest
import transformers
import trl
from tokenizers import processors

import tiny
from seeing import ROW_BY_ROW, prompts_asked

TOOL = {"type": "function", "function": {"name": "add", "parameters": {}}}
CALL = {"type": "function", "function": {"name": "add", "arguments": {"a": 1}}}
PLAYING = ["task.tools=tools.py:add", "task.max_turns=2", "sampling.max_new_tokens=100"]
RICH = (
    "{{ tools | tojson if tools }}{{ mood }}{% for m in messages %}{{ m.role }}: "
    "{% if m.content is string %}{{ m.content }}{% elif m.content %}"
    "{{ m.content | map(attribute='text') | join('+') }}{% endif %}"
    "{{ m.tool_calls | tojson if 'tool_calls' in m }}</s>{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


def user(content):
    return {"role": "user", "content": content}


def use_model(project, model, tokenizer):
    for part in (model, tokenizer):
        part.save_pretrained(project.folder / "m")
    (project.folder / "tools.py").write_text('def add():\n    "Adds."\n    return 5\n')


def test_prompts_are_those_of_trl(project):
    parts = [{"type": "text", "text": "Hi"}, {"type": "text", "text": "you"}]
    called = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    rows = [
        {"prompt": [user("Add 2 and 3"), {"role": "assistant", "content": "Let me see"}]},
        {"prompt": [user("a")], "tools": [TOOL]},
        {"prompt": [user("b")], "chat_template_kwargs": {"mood": "glad"}},
        {"prompt": [user(parts)]},
        {"prompt": [user("c"), called, {"role": "tool", "content": "5"}]},
    ]
    tokenizer = tiny.tokenizer(template=RICH)
    use_model(project, tiny.model(), tokenizer)
    project.write_rows([*rows, rows[1] | {"tools": json.dumps([TOOL])}])
    project.run("model.path=m", *ROW_BY_ROW)
    expected = [trl.apply_chat_template(row, tokenizer, row.get("tools"))["prompt"] for row in rows]
    assert prompts_asked(project) == [*expected, expected[1]]
    assert expected[0].endswith("Let me see")


def test_a_template_for_text_gets_parts_and_nulls_as_text(project):
    called = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    project.write_rows([{"prompt": [user([{"type": "text", "text": "Hi"}]), called]}])
    project.run(*ROW_BY_ROW)
    assert prompts_asked(project) == ["<s>user: Hi\nassistant: \nassistant:"]
    project.write_rows([{"prompt": [user([{"type": "image", "url": "a.png"}])]}])
    assert "text as content" in project.check(status=2)


@pytest.mark.parametrize("name", ["qwen3", "llama3_1", "qwen2_5"])
def test_published_templates_show_text_parts_as_text(project, name):
    template = (Path(trl.__file__).parent / "chat_templates" / f"{name}.jinja").read_text()
    use_model(project, tiny.model(max_position_embeddings=1024), tiny.tokenizer(template=template))
    texts = [[user("2+2?")], [user("2+2?"), {"role": "assistant", "content": "Let me see"}]]
    parts = [
        [m | {"content": [{"type": "text", "text": m["content"]}]} for m in each] for each in texts
    ]
    project.write_rows([{"prompt": prompt} for prompt in texts + parts])
    project.run("model.path=m", *ROW_BY_ROW)
    assert prompts_asked(project)[2:] == prompts_asked(project)[:2]


def test_the_tools_that_can_be_called_are_those_shown(project):
    tokenizer = tiny.tokenizer(template="{{ tools | tojson }}" + tiny.TEMPLATE)
    use_model(project, tiny.model(max_position_embeddings=1024), tokenizer)
    project.write_rows([{"prompt": "a", "tools": [json.dumps({"name": "weather"})]}])
    project.run("model.path=m", *PLAYING)
    assert "Adds." in prompts_asked(project)[0]
    project.resume("train.steps=3", "task.tools=[]", "task.max_turns=8")
    assert prompts_asked(project)[-1].startswith('[{"name": "weather"}]')


def test_a_thought_that_a_begun_answer_opened_is_no_answer(project):
    use_model(project, *tiny.model_that_says("7"))
    begun = [{"role": "assistant", "content": text} for text in ("<think>It is ", "It is ")]
    project.write_rows([{"prompt": [user("?"), each], "answer": 7} for each in begun])
    project.run("model.path=m", "task.reward=exact", *ROW_BY_ROW)
    assert project.column("metrics", "reward") == [0, 1]


def test_a_plain_prompt_gets_no_end_token_that_its_text_lacks(project):
    tokenizer = tiny.tokenizer(template=None)
    specials = [("<s>", tiny.START), ("</s>", tiny.END)]
    wrapping = processors.TemplateProcessing("<s> $A </s>", None, specials)
    tokenizer.backend_tokenizer.post_processor = wrapping
    use_model(project, tiny.model(), tokenizer)
    assert transformers.AutoTokenizer.from_pretrained(project.folder / "m")("x").input_ids[-1] == 1
    for prompt, tokens in (("xyz", 4), ("xyz</s>", 5)):
        project.write_rows([{"prompt": prompt}])
        assert f"prompts of up to {tokens} tokens" in project.check("model.path=m")


def test_the_template_for_tools_also_wraps_their_results(project):
    wrapping = "{{ tools | length }}" + tiny.TEMPLATE.replace(
        "{{ m.content }}", "[{{ m.content }}]"
    )
    says = '<tool_call>{"name": "add"}</tool_call>'
    templates = {"default": tiny.TEMPLATE, "tool_use": wrapping}
    use_model(project, *tiny.model_that_says(says, template=templates))
    project.run("model.path=m", *PLAYING)
    assert "tool: [5]" in project.rows("samples")[0]["completion"]


@pytest.mark.parametrize("closing", ["<eot>", " <eot>"])
def test_a_turn_that_ends_in_another_end_token_has_one_terminator(project, closing):
    template = (
        "{{ tools | length if tools }}{% for m in messages %}{{ m.role }}: {{ m.content }}"
        + closing
        + "{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
    )
    says = '{"name": "add", "parameters": {}}'
    model, tokenizer = tiny.model_that_says(says, special=["<eot>"], template=template)
    use_model(project, model, tokenizer)
    project.run("model.path=m", *PLAYING)
    assert f"{says}</s>tool: 5{closing}assistant:" in project.rows("samples")[0]["completion"]


def test_a_templates_date_stays_that_of_the_first_launch(project):
    template = "{{ strftime_now('%F %T') }}|" + tiny.TEMPLATE
    use_model(project, tiny.model(), tiny.tokenizer(template=template))
    project.run(
        "model.path=m", "task.eval_data=data.jsonl", env=project.environment | {"TZ": "A+9"}
    )
    project.resume("train.steps=4", env=project.environment | {"TZ": "B-9"})
    [date] = {prompt.partition("|")[0] for prompt in prompts_asked(project)}
    assert re.fullmatch(r"20\d\d-\d\d-\d\d \d\d:\d\d:\d\d", date)
