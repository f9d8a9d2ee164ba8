"""Top-p, top-k, stop strings, truncated samples, and an evaluation's own settings."""

import openai
import pytest
import torch
import transformers

import tiny
from agent_support import serving
from outcomes import RECORDING_REWARD, assert_first_gradient_is, recorded_groups

ONE_STEP = ["task.chat=false", "train.steps=1", "train.max_grad_norm=0"]


def groups_of(project):
    return [
        group | {"prompt": tiny.tokenizer().encode(group["text"])}
        for group in recorded_groups(project)
    ]


def advantages(group):
    rewards = torch.tensor(group["rewards"])
    return (rewards - rewards.mean()) / (rewards.std() + 1e-6)


@pytest.mark.parametrize(("top_p", "top_k", "gpus"), [(0.7, 0, 0), (1, 5, 0), (0.8, 20, 1)])
def test_the_gradient_is_that_of_the_truncated_distribution(project, top_p, top_k, gpus):
    if gpus:
        project.use_strict_device(gpus)
    project.write_reward(RECORDING_REWARD)
    project.run(
        *[
            *ONE_STEP,
            f"sampling.top_p={top_p}",
            f"sampling.top_k={top_k}",
            "train.entropy_coef=0.1",
        ],
        *["sampling.temperature=0.5", "learner.micro_batch_tokens=20", "train.kl_coef=0.1"],
    )
    model, losses = tiny.model(), []
    for group in groups_of(project):
        prompt = group["prompt"]
        for sample, advantage in zip(group["samples"], advantages(group), strict=True):
            logits = model(torch.tensor([prompt + sample])).logits[0, len(prompt) - 1 : -1] / 0.5
            logits = transformers.TopKLogitsWarper(top_k or 259)(None, logits)
            policy = torch.distributions.Categorical(
                logits=transformers.TopPLogitsWarper(top_p)(None, logits)
            )
            current = policy.log_prob(torch.tensor(sample))
            assert current.isfinite().all()
            losses.append(-advantage * (current - current.detach()).exp() - 0.1 * policy.entropy())
    assert_first_gradient_is(project, model, torch.cat(losses).mean())
    [metrics] = project.rows("metrics")
    assert metrics["logprob_gap"] < 1e-4 and metrics["kl"] < 1e-6


def test_the_kept_tokens_follow_an_episodes_turns(project):
    project.write_reward(
        """
        class Echo:
            def reset(self, **_): return None
            def step(self, text): return "again", len(text), False
        """
    )
    project.run(
        "task.reward=null",
        "task.environment=rewards.py:Echo",
        "task.max_turns=3",
        "sampling.top_k=4",
        "sampling.max_turn_tokens=3",
        "sampling.max_new_tokens=90",
    )
    assert project.column("metrics", "episodes/turns") == [3, 3]
    assert max(project.column("metrics", "logprob_gap")) < 1e-4


def test_a_sample_ends_with_the_token_that_completes_a_stop_string(project):
    model, tokenizer = tiny.model_that_says("more")
    tokenizer.add_tokens(["e</ans", "wer> and"])
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    ids = tokenizer.encode("xé", add_special_tokens=False)
    assert len(ids) == 3  # The last letter takes two tokens.
    with torch.no_grad():
        model.lm_head.weight.zero_()
        model.model.embed_tokens.weight.copy_(torch.eye(48)[0])
        chain = [*ids, *tokenizer.convert_tokens_to_ids(["e</ans", "wer> and", "more"])]
        for place, token in enumerate(chain):
            model.lm_head.weight[token, place] = 10
            model.model.embed_tokens.weight[token] = torch.eye(48)[place + 1]
    for part in (model, tokenizer):
        part.save_pretrained(project.folder / "m")
    project.write_reward(RECORDING_REWARD)
    for stop, length in [("</answer>", 5), ("é", 3), ("never", 6)]:
        project.run(
            *ONE_STEP,
            "model.path=m",
            f'sampling.stop=["{stop}", zzz]',
            project.another_trial(str(length)),
        )
        assert {tuple(each) for group in recorded_groups(project) for each in group["samples"]} == {
            tuple(chain[:length])
        }
        assert project.column("metrics", "truncated") == [stop == "never"]
    with serving(project, "e/3") as url:
        client = openai.OpenAI(base_url=f"{url}/v1", api_key="any")
        messages = [{"role": "user", "content": "?"}]
        [choice] = client.chat.completions.create(model="m", messages=messages).choices
    assert (choice.message.content, choice.finish_reason) == ("xé", "stop")


def test_the_length_of_held_out_samples_does_not_limit_the_training_rows(project):
    (project.folder / "short.jsonl").write_text('{"prompt": "a", "answer": 1}\n')
    project.write_rows([{"prompt": "x" * 100, "answer": 1}])
    settings = ["task.chat=false", "eval.max_new_tokens=200"]
    assert "ready to run" in project.check(*settings, "task.eval_data=short.jsonl")
    refusal = project.check(*settings, "task.eval_data=data.jsonl", status=2)
    assert "context less eval.max_new_tokens" in refusal


def test_truncated_samples_keep_their_rewards_and_leave_the_loss(project):
    model = tiny.model(eos_token_id=list(range(tiny.END, 30)))
    for part in (model, tiny.tokenizer()):
        part.save_pretrained(project.folder / "m")
    project.write_reward(RECORDING_REWARD)
    project.run(
        *ONE_STEP,
        "model.path=m",
        "train.mask_truncated=true",
        "train.groups_per_step=12",
        "sampling.max_new_tokens=4",
    )
    losses, wholly_cut = [], 0
    for group in groups_of(project):
        ended = [
            (s, a)
            for s, a in zip(group["samples"], advantages(group), strict=True)
            if 1 <= s[-1] < 30
        ]
        wholly_cut += not ended
        for sample, advantage in ended:
            current = tiny.logprobs(model, group["prompt"], sample, 1)
            losses.append(-advantage * (current - current.detach()).exp())
    assert_first_gradient_is(project, model, torch.cat(losses).mean())
    assert project.column("metrics", "filtered_groups") == [wholly_cut] != [0]


def test_an_evaluation_has_its_own_settings(project):
    project.write_reward(
        """
        def reward(completion_ids, **_):
            return [len(set(map(tuple, completion_ids)))] * len(completion_ids)
        """
    )
    project.run(
        "task.eval_data=data.jsonl",
        "eval.samples=4",
        "eval.top_k=1",
        "eval.max_new_tokens=20",
        "train.steps=1",
    )
    [trained], held_out = project.rows("metrics"), project.rows("eval")[0]
    assert trained["reward"] == 4 and trained["completion_length"] <= 6
    assert held_out["reward"] == 1 and 6 < held_out["completion_length"] <= 20
