"""`sluice serve`, and through it the three APIs as their own client libraries see them."""

import json
import socket

import anthropic
import httpx
import openai
import pytest
import torch
import transformers
from trl.chat_template_utils import gemma3_chat_template, qwen3_5_think_chat_template

import tiny
from agent_support import serving
from harness import Project, wait_until
from outcomes import trained_model

CALL = "<tool_call>\n<function=add>\n<parameter=a>\n1\n</parameter>\n</function>\n</tool_call>"
SAID = f"Hm.\n</think>\n\nLet me add.{CALL}"
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}
FUNCTION = {"name": "add", "parameters": SCHEMA}
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """A model with Qwen3.5's template, which always thinks, speaks, and calls a tool."""
    folder = tmp_path_factory.mktemp("served")
    model, tokenizer = tiny.model_that_says(
        SAID,
        special=["</think>", "<tool_call>", "</tool_call>"],
        template=qwen3_5_think_chat_template,
    )
    model.config.max_position_embeddings = 4096
    for part in (model, tokenizer):
        part.save_pretrained(folder / "m")
    with serving(Project(folder, folder / "m"), "m") as address:
        yield address


@pytest.fixture
def gpt(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="any", _strict_response_validation=True)


@pytest.fixture
def claude(url):
    return anthropic.Anthropic(base_url=url, api_key="any", _strict_response_validation=True)


def test_chat_completions_are_the_same_plain_and_streamed(gpt):
    asked = {"model": "m", "messages": HELLO, "tools": [{"type": "function", "function": FUNCTION}]}
    with gpt.chat.completions.stream(
        **asked, n=2, stream_options={"include_usage": True}
    ) as stream:
        streamed = stream.get_final_completion()
    for reply in (gpt.chat.completions.create(**asked, n=2), streamed):
        assert len(reply.choices) == 2
        for choice in reply.choices:
            message, [call] = choice.message, choice.message.tool_calls
            assert (message.reasoning_content, message.content) == ("Hm.", "Let me add.")
            assert (call.function.name, call.function.arguments) == ("add", '{"a": 1}')
            assert choice.finish_reason == "tool_calls"
        assert reply.usage.completion_tokens == 2 * 7
        assert reply.usage.completion_tokens_details.reasoning_tokens == 2 * 2
    assert [model.id for model in gpt.models.list()] == ["m"]


def test_responses_are_the_same_plain_and_streamed(gpt):
    asked = {
        "model": "m",
        "input": "Hello",
        "tools": [{"type": "function", **FUNCTION, "strict": True}],
    }
    with gpt.responses.stream(**asked) as stream:
        deltas = [event.delta for event in stream if event.type.endswith(".delta")]
        streamed = stream.get_final_response()
    assert deltas == ["Hm.", "Let me add.", '{"a": 1}']
    for reply in (gpt.responses.create(**asked), streamed):
        thought, _, call = reply.output
        assert (thought.content[0].text, reply.output_text) == ("Hm.", "Let me add.")
        assert (call.name, call.arguments, reply.status) == ("add", '{"a": 1}', "completed")
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "1"}
    ways = [
        {"input": [result], "previous_response_id": reply.id},
        {"input": [*HELLO, *(item.to_dict() for item in reply.output), result]},
        {"input": [*HELLO, *(item.to_dict() for item in reply.output[1:]), result]},
        {
            "input": [
                *HELLO,
                *({"type": "item_reference", "id": i.id} for i in reply.output),
                result,
            ]
        },
    ]
    [tokens] = {gpt.responses.create(**asked | way).usage.input_tokens for way in ways}
    assert tokens > reply.usage.total_tokens
    cut = gpt.responses.create(**asked, max_output_tokens=1)
    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")


