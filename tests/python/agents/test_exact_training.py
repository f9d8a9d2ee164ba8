"""What is trained when an agent rewrites, forks, retries and cuts its conversation."""

import json
import sys

import pytest
import torch

import tiny
from agent_support import AGENT, notes, save_tool_caller, write_plain_agent
from harness import wait_until
from outcomes import trained_model

SMALL = ["train.steps=1", "train.groups_per_step=2", "sampling.group_size=3"]


def lettered_model(project):
    """Its tokens are letters, and it may write "a", "b" where an encoder would write "ab"."""
    tokenizer, model = tiny.tokenizer(), tiny.model(attention_bias=True)
    with torch.no_grad():
        model.model.layers[-1].self_attn.o_proj.bias[0] = 20
        model.lm_head.weight[tokenizer.convert_tokens_to_ids(list("abc")), 0] = 4
    for part in (model, tokenizer):
        part.save_pretrained(project.folder / "m")
    return model, tokenizer


@pytest.mark.parametrize("budget", [1000, 40])
def test_a_branching_episode_updates_the_model_as_its_calls_would_one_by_one(project, budget):
    model, tokenizer = lettered_model(project)
    write_plain_agent(
        project,
        """
        def solve(prompt):
            first = ask(prompt)
            grown = ask([user(prompt), first, user("more")])
            forked = ask([user(prompt), first, user("less")])
            rewritten = ask([user(prompt), first | {"content": first["content"][:3]}, user("more")])
            stopped = ask("summary: " + grown["content"], stop="c")
            said = [each["content"] for each in (first, grown, forked, rewritten, stopped)]
            reward = "".join(said).count("a")
            note({"prompt": prompt, "said": said, "reward": reward})
            return reward
        """,
    )
    settings = ["train.lr=0.01", "train.adam_epsilon=0.01", "train.max_grad_norm=0"]
    project.run(
        *AGENT, *SMALL, *settings, "seed=2", "model.path=m", f"learner.micro_batch_tokens={budget}"
    )

    def encode(text):
        return tokenizer.encode(text, add_special_tokens=False)

    losses, episodes = [], notes(project)
    assert any("ab" in episode["said"][0] for episode in episodes)
    for episode in episodes:
        rewards = torch.tensor(
            [1.0 * e["reward"] for e in episodes if e["prompt"] == episode["prompt"]]
        )
        advantage = (episode["reward"] - rewards.mean()) / (rewards.std() + 1e-6)
        said, opening = episode["said"], f"<s>user: {episode['prompt']}\nassistant:"
        said[4] += "c" if len(said[4]) < 6 else ""  # The stop string was sampled too.
        ids = [tokenizer.convert_tokens_to_ids(list(text)) for text in said]
        prompts = [
            encode(opening),
            encode(opening) + ids[0] + encode("\nuser: more\nassistant:"),
            encode(opening) + ids[0] + encode("\nuser: less\nassistant:"),
            encode(f"{opening} {said[0][:3]}\nuser: more\nassistant:"),
            encode(f"<s>user: summary: {said[1]}\nassistant:"),
        ]
        losses += [
            -advantage * tiny.logprobs(model, *call, 1) for call in zip(prompts, ids, strict=True)
        ]
    torch.cat(losses).mean().backward()
    torch.optim.AdamW(model.parameters(), lr=0.01, eps=0.01, weight_decay=0).step()
    torch.testing.assert_close(
        trained_model(project).state_dict(), model.state_dict(), rtol=0, atol=2e-5
    )
    [metrics] = project.rows("metrics")
    assert metrics["tokens"] == len(torch.cat(losses))
    assert metrics["logprob_gap"] < 1e-4
    assert (metrics["episodes/turns"], metrics["episodes/branches"]) == (5, 4)
    assert metrics["input_tokens"] < 0.6 * 6 * metrics["episodes/prompt_tokens"]
    assert [len(branch) for branch in project.rows("samples")[0]["conversations"]] == [4, 4, 4, 2]


def test_a_retry_gets_the_first_answer_and_a_repeat_gets_a_new_one(project):
    write_plain_agent(
        project,
        """
        import http.client, urllib.parse
        def solve(prompt):
            body = {"messages": [user(prompt)]}
            first, repeat = post(body)[1], post(body)[1]
            retry = post(body, **{"x-stainless-retry-count": "1"})[1]
            assert retry == repeat and first["choices"] != repeat["choices"]

            # This client hangs up before its answer, as one does that has timed out.
            body = {"messages": [user("again")]}
            lost = http.client.HTTPConnection(os.environ["OPENAI_BASE_URL"].split("/")[2])
            lost.request("POST", "/v1/chat/completions", json.dumps(body),
                         {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]})
            post(body, "/messages/count_tokens")
            lost.close()
            late = post(body, **{"x-stainless-retry-count": "1"})[1]
            tokens = sum(each["usage"]["completion_tokens"] for each in (first, repeat, late))
            note(tokens)
            return len(late["choices"][0]["message"]["content"])
        """,
    )
    project.run(*AGENT, *SMALL)
    [metrics] = project.rows("metrics")
    assert (metrics["episodes/turns"], metrics["failed_samples"]) == (3, 0)
    assert metrics["tokens"] == sum(notes(project))


def test_answers_follow_from_the_seed_and_not_from_the_order_of_calls(project):
    write_plain_agent(
        project,
        """
        import random
        def solve(prompt):
            questions = [prompt + letter for letter in "xyz"]
            said = {q: ask(q, max_tokens=3)["content"] for q in random.sample(questions, 3)}
            note([said[each] for each in questions])
            return 0
        """,
    )
    for trial in "tu":
        project.run(*AGENT, *SMALL, f"trial={trial}")
    said = notes(project)
    assert sorted(said[:6]) == sorted(said[6:])
    assert len({tuple(each) for each in said}) == 6


