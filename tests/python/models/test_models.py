"""Sluice's model and gradient against transformers and plain PyTorch."""

import copy
import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import tiny
from harness import QUICKSTART
from probing import LLAMA3_ROPE, MODELS, TOKENS, build, probe, random_groups


def assert_logits_match(folder, model, tolerance=1e-4, **request):
    expected = model(torch.tensor([TOKENS])).logits[0]
    found, _ = probe(folder, tokens=TOKENS, **request)
    for way in ("learner", "generator"):
        assert (found[way] - expected).abs().max() < tolerance, way


def edit_config(folder, **fields):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.mark.parametrize("name", MODELS)
def test_logits_match_transformers(name, tmp_path):
    model = build(name)
    model.save_pretrained(tmp_path)
    assert_logits_match(tmp_path, model)
    assert_logits_match(tmp_path, model, tolerance=0.1, bfloat16=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_shards_of_any_type(dtype, tmp_path):
    model = build("qwen2")
    copy.deepcopy(model).to(dtype).save_pretrained(tmp_path, max_shard_size="30KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    model.load_state_dict({k: v.to(dtype).float() for k, v in model.state_dict().items()})
    assert_logits_match(tmp_path, model)


def test_the_hubs_spelling_of_rope(tmp_path):
    model = build("llama3")
    model.save_pretrained(tmp_path)
    scaling = {key: value for key, value in LLAMA3_ROPE.items() if key != "rope_theta"}
    edit_config(tmp_path, rope_parameters=None, rope_theta=500, rope_scaling=scaling)
    assert_logits_match(tmp_path, model)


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
        expected = {key: parameter.grad for key, parameter in policy.named_parameters()}
        assert gradients.keys() == expected.keys()  # A tied head is one tensor.
        if bfloat16:
            flat = [
                torch.cat([g[key].flatten() for key in expected]) for g in (gradients, expected)
            ]
            assert torch.cosine_similarity(*flat, dim=0) > 0.95
        else:
            assert float(printed) == pytest.approx(loss.item(), rel=1e-4, abs=1e-5)
            torch.testing.assert_close(gradients, expected, rtol=1e-4, atol=1e-5)


@pytest.fixture
def refusal(project):
    """What `check` says of the model in the project's folder m."""
    tiny.model(tie_word_embeddings=True).save_pretrained(project.folder / "m")
    return lambda: project.check(
        "model.path=m", "model.init=pretrained", config=QUICKSTART, status=2
    )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"model_type": "gemma2"},
            'model_type is "gemma2", but Sluice has only llama, qwen2, qwen3',
        ),
        ({"architectures": ["LlamaForSequenceClassification"]}, "architectures is"),
        ({"hidden_act": "gelu"}, 'hidden_act is "gelu"'),
        ({"use_sliding_window": True}, "use_sliding_window is true"),
        ({"layer_types": ["full_attention", "sliding_attention"]}, "layer_types is"),
        ({"rope_scaling": {"type": "yarn", "factor": 4}}, 'type is "yarn"'),
        ({"rope_parameters": {"rope_type": "linear"}}, 'rope_type is "linear"'),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
        ({"attention_dropout": 0.1}, "attention_dropout is 0.1"),
        ({"quantization_config": {"bits": 4}}, "quantization_config is"),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"num_hidden_layers": 10**9}, "from 1 to 1024"),
        ({"num_hidden_layers": 1}, "config.json has no place for model.layers.1"),
        ({"tie_word_embeddings": False}, "the weights lack lm_head.weight"),
        ({"intermediate_size": 81}, "has the shape [80, 48], but config.json implies [81, 48]"),
    ],
)
def test_a_model_that_would_be_another_is_refused_by_name(project, refusal, fields, message):
    edit_config(project.folder / "m", **fields)
    assert message in refusal()


def test_damaged_weights_are_named(project, refusal):
    path = project.folder / "m" / "model.safetensors"
    whole = path.read_bytes()
    for content in (whole[:-1], whole[:100], b"", b"version https://git-lfs.github.com/spec/v1\n"):
        path.write_bytes(content)
        assert f"{path} is not a whole safetensors file" in refusal()
    for shape, offsets in (([1e66], [0, 4]), ([1.5], [0, 4]), ([1], [0, 1e66])):
        header = json.dumps({"a": {"dtype": "F32", "shape": shape, "data_offsets": offsets}})
        path.write_bytes(len(header).to_bytes(8, "little") + header.encode() + bytes(4))
        assert "is not of whole numbers" in refusal()
    path.unlink()
    assert "has no model.safetensors" in refusal()


def test_a_tokenizer_that_transformers_would_load_without_its_spaces_is_refused(project):
    """Before 5.22 that took a byte-level one labelled as Llama's. Gemma's label still does it."""
    folder = shutil.copytree(project.model, project.folder / "m")
    path = folder / "tokenizer_config.json"
    path.write_text(
        json.dumps(json.loads(path.read_text()) | {"tokenizer_class": "GemmaTokenizer"})
    )
    assert "which turns 'one two three' into" in project.check("model.path=m", status=2)
    path.write_text(path.read_text().replace("GemmaTokenizer", "PreTrainedTokenizerFast"))
    project.check("model.path=m")


def test_a_tied_model_may_store_its_head_only_if_it_is_the_embedding(project, refusal):
    path = project.folder / "m" / "model.safetensors"
    tensors = {key: value.clone() for key, value in load_file(path).items()}
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()
    save_file(tensors, path)
    assert_logits_match(path.parent, tiny.model(tie_word_embeddings=True))
    tensors["lm_head.weight"] += 1
    save_file(tensors, path)
    assert "lm_head.weight is not the embedding" in refusal()