def test_messages_are_the_same_plain_and_streamed(claude):
    asked = {"model": "m", "messages": HELLO, "tools": [{"name": "add", "input_schema": SCHEMA}]}
    asked["thinking"] = {"type": "enabled", "budget_tokens": 1024}
    with claude.messages.stream(**asked, max_tokens=99) as stream:
        streamed = stream.get_final_message()
    for reply in (claude.messages.create(**asked, max_tokens=99), streamed):
        thought, text, call = reply.content
        assert (thought.thinking, text.text, call.input) == ("Hm.", "Let me add.", {"a": 1})
        assert (reply.stop_reason, reply.usage.output_tokens) == ("tool_use", 7)
        assert reply.usage.input_tokens == claude.messages.count_tokens(**asked).input_tokens
    stopped = claude.messages.create(
        model="m", messages=HELLO, max_tokens=99, stop_sequences=["add", "me"]
    )
    assert [block.text for block in stopped.content] == ["Let "]
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", "me")
    assert stopped.usage.output_tokens == 3
    begun = [*HELLO, {"role": "assistant", "content": "So"}]
    assert (
        claude.messages.create(model="m", messages=begun, max_tokens=1).content[0].text == "Hm.\n"
    )


def test_a_call_of_an_unknown_tool_is_text_and_any_order_of_roles_is_taken(gpt):
    tools = [{"type": "function", "function": {"name": "other"}}]
    messages = [*HELLO, {"role": "developer", "content": "Be brief."}, *HELLO]
    [choice] = gpt.chat.completions.create(model="m", messages=messages, tools=tools).choices
    assert (choice.message.content, choice.finish_reason) == (f"Let me add.{CALL}", "stop")


IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}
CHAT, RESPONSES, MESSAGES = "chat/completions", "responses", "messages"


