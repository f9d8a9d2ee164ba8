"""A tiny random model of each family, with its options turned on, as transformers builds it."""

import copy
import re

import torch
import transformers
from safetensors.torch import load_file, save_file

import tiny

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN = {
    "rope_type": "yarn",
    "rope_theta": 500.0,
    "factor": 4.0,
    "original_max_position_embeddings": 64,
}
LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 500.0,
    "partial_rotary_factor": 0.75,
    "short_factor": [1.0, 1.3, 2.5],
    "long_factor": [4.0, 5.0, 6.0],
}
ALTERNATING = ["sliding_attention", "full_attention", "sliding_attention"]
GEMMA = {
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 256,
    "query_pre_attn_scalar": 100,
    "sliding_window": 21,
    "layer_types": ALTERNATING,
    "pad_token_id": 66,
    "rope_parameters": {
        "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e4},
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
    },
}
QWEN3_5 = {
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "num_attention_heads": 4,
    "head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 12,
}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
QWEN3_5_MOE = QWEN3_5 | EXPERTS | {"shared_expert_intermediate_size": 24}

# Each entry is a `model_type` and its config's fields.
MODELS = {
    "llama": ("llama", {}),
    "llama-tied-biased": (
        "llama",
        {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True},
    ),
    "llama3": ("llama", {"rope_parameters": LLAMA3_ROPE, "head_dim": 16}),
    "qwen2": ("qwen2", {"pad_token_id": 66}),  # A token of the first random prompt.
    "qwen2-tied-sliding": (
        "qwen2",
        {
            "tie_word_embeddings": True,
            "use_sliding_window": True,
            "sliding_window": 30,
            "max_window_layers": 1,
        },
    ),
    "qwen3": ("qwen3", {"head_dim": 32, "num_key_value_heads": 6}),
    "qwen3-tied-yarn": (
        "qwen3",
        {"head_dim": 20, "tie_word_embeddings": True, "rope_parameters": YARN},
    ),
    "mistral": ("mistral", {"sliding_window": 10}),
    "smollm3": ("smollm3", {"no_rope_layer_interval": 2, "pad_token_id": 66}),
    "granite": (
        "granite",
        {
            "embedding_multiplier": 3.0,
            "attention_multiplier": 0.2,
            "residual_multiplier": 0.6,
            "logits_scaling": 1.5,
        },
    ),
    "phi3": (
        "phi3",
        {
            "pad_token_id": 66,
            "sliding_window": 33,
            "max_position_embeddings": 1024,
            "original_max_position_embeddings": 256,
            "rope_parameters": LONG_ROPE,
        },
    ),
    "olmo2": ("olmo2", {}),
    "olmo3": (
        "olmo3",
        {
            "num_hidden_layers": 3,
            "sliding_window": 16,
            "layer_types": ALTERNATING,
            "rope_parameters": {
                "full_attention": YARN | {"attention_factor": 1.2, "beta_fast": 4.0},
                "sliding_attention": {"rope_type": "default", "rope_theta": 500.0},
            },
        },
    ),
    "gemma3_text": ("gemma3_text", GEMMA | {"final_logit_softcapping": 2.0}),
    "qwen3_moe": (
        "qwen3_moe",
        EXPERTS | {"num_hidden_layers": 3, "mlp_only_layers": [1], "norm_topk_prob": False},
    ),
    "qwen3_moe-normalized": ("qwen3_moe", EXPERTS | {"norm_topk_prob": True}),
    "qwen3_5_text": ("qwen3_5_text", QWEN3_5 | {"head_dim": 256, "num_attention_heads": 2}),
    "qwen3_5_moe_text": ("qwen3_5_moe_text", QWEN3_5_MOE),
}

# These are published with a vision tower. Each entry is the language model and the tower's fields.
SIGLIP = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
QWEN_VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
MULTIMODAL = {
    "gemma3": (
        ("gemma3_text", GEMMA),
        SIGLIP | {"num_attention_heads": 2, "image_size": 32, "patch_size": 2},
    ),
    "qwen3_5": (("qwen3_5_text", QWEN3_5), QWEN_VISION | {"out_hidden_size": 48}),
    "qwen3_5_moe": (("qwen3_5_moe_text", QWEN3_5_MOE), QWEN_VISION | {"out_hidden_size": 48}),
}

EACH_EXPERT = re.compile(r"(.*\.experts)\.\d+\.(gate|up|down)_proj\.weight")


def build(name, seed=0):
    if name in MODELS:
        model_type, fields = copy.deepcopy(MODELS[name])
        return tiny.model(model_type, seed, **fields)
    (model_type, fields), vision = copy.deepcopy(MULTIMODAL[name])
    torch.manual_seed(seed)
    text = tiny.config(model_type, **fields)
    config = transformers.AutoConfig.for_model(name, text_config=text, vision_config=vision)
    return tiny.randomized(transformers.AutoModelForImageTextToText.from_config(config))


def save_as_published(name, folder):
    """Qwen3.5 comes with fused experts, and with a head for multi-token prediction."""
    model = build(name)
    model.save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    if name in ("qwen3_5", "qwen3_5_moe"):
        tensors = dict(model.state_dict()) | {"mtp.fc.weight": torch.randn(3, 7).bfloat16()}
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return model


def with_fused_experts(tensors):
    """Returns the tensors as a loaded model has them, with one of each kind for all experts."""
    result = {name: value for name, value in tensors.items() if not EACH_EXPERT.fullmatch(name)}
    for module in {found[1] for name in tensors if (found := EACH_EXPERT.fullmatch(name))}:
        count = sum(name.startswith(module) for name in tensors) // 3
        gate, up, down = (
            torch.stack([tensors[f"{module}.{i}.{kind}_proj.weight"] for i in range(count)])
            for kind in ("gate", "up", "down")
        )
        result |= {f"{module}.gate_up_proj": torch.cat([gate, up], 1), f"{module}.down_proj": down}
    return result


def stored_tensors(folder):
    return load_file(folder / "model.safetensors")
