"""SGLang as the engine, against stand-ins."""

import itertools
import threading

import pytest
from safetensors.torch import load_file

import tiny
from harness import DEADLINE, ENDLESS, wait_until
from outcomes import RECORDING_REWARD, recorded_groups
from sglang_server import ADMIN_KEY, SglangServer


@pytest.fixture
def servers(project, tiny_model):
    project.environment["SGLANG_ADMIN_API_KEY"] = ADMIN_KEY
    both = [SglangServer(tiny_model), SglangServer(tiny_model)]
    yield both
    for server in both:
        server.stop()


def using(*servers):
    return f"generation.sglang=[{', '.join(repr(server.url) for server in servers)}]"


def prompt_of(row):
    chat = [{"role": "user", "content": f"say {row}"}]
    return tiny.tokenizer().apply_chat_template(chat, add_generation_prompt=True)["input_ids"]


def let_time_pass(server):
    scrapes = server.scrapes
    wait_until(lambda: server.scrapes >= scrapes + 2)


def test_a_version_updates_each_server_once_and_requests_reach_both(project, servers):
    project.write_reward(RECORDING_REWARD)
    launcher = project.start(using(*servers), ENDLESS, "sampling.temperature=0.7")
    project.train_on(3)
    project.scale(rollout=0)
    wait_until(lambda: project.status()["leases"]["done"] < 4)
    versions = list(range(len(project.rows("metrics")) + 1))
    wait_until(lambda: all(server.updates == versions for server in servers))
    assert all(server.requests for server in servers)
    cache = project.trial / "live" / "sglang"
    assert len({file.stat().st_ino for file in cache.glob("*/*/model.safetensors")}) == 1

    # With no new version there is no update, not even from a new front.
    project.actor("generation-0").kill()
    wait_until(lambda: project.log("generation-0").count(f"serving version {versions[-1]};") == 2)
    let_time_pass(servers[0])
    assert [server.updates for server in servers] == [versions, versions]

    assert "are those of generation.sglang" in project.sluice(
        "scale", "e/t", "generation=3", status=2
    )
    project.stop(launcher)
    assert (
        max(project.column("metrics", "logprob_gap")) < 1e-4
    )  # So they had the learner's weights.
    assert all(len(set(map(tuple, group["samples"]))) > 1 for group in recorded_groups(project))
    project.finish_history(16)


def test_a_request_that_an_update_aborts_goes_on_from_its_tokens(project, servers):
    [server, _], held = servers, prompt_of(0)
    server.holds = lambda ids, made: ids == held and len(made) == 2
    project.run(
        using(server), "task.shuffle=false", "train.max_staleness=1", "sampling.ignore_eos=true"
    )
    project.check_history(16)
    aborted = [
        ids + made for ids, made, reason in server.requests if ids == held and reason == "abort"
    ]
    assert [len(ids) - len(held) for ids in aborted] == [2] * 4
    assert all(ids in [sent for sent, _, _ in server.requests] for ids in aborted)
    [row] = [row for row in project.rows("ledger") if row["prompt"] == 0]
    assert (row["outcome"], row["min_version"], row["max_version"]) == ("trained", 0, 1)
    assert project.column("metrics", "completion_length") == [6, 6]


@pytest.mark.parametrize("routing", ["least_tokens", "least_requests"])
def test_a_server_whose_metrics_show_it_busy_is_passed_over(project, servers, routing):
    busy, idle = servers
    busy.other_load = 1000
    project.run(using(busy, idle), f"generation.routing={routing}")
    assert (len(busy.requests), len(idle.requests)) == (0, 2 * 4 * 4)


def test_episodes_evaluation_bfloat16_and_a_key(project, servers):
    server = servers[0]
    server.key = "word"
    assert "put that in SGLANG_API_KEY" in project.check(using(server), status=2)
    project.environment["SGLANG_API_KEY"] = "word"
    project.write_reward("""
        class Game:
            def reset(self): self.steps = 0
            def step(self, text):
                self.steps += 1
                return "on", len(text) % 3, self.steps == 2
    """)
    types = set()

    def note_types(path, body):
        if path == "/update_weights_from_disk":
            types.update(
                str(t.dtype) for t in load_file(f"{body['model_path']}/model.safetensors").values()
            )

    server.intercept = note_types
    project.run(
        *[
            using(server),
            "task.reward=null",
            "task.environment=rewards.py:Game",
            "model.dtype=bfloat16",
        ],
        *["sampling.max_turn_tokens=2", "sampling.max_new_tokens=60", "task.eval_data=data.jsonl"],
    )
    assert project.column("metrics", "episodes/turns") == [2, 2]
    assert max(project.column("metrics", "logprob_gap")) < 0.05
    assert project.column("eval", "step") == [0, 2]
    assert types == {"torch.bfloat16"}
    updates = list(server.updates)
    project.sluice("eval", "e/t")
    assert server.updates == updates