@pytest.mark.parametrize(
    ("path", "fields", "words"),
    [
        (
            CHAT,
            {"messages": [{"role": "user", "content": [IMAGE]}]},
            "messages[0].content[0].type: 'image_url'",
        ),
        (
            CHAT,
            {"response_format": {"type": "json_object"}},
            "response_format: Sluice cannot force",
        ),
        (CHAT, {"logprobs": True}, "logprobs: Sluice does not support"),
        (CHAT, {"messages": []}, "messages: there must be at least one"),
        (CHAT, {"max_tokens": "9"}, "max_tokens: expected a whole number, but it is '9'"),
        (CHAT, {"tool_choice": "required"}, "tool_choice: it requires a tool"),
        (
            CHAT,
            {"stream": True, "messages": [{"role": "user", "content": "x" * 5000}]},
            "prompt is too long",
        ),
        (RESPONSES, {"text": {"format": {"type": "json_schema"}}}, "text.format: Sluice cannot"),
        (RESPONSES, {"tools": [{"type": "web_search"}]}, "tools[0].type: 'web_search' is not"),
        (RESPONSES, {"previous_response_id": "resp_0"}, "previous_response_id: no recent"),
        (
            MESSAGES,
            {"messages": [{"role": "user", "content": [{"type": "image"}]}]},
            "'image' is not supported",
        ),
        (MESSAGES, {"output_config": {"format": {"type": "json_schema"}}}, "output_config.format"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name_in_the_apis_own_form(url, path, fields, words):
    body = {"input": "Hello"} if path == RESPONSES else {"messages": HELLO}
    reply = httpx.post(f"{url}/v1/{path}", json=body | fields)
    assert reply.status_code == 400
    error = reply.json()["error"]
    assert words in error["message"] and error["type"] == "invalid_request_error"
    assert reply.json().keys() == ({"type", "error"} if path == MESSAGES else {"error"})
    assert ("param" in error) == (path != MESSAGES)


def test_no_value_of_any_field_is_a_server_error(url):
    call = {"id": "c", "type": "function", "function": {"name": "add", "arguments": "{}"}}
    use = {"type": "tool_use", "id": "c", "name": "add", "input": {}}
    bodies = {
        CHAT: {
            "messages": [
                *HELLO,
                {"role": "assistant", "tool_calls": [call]},
                {"role": "tool", "content": "1"},
            ],
            "tools": [{"type": "function", "function": FUNCTION}],
            "tool_choice": {"type": "function", "function": {"name": "add"}},
            "stop": ["a"],
            "seed": 1,
        },
        RESPONSES: {
            "input": [*HELLO, {"type": "function_call", "name": "add", "arguments": "{}"}],
            "instructions": "a",
        },
        MESSAGES: {"messages": [*HELLO, {"role": "assistant", "content": [use]}], "temperature": 1},
    }

    def spoiled(value):
        yield from (None, 1e300, "\ud800", [], [[]], {"type": []})
        for key in (
            value
            if isinstance(value, dict)
            else range(len(value))
            if isinstance(value, list)
            else ()
        ):
            for other in spoiled(value[key]):
                copy = value.copy()
                copy[key] = other
                yield copy

    with httpx.Client() as client:
        for path, body in bodies.items():
            for each in spoiled(body):
                reply = client.post(f"{url}/v1/{path}", content=json.dumps(each))
                assert reply.status_code in (200, 400), (each, reply.text)


def test_without_a_key_no_web_page_is_served(url):
    for headers in ({"Origin": "https://example.com"}, {"Host": "example.com"}):
        assert httpx.get(f"{url}/v1/models", headers=headers).status_code == 403


@pytest.mark.parametrize("settings", [[], ["model.lora_rank=2"]])
def test_a_trial_is_served_as_it_was_trained_and_outlives_its_server(project, settings):
    project.run("train.lr=0.05", *settings)
    tokenizer = transformers.AutoTokenizer.from_pretrained(project.model)
    prompt = torch.tensor(
        [tokenizer.apply_chat_template(HELLO, add_generation_prompt=True).input_ids]
    )
    ids = trained_model(project).generate(prompt, max_new_tokens=6, do_sample=False)
    expected = tokenizer.decode(ids[0, prompt.size(1) :], skip_special_tokens=True)
    project.environment["SLUICE_API_KEY"] = "secret"
    with serving(project, "e/t") as url:
        client = openai.OpenAI(base_url=f"{url}/v1", api_key="secret", max_retries=0)

        def ask(client=client, **fields):
            reply = client.chat.completions.create(model="m", messages=HELLO, **fields)
            return reply.choices[0].message.content

        assert ask(temperature=0) == expected
        assert ask(seed=1) == ask(seed=1) != ask()
        with pytest.raises(openai.AuthenticationError):
            ask(client.with_options(api_key="guess"))
        server = project.actor("generation-0")
        server.kill()
        wait_until(lambda: not server.is_running())
        assert ask(temperature=0) == expected


def test_a_template_that_wants_turns_to_alternate_gets_them(project):
    tiny.model(max_position_embeddings=2048).save_pretrained(project.folder / "m")
    tiny.tokenizer(template=gemma3_chat_template).save_pretrained(project.folder / "m")
    call = {"id": "c", "type": "function", "function": {"name": "add", "arguments": "{}"}}
    results = [{"role": "tool", "tool_call_id": "c", "content": "1"}] * 2
    messages = [*HELLO, *HELLO, {"role": "assistant", "tool_calls": [call, call]}, *results]
    with serving(project, "m", "sampling.max_new_tokens=2") as url:
        body = {"messages": messages, "tools": [{"type": "function", "function": FUNCTION}]}
        assert (
            httpx.post(f"{url}/v1/chat/completions", json=body).json()["usage"]["completion_tokens"]
            == 2
        )


def test_serve_refuses_what_is_unsafe_or_has_no_effect(project):
    def refusal(*arguments):
        return project.sluice("serve", project.model, *arguments, status=2)

    assert "Set SLUICE_API_KEY" in refusal("--host=0.0.0.0")
    assert "train.lr has no part" in refusal("train.lr=1")
    assert "--step is for a trial" in refusal("--step=3")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in refusal(f"--port={taken.getsockname()[1]}")
