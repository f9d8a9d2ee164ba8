"""A published model, whose large activations show rounding that small random ones hide."""

import torch
import transformers
from huggingface_hub import snapshot_download
from torch.utils._python_dispatch import TorchDispatchMode

import tiny
from probing import probe

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SUMS = {
    "What is 37 + 48?": {"85": 1, "37 + 48 = 85.": 1, "The answer is 75.": 0, "It is 84": 0},
    "What is 12 + 59?": {"12 + 59 = 71": 1, "61": 0, "Let me think about it. It is 69.": 0},
}


class MatmulsAsOnAGpu(TorchDispatchMode):
    """Sums in float32 and rounds once. PyTorch's own bfloat16 matmul takes minutes on some CPUs."""

    def __torch_dispatch__(self, operator, _types, arguments=(), options=None):
        if operator is not torch.ops.aten.mm.default:
            return operator(*arguments, **options or {})
        left, right = arguments
        return operator(left.float(), right.float()).to(left.dtype)


def gradient_of(model, groups):
    """With float32 logits and sums, as mixed-precision training has them."""
    model.lm_head.register_forward_hook(lambda _module, _inputs, logits: logits.float())
    tiny.grpo_loss(model, groups).backward()
    return {name: parameter.grad.float() for name, parameter in model.named_parameters()}


def test_the_gradient_in_bfloat16_is_about_as_exact_as_pytorchs(tmp_path):
    folder = snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    exact, rounded = (
        transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
        for dtype in (torch.float32, torch.bfloat16)
    )
    groups = []
    for question, answers in SUMS.items():
        chat = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True).input_ids
        samples = [tokenizer.encode(answer + tokenizer.eos_token) for answer in answers]
        with torch.no_grad():
            logprobs = torch.cat([tiny.logprobs(exact, prompt, sample, 1) for sample in samples])
        rewards = list(map(float, answers.values()))
        groups.append(
            {
                "prompt": prompt,
                "samples": samples,
                "rewards": rewards,
                "logprobs": logprobs.tolist(),
            }
        )
    expected = gradient_of(exact, groups)

    def error_of(gradient):
        squares = sum((gradient[name] - value).square().sum() for name, value in expected.items())
        return float((squares / sum(value.square().sum() for value in expected.values())).sqrt())

    def sluices(**request):
        request |= {"model": folder, "reference": folder, "temperature": 1, "kl_coef": 0}
        return probe(tmp_path, recompute=False, **request)[0]

    assert error_of(sluices(packs=[groups], budget=1024)) < 1e-3
    with MatmulsAsOnAGpu():
        pytorchs = error_of(gradient_of(rounded, groups))
    # In one pack, and with each prompt kept while its samples go through.
    for packs, budget in (([groups], 1024), ([[group] for group in groups], 48)):
        ours = error_of(sluices(packs=packs, budget=budget, bfloat16=True))
        print(f"relative error: {ours:.4f}, and PyTorch's {pytorchs:.4f}")
        assert ours <= 2 * pytorchs
