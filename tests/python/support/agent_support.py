"""Models and helpers for the tests of agents and of the APIs."""

import contextlib
import json
import re
import signal
from textwrap import dedent

import torch

import tiny

TOOL_TEMPLATE = "{% for tool in tools or [] %}{{ tool.function.name }};{% endfor %}" + tiny.TEMPLATE
ADD = '<tool_call>{"name":"add","arguments":{"b":2,"a":1}}</tool_call>'
AGENT = ["task.agent=agent.py:solve", "task.reward=null"]


def save_tool_caller(folder, template=TOOL_TEMPLATE):
    """A model that writes a few random tokens, of which one may be a whole call of `add`."""
    tokenizer = tiny.tokenizer(template=template)
    tokenizer.add_tokens([ADD], special_tokens=True)
    model = tiny.model(attention_bias=True, vocab_size=len(tokenizer), max_position_embeddings=2048)
    with torch.no_grad():
        model.model.layers[-1].self_attn.o_proj.bias[0] = 20
        model.lm_head.weight[[tiny.END, -1], 0] = torch.tensor([0.9, 0.7])
    for part in (model, tokenizer):
        part.save_pretrained(folder)
    return model, tokenizer


def write_agent(project, source):
    (project.folder / "agent.py").write_text(dedent(source))


def notes(project, name="notes"):
    """What agents have appended to a file, one JSON value a line."""
    path = project.folder / name
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


# The start of an agent that needs no client library, and so starts at once.
PLAIN_CLIENT = """
import json, os, sys, time, urllib.request

def post(body, path="/chat/completions", key=None, url=None, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers["Authorization"] = f"Bearer {key or os.environ['OPENAI_API_KEY']}"
    request = urllib.request.Request((url or os.environ["OPENAI_BASE_URL"]) + path, data, headers)
    try:
        return 200, json.load(urllib.request.urlopen(request))
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)

def ask(messages, key=None, url=None, **fields):
    messages = [user(messages)] if isinstance(messages, str) else messages
    status, reply = post({"messages": messages, **fields}, key=key, url=url)
    assert status == 200, reply
    return reply["choices"][0]["message"]

def user(text):
    return {"role": "user", "content": text}

def note(value, name="notes"):
    with open(name, "a") as file:
        file.write(json.dumps(value) + "\\n")
"""


def write_plain_agent(project, source):
    (project.folder / "agent.py").write_text(PLAIN_CLIENT + dedent(source))


@contextlib.contextmanager
def serving(project, *arguments):
    """Runs `sluice serve` on a free port, and yields its URL."""
    server = project.spawn("serve", "--port=0", *arguments)
    printed = ""
    while not (found := re.search(r"ANTHROPIC_BASE_URL=(\S+)", printed)):
        printed += (line := server.stdout.readline())
        assert line, printed
    try:
        yield found[1]
    finally:
        server.send_signal(signal.SIGINT)
    project.finish(server)
