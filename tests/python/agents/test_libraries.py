"""Agents that are written on the real client libraries, with no line about Sluice in them."""

import sys

import pytest

from agent_support import AGENT, save_tool_caller, write_agent

TOOL = """
def add(a: int, b: int) -> int:
    "Adds two numbers."
    return a + b
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}
"""
AGENTS = {
    "chat": """
import json
from openai import OpenAI
client = OpenAI()
def solve(prompt, answer):
    messages = [{"role": "developer", "content": "Add."}, {"role": "user", "content": prompt}]
    tools = [{"type": "function", "function": {"name": "add", "parameters": SCHEMA}}]
    while True:
        asked = {"model": "gpt-5", "messages": messages, "tools": tools, "temperature": 0}
        if answer % 2:
            with client.chat.completions.stream(**asked) as stream:
                message = stream.until_done().current_completion_snapshot.choices[0].message
        else:
            message = client.chat.completions.create(**asked).choices[0].message
        if not message.tool_calls:
            return len(messages) + len(message.content)
        messages.append(message)
        for call in message.tool_calls:
            result = add(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": str(result)})
""",
    "responses": """
import json
from openai import AsyncOpenAI
async def solve(prompt, answer, base_url, api_key):
    client = AsyncOpenAI(base_url=base_url, api_key=api_key)
    asked = {"model": "gpt-5", "tools": [{"type": "function", "name": "add", "parameters": SCHEMA}]}
    items = [{"role": "user", "content": prompt}]
    while True:
        response = await client.responses.create(input=items, instructions="Add.", **asked)
        results = [
            {"type": "function_call_output", "call_id": item.call_id,
             "output": str(add(**json.loads(item.arguments)))}
            for item in response.output if item.type == "function_call"
        ]
        if not results:
            return response.usage.input_tokens + len(response.output_text)
        if answer % 2:
            items, asked["previous_response_id"] = results, response.id
        else:
            items += response.output + results
""",
    "anthropic": """
from anthropic import Anthropic
def solve(prompt, answer):
    client, messages = Anthropic(), [{"role": "user", "content": prompt}]
    asked = {"model": "claude", "max_tokens": 1024, "system": "Add.", "messages": messages,
             "tools": [{"name": "add", "input_schema": SCHEMA}]}
    while True:
        if answer % 2:
            with client.messages.stream(**asked) as stream:
                reply = stream.get_final_message()
        else:
            reply = client.messages.create(**asked)
        if reply.stop_reason != "tool_use":
            return len(messages) + len(reply.content[0].text)
        results = [{"type": "tool_result", "tool_use_id": use.id, "content": str(add(**use.input))}
                   for use in reply.content if use.type == "tool_use"]
        messages += [{"role": "assistant", "content": reply.content},
                     {"role": "user", "content": results}]
""",
    "openai-agents": """
from agents import Agent, Runner, function_tool
agent = Agent(name="Adder", instructions="Add.", tools=[function_tool(add)])
async def solve(prompt, answer):
    if answer % 2:
        result = Runner.run_streamed(agent, prompt, max_turns=30)
        async for _ in result.stream_events():
            pass
    else:
        result = await Runner.run(agent, prompt, max_turns=30)
    return len(result.new_items) + len(result.final_output)
""",
    "langchain": """
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
def solve(prompt, answer):
    model = [
        lambda: ChatOpenAI(model="gpt-4o"),
        lambda: ChatOpenAI(model="gpt-4o", streaming=True),
        lambda: ChatOpenAI(model="gpt-4o", use_responses_api=True),
        lambda: ChatAnthropic(model="claude-sonnet-4-5"),
    ][answer % 4]()
    agent = create_agent(model, tools=[add], system_prompt="Add.")
    result = agent.invoke({"messages": [{"role": "user", "content": prompt}]})
    return len(result["messages"])
""",
}


@pytest.mark.parametrize("library", AGENTS)
def test_an_agent_trains_unchanged(project, library):
    assert "sluice" not in AGENTS[library].lower()
    save_tool_caller(project.folder / "m")
    write_agent(project, TOOL + AGENTS[library])
    project.write_rows([{"prompt": f"say {i}", "answer": i} for i in range(8)])
    output = project.run(
        *AGENT,
        "model.path=m",
        "task.max_turns=30",
        "sampling.temperature=0.9",
        f"task.python={sys.executable}",
    )
    project.check_history(8)
    for metrics in project.rows("metrics"):
        assert metrics["failed_samples"] == metrics["failed_groups"] == 0, output
        assert metrics["logprob_gap"] < 1e-4 < metrics["grad_norm"]
        # The library sent every answer back in a form that was recognised.
        assert metrics["episodes/branches"] == 1 < metrics["episodes/turns"]
        assert metrics["episodes/tool_calls"] > 0
        assert metrics["tokens"] == 16 * metrics["episodes/sampled_tokens"]
    assert "refused" not in output
    assert output.count("'temperature' has no effect") == (library == "chat")
    for sample in project.rows("samples"):
        [messages] = sample["conversations"]
        assert [message["role"] for message in messages[:3]] == ["system", "user", "assistant"]
        assert {m["content"] for m in messages if m["role"] == "tool"} <= {"3"}
