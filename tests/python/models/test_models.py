"""Model folders and configs: what is read, however it is spelled, and what is refused."""

import copy
import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import tiny
from families import LLAMA3_ROPE, YARN, build
from harness import QUICKSTART
from probing import assert_logits_match


def edit_config(folder, **fields):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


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


ROPE_KEYS = ["rope_parameters", "layer_types"]


@pytest.mark.parametrize(
    ("name", "left_out", "fields"),
    [
        (
            "gemma3_text",
            [*ROPE_KEYS, "head_dim", "query_pre_attn_scalar", "tie_word_embeddings"],
            {
                "sliding_window_pattern": 2,
                "rope_theta": 300,
                "rope_local_base_freq": 50,
                "rope_scaling": {"rope_type": "linear", "factor": 8.0},
            },
        ),
        ("gemma3_text", [*ROPE_KEYS, "hidden_activation", "sliding_window"], {}),
        ("olmo3", ["rope_parameters"], {"rope_theta": 300, "rope_scaling": YARN}),
        ("olmo2", ["rope_parameters", "rms_norm_eps"], {"rope_theta": 300}),
        ("smollm3", [*ROPE_KEYS, "no_rope_layers", "tie_word_embeddings"], {}),
        ("smollm3", ["layer_types"], {"use_sliding_window": True, "sliding_window": 9}),
        ("mistral", ["head_dim"], {"sliding_window": None}),
        ("qwen2-tied-sliding", ["layer_types"], {}),
        ("qwen2", ["rope_parameters"], {"rope_scaling": {"type": "yarn", "factor": 4.0}}),
        ("llama", [], {"rope_parameters": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}}),
        ("qwen3_5_text", [*ROPE_KEYS, "partial_rotary_factor"], {"full_attention_interval": 2}),
        ("qwen3_moe", ["num_local_experts", "norm_topk_prob"], {"num_experts": 6}),
        (
            "phi3",
            ["rope_parameters"],
            {
                "partial_rotary_factor": 0.5,
                "rope_scaling": {"type": "longrope", "short_factor": [1, 2], "long_factor": [3, 4]},
                "auto_map": {"AutoConfig": "configuration_phi3.Phi3Config"},
            },
        ),
    ],
)
def test_a_config_as_the_hub_spells_it_means_what_it_does_in_transformers(
    tmp_path, name, left_out, fields
):
    build(name).save_pretrained(tmp_path)
    path = tmp_path / "config.json"
    kept = {
        key: value for key, value in json.loads(path.read_text()).items() if key not in left_out
    }
    path.write_text(json.dumps(kept | fields))
    assert_logits_match(tmp_path, transformers.AutoModelForCausalLM.from_pretrained(tmp_path))


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("gemma3_text", {"use_bidirectional_attention": True}, "use_bidirectional_attention is"),
        ("gemma3_text", {"hidden_activation": "gelu"}, 'hidden_activation is "gelu"'),
        ("gemma3_text", {"layer_types": ["full_attention"]}, "a list of 3 items"),
        ("olmo3", {"rope_parameters": YARN}, "an entry for each type of layer"),
        ("phi3", {"resid_pdrop": 0.1}, "resid_pdrop is 0.1"),
        ("phi3", {"original_max_position_embeddings": 2}, "context of 2, which with LongRoPE"),
        ("gemma3_text", {"rope_scaling": {"type": "linear", "factor": 8}}, "spelled rope_type"),
        ("olmo3", {"original_max_position_embeddings": 8}, "original_max_position_embeddings is 8"),
        ("qwen3", {"rope_scaling": YARN | {"truncate": False}}, "truncate is false"),
        ("mistral", {"layer_types": ["full_attention"] * 2}, "layer_types is"),
        ("qwen3_moe", {"num_experts_per_tok": 7}, "from 1 to 6"),
        ("qwen3_5_text", {"layer_types": ["mamba"] * 3}, "full_attention and linear_attention"),
        ("qwen3_5_text", {"linear_num_key_heads": 3}, "it must divide linear_num_value_heads"),
        ("qwen3_5_moe_text", {"hidden_act": "relu"}, 'hidden_act is "relu"'),
        ("qwen3_5", {"text_config": None}, "text_config is missing"),
    ],
)
def test_what_a_family_does_not_implement_is_refused_by_name(project, name, fields, message):
    build(name).save_pretrained(project.folder / "m")
    edit_config(project.folder / "m", **fields)
    output = project.check("model.path=m", "model.init=pretrained", config=QUICKSTART, status=2)
    assert message in output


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
        ({"model_type": "gemma2"}, 'is "gemma2", but Sluice has only gemma3, gemma3_text, granite'),
        ({"model_type": "gemma2"}, 'see "Adding a model" in docs/adding-a-model.md'),
        ({"architectures": ["LlamaForSequenceClassification"]}, "architectures is"),
        ({"hidden_act": "gelu"}, 'hidden_act is "gelu"'),
        ({"use_sliding_window": True}, "use_sliding_window is true"),
        ({"layer_types": ["full_attention", "sliding_attention"]}, "layer_types is"),
        ({"rope_scaling": {"type": "dynamic", "factor": 4}}, 'type is "dynamic"'),
        ({"rope_parameters": {"rope_type": "linear"}}, "factor is missing"),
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