def test_a_command_reads_its_row_and_its_reward_adds_to_the_tasks(project):
    write_plain_agent(
        project,
        """
        row = json.load(sys.stdin)
        print("thinking about", ask(row["question"])["content"].encode())
        print("reward:", row["bonus"])
        """,
    )
    project.write_rows([{"question": f"say {i}", "bonus": 100} for i in range(2)])
    project.write_reward(
        """
        def reward(prompts, completions, question, **_):
            assert prompts[0] == [{"role": "user", "content": question[0]}]
            return [len(completion[-1]["content"]) / 100 for completion in completions]
        """
    )
    command = f"task.agent={json.dumps([sys.executable, 'agent.py'])}"
    assert "reward  100.02 with '42' as every answer" in project.check(command)
    project.run(
        command, *SMALL, "task.eval_data=data.jsonl", "eval.pass_by=agent", "model.lora_rank=2"
    )
    [metrics] = project.rows("metrics")
    assert metrics["rewards/agent"] == 100 < metrics["reward"] < 101
    assert metrics["logprob_gap"] < 1e-4
    assert project.column("eval", "pass@1") == [1, 1]
    assert json.loads(project.sluice("eval", "e/t").splitlines()[-1])["episodes/turns"] == 1


def test_an_agent_that_never_stops_is_scored_as_it_stands_by_the_tasks_reward(project):
    write_plain_agent(
        project,
        """
        def solve(prompt):
            messages = [user(prompt)]
            while True:
                messages += [ask(messages), user("go on")]
        """,
    )
    project.write_reward(
        "def reward(completion_ids, **_): return [sum(i) % 5 for i in completion_ids]"
    )
    for trial, limit, turns in (
        ("t", ["task.max_turns=3"], 3),
        ("u", ["sampling.max_turn_tokens=1", "sampling.max_new_tokens=4"], 4),
        ("v", ["sampling.max_new_tokens=1", "task.max_prompt_tokens=60"], 2),
    ):
        project.run(AGENT[0], *SMALL, *limit, f"trial={trial}")
        project.trial = project.trial.with_name(trial)
        [metrics] = project.rows("metrics")
        found = [metrics[key] for key in ("episodes/turns", "episodes/cut_short", "failed_samples")]
        assert found == [turns, 1, 0]


def test_tools_reach_a_model_whose_template_has_none_and_a_forced_call_is_not_trained(project):
    save_tool_caller(project.folder / "m", tiny.TEMPLATE)
    write_plain_agent(
        project,
        """
        def solve(prompt):
            tools = [{"type": "function", "function": {"name": "add", "description": "Sums."}}]
            said = ask(prompt, tools=tools, tool_choice=tools[0], max_tokens=2)["content"]
            assert said.startswith('<tool_call>\\n{"name": "add"'), said
            return len(said)
        """,
    )
    output = project.run(*AGENT, *SMALL, "model.path=m")
    assert output.count("Sluice describes them in the system message") == 1
    assert '{"name": "add", "description": "Sums."' in project.rows("samples")[0]["prompt_text"]
    [metrics] = project.rows("metrics")
    assert metrics["failed_samples"] == 0 and metrics["tokens"] <= 2 * 6


def test_the_models_answer_is_never_taken_for_the_reward(project):
    write_plain_agent(project, "ask('a')\nprint(42)")
    command = "task.agent=[python, agent.py]", f"task.python={sys.executable}"
    assert "it gave that answer as its reward" in project.check(*command, AGENT[1], status=2)
    assert "is not added to task.reward" in project.run(*command, *SMALL)
    assert "rewards/agent" not in project.rows("metrics")[0]


def test_an_answer_that_the_agent_did_not_wait_for_is_neither_trained_nor_scored(project):
    write_plain_agent(
        project,
        """
        import socket
        def solve(prompt):
            body = json.dumps({"messages": [user("unread")]}).encode()
            port = int(os.environ["OPENAI_BASE_URL"].split(":")[2].split("/")[0])
            with socket.create_connection(("127.0.0.1", port)) as client:
                key = os.environ["OPENAI_API_KEY"]
                head = f"POST /chat/completions HTTP/1.1\\r\\nHost: h\\r\\nx-api-key: {key}\\r\\n"
                while not os.path.exists("stopped"):
                    note(prompt, "begun")
                    time.sleep(0.05)
                client.sendall(f"{head}Content-Length: {len(body)}\\r\\n\\r\\n".encode() + body)
                post({"messages": [user("x")]}, "/messages/count_tokens")  # The first has arrived.
            note(prompt, "left")
            for _ in range(2):
                _, reply = post({"messages": [user(prompt)]})
                note(reply["usage"]["completion_tokens"])
            return len(reply["choices"][0]["message"]["content"])
        """,
    )
    launcher = project.start(*AGENT, "train.steps=1", "train.groups_per_step=1")
    wait_until(lambda: notes(project, "begun"))
    project.actor("generation-0").suspend()
    (project.folder / "stopped").touch()
    wait_until(lambda: len(notes(project, "left")) == 4)
    project.actor("generation-0").resume()
    project.finish(launcher)
    [metrics] = project.rows("metrics")
    assert (metrics["episodes/turns"], metrics["tokens"]) == (3, sum(notes(project)))
    assert "unread" not in json.dumps([each["conversations"] for each in project.rows("samples")])