def test_a_refusal_fails_its_group_and_other_errors_and_silence_fail_none(project, servers):
    server, released = servers[0], threading.Event()
    refused, swallowed, odd = map(prompt_of, range(3))
    troubles = iter(
        [(503, {"object": "error", "message": "full"}), (200, "{"), (200, {"meta_info": 1})]
    )
    swallowings = itertools.count()

    def intercept(path, body):
        ids = body.get("input_ids")
        if ids == swallowed and next(swallowings) == 0:
            released.wait(DEADLINE)
        if ids == refused:
            return 400, {"error": {"message": "too long"}}
        return next(troubles, None) if ids == odd else None

    server.intercept = intercept
    output = project.run(
        using(server), "task.shuffle=false", "deadlines.computation=4s", "deadlines.heartbeat=4s"
    )
    released.set()
    project.check_history(16)
    [failed] = [row for row in project.rows("ledger") if row["outcome"] != "trained"]
    assert (failed["prompt"], failed["reason"]) == (
        0,
        "generation-0 refused it: SGLang's status 400: too long",
    )
    assert "row 1: SGLang has answered no call for 4s (deadlines.computation)" in output
    assert {1, 2} <= set(project.column("ledger", "prompt"))
    assert next(troubles, None) is None


def test_a_dead_server_is_done_without_and_gets_the_weights_when_it_is_back(project, servers):
    dying, other = servers
    launcher = project.start(using(dying, other), ENDLESS, "checkpoint.every=2")
    project.train_on()
    dying.stop()
    wait_until(lambda: f"waiting for {dying.url} to answer" in project.log("supervisor"))
    project.train_on()
    dying.start()
    dying.requests.clear()
    wait_until(lambda: dying.requests)
    project.actor("learner-0").kill()
    wait_until(lambda: "Going on from" in project.log("supervisor"))
    project.train_on()
    assert f"Replacing generation-0. generation-0: SGLang at {dying.url}" in project.stop(launcher)
    assert set(project.column("ledger", "outcome")) == {"trained"}
    assert max(project.column("metrics", "logprob_gap")) < 1e-4


def test_tokens_from_other_weights_are_never_trained(project, servers, tiny_model):
    server = servers[0]

    def start_again_unnoticed(path, _):
        if path == "/generate" and server.updates == [0, 1] and server.version != "default":
            server.load(tiny_model)
            server.version = "default"

    server.intercept = start_again_unnoticed
    output = project.run(using(server), "train.steps=3", "train.lr=0.05")
    assert "answered from the weights 'default'" in output
    assert server.updates[:3] == [0, 1, 1]
    assert max(project.column("metrics", "logprob_gap")) < 1e-4
    project.check_history(16)


def test_a_stop_during_an_update_leaves_the_server_whole_and_serving(project, servers):
    server = servers[0]
    server.while_loading = lambda: server.updates == [0] and wait_until(lambda: not server.paused)
    launcher = project.start(using(server), ENDLESS)
    wait_until(lambda: server.updates == [0] and server.scheduler.locked())
    project.stop(launcher)
    assert (server.paused, server.updates) == (False, [0, 1])


def test_an_update_that_keeps_failing_ends_the_trial_with_the_servers_words(project, servers):
    failure = (400, {"success": False, "message": "No such file"})
    servers[0].intercept = lambda path, _: failure if "update" in path else None
    output = project.run(using(servers[0]), "restarts.max=1", status=1)
    assert "status 400: No such file. Check that it sees that folder" in output


def test_what_cannot_work_is_refused_before_the_launch(project, servers):
    first, second = servers
    second.stop()
    for settings, message in [
        ([using(first, second)], f"{second.url}/model_info: "),
        ([f"generation.sglang={first.url}/v1"], "with no /v1"),
        ([f"generation.sglang=[{first.url}, {first.url}/]"], "twice"),
        (["generation.sglang=127.0.0.1:1"], "expected a URL"),
        (["generation.sglang=http://127.0.0.1:99999"], "expected a URL"),
        ([using(first), "generation.count=2"], "generation.count is for Sluice's own servers"),
        ([using(first), "model.lora_rank=4"], "cannot be used with generation.sglang"),
    ]:
        assert message in project.run(*settings, status=2)
    assert not project.trial.exists()
    assert first.updates == []


def test_a_check_tries_the_key_that_weight_updates_need(project, servers):
    server = servers[0]
    server.paused = True  # As during another trial's update.
    assert "SGLang servers manage their own memory" in project.check(using(server))
    assert (server.paused, server.version) == (True, "default")
    for server.admin_key, status in ((None, 403), ("another", 401)):
        output = project.check(using(server), status=2)
        assert f"status {status}" in output
        assert "--admin-api-key, and that key in SGLANG_ADMIN_API_KEY" in output
