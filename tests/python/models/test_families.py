"""The suite that every model family shares: its mathematics against transformers."""

import json
import random

import pytest
import torch

import tiny
from families import MODELS, MULTIMODAL, build, save_as_published, with_fused_experts
from probing import (
    TOKENS,
    assert_logits_match,
    branching_group,
    loss_of_each_call_alone,
    probe,
    random_groups,
)


@pytest.mark.parametrize("name", [*MODELS, *MULTIMODAL])
def test_logits_match_transformers(name, tmp_path):
    model = save_as_published(name, tmp_path)
    assert_logits_match(tmp_path, model)
    # Rounding may choose another expert, so for such a model only most logits stay close.
    exact, rounded = (probe(tmp_path, tokens=TOKENS, bfloat16=b)[0] for b in (False, True))
    for way in ("learner", "generator"):
        assert (rounded[way] - exact[way]).abs().quantile(0.8 if "moe" in name else 1) < 0.15


@pytest.mark.parametrize("name", MODELS)
def test_two_way_generation_gives_one_ways_logits(name, tmp_path):
    build(name).save_pretrained(tmp_path)
    one, two = (probe(tmp_path, tokens=TOKENS[:30], tensor_parallel=n)[0] for n in (1, 2))
    torch.testing.assert_close(two["generator"], one["generator"], rtol=0, atol=2e-5)


@pytest.mark.parametrize("name", MODELS)
def test_generator_and_learner_agree_across_chunks_preemption_and_a_swap(name, tmp_path):
    models = [build(name, seed=1), build(name)]
    models[0].save_pretrained(tmp_path / "earlier")
    models[1].save_pretrained(tmp_path)
    rng = random.Random(0)
    prompt = rng.choices(range(259), k=141)
    samples = [rng.choices(range(259), k=100) for _ in range(2)]
    with torch.no_grad():
        tokens = torch.tensor([prompt + sample for sample in samples])
        old, new = (model(tokens).logits[:, 140:-1].flatten(0, 1) for model in models)

    # With the same weights before and after, the learner replays routing that is still right.
    for earlier, before, budget in (("earlier", old, 1000), (".", new, 1000), (".", new, 100)):
        request = {"prompt": prompt, "samples": samples, "swap_at": 30, "budget": budget}
        found, printed = probe(tmp_path, earlier=str(tmp_path / earlier), **request)
        report = json.loads(printed)
        assert report["preemptions"] > 0
        assert set(report["versions"][0]) == {0, 1}
        for logits, versions in zip(found["generator"].chunk(2), report["versions"], strict=True):
            expected = torch.where(torch.tensor(versions)[:, None] == 0, before, new)
            assert (logits - expected).abs().max() < 1e-4
        if earlier == "." or not report["routing"]:
            assert (found["learner"] - new).abs().max() < 1e-4
            assert (found["learner"] - found["generator"][200:])[-50:].abs().max() < 1e-4


@pytest.mark.parametrize("name", MODELS)
def test_gradient_matches_grpo_on_each_sample_separately(name, tmp_path):
    policy, reference = build(name), build(name, seed=1)
    policy.save_pretrained(tmp_path)
    reference.save_pretrained(tmp_path / "reference")
    groups = random_groups(policy, 0.8)
    apart = [[group] for group in groups]

    for kl_coef, packs, budget, recompute, bfloat16 in [
        (0.0, [groups], 1000, False, False),
        (0.1, [groups], 1000, True, False),
        (0.1, apart, 10, False, False),
        (0.0, apart, 15, True, False),
        (0.1, apart, 15, False, True),
    ]:
        policy.zero_grad()
        loss = tiny.grpo_loss(policy, groups, temperature=0.8, reference=reference, kl_coef=kl_coef)
        loss.backward()
        gradients, printed = probe(
            tmp_path,
            reference=str(tmp_path / "reference"),
            packs=packs,
            budget=budget,
            temperature=0.8,
            kl_coef=kl_coef,
            recompute=recompute,
            bfloat16=bfloat16,
        )
        gradients = with_fused_experts(gradients)
        expected = {key: parameter.grad for key, parameter in policy.named_parameters()}
        assert gradients.keys() == expected.keys()  # A tied head is one tensor.
        if bfloat16:
            flat = [
                torch.cat([g[key].flatten() for key in expected]) for g in (gradients, expected)
            ]
            assert torch.cosine_similarity(*flat, dim=0) > (0.8 if "moe" in name else 0.95)
        else:
            assert float(printed) == pytest.approx(loss.item(), rel=1e-4, abs=1e-5)
            torch.testing.assert_close(gradients, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_a_branching_episodes_gradient_is_that_of_its_paths_one_by_one(name, tmp_path):
    policy = build(name)
    policy.save_pretrained(tmp_path)
    group = branching_group(policy)
    loss_of_each_call_alone(policy, group).backward()
    expected = {key: parameter.grad for key, parameter in policy.named_parameters()}
    request = {"reference": str(tmp_path), "temperature": 1, "kl_coef": 0, "packs": [[group]]}
    for budget, recompute in ((1000, False), (150, True), (10, False)):
        found, _ = probe(tmp_path, budget=budget, recompute=recompute, **request)
        torch.testing.assert_close(with_fused_experts(found), expected, rtol=1e-4, atol=1e-5)


def test_a_replayed_routing_chooses_the_experts_and_the_router_still_weighs_them(tmp_path):
    policy = build("qwen3_moe-normalized")
    policy.save_pretrained(tmp_path)
    groups = random_groups(policy, 1)
    tokens = []
    policy.model.embed_tokens.register_forward_pre_hook(lambda _, ids: tokens.append(ids[0][0]))

    def experts_of(token, layer):
        return [(token + layer) % 6, (token + layer + 1 + token % 3) % 6]

    def forced(layer):
        def hook(_router, _inputs, outputs):
            chosen = torch.tensor([experts_of(token, layer) for token in tokens[-1].tolist()])
            return outputs[0], outputs[0].gather(1, chosen).softmax(1), chosen

        return hook

    for layer, block in enumerate(policy.model.layers):
        block.mlp.gate.register_forward_hook(forced(layer))
    for group in groups:
        inputs = group["prompt"] + [token for sample in group["samples"] for token in sample[:-1]]
        group["routing"] = [e for token in inputs for i in (0, 1) for e in experts_of(token, i)]
    tiny.grpo_loss(policy, groups).backward()
    expected = {key: parameter.grad for key, parameter in policy.named_parameters()}
    assert expected["model.layers.0.mlp.gate.weight"].abs().max() > 1e-3
    request = {"reference": str(tmp_path), "temperature": 1, "kl_coef": 0}
    for budget, recompute in ((1000, False), (10, True)):
        packs = [[group] for group in groups] if recompute else [groups]
        found, _ = probe(tmp_path, packs=packs, budget=budget, recompute=recompute, **request)
        torch.testing.assert_close(with_fused_experts(found), expected, rtol=1e-4, atol=1e-5)
